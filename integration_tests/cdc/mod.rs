//! Change data capture as sources really send it: with gaps, with new snapshots, and for hours on end.

mod fixtures;
mod interim_merges;
mod snapshots;
mod soft_deletes;
mod unchanged_values;
