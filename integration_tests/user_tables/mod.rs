//! Tables that users made, as by copying the source's DDL.

mod defaults;
mod filled_columns;
mod fixtures;
mod histories;
mod references;
mod replacing;
mod source;
mod unique_columns;
