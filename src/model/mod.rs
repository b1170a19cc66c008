//! The words that all other modules share: values, columns, names, streams, stages and changes. Nothing here does I/O.

pub mod change;
pub mod column;
pub mod definition;
pub mod field_type;
pub mod form;
pub mod kind;
pub mod marks;
pub mod names;
pub mod rows;
pub mod snapshot;
pub mod stage;
pub mod stream;
pub mod types;
pub mod value;
