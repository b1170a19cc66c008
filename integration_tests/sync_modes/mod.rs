//! What each sync mode does to a table, and how a table lasts from one sync to the next.

mod airbyte_tables;
mod airbyte_temp_tables;
mod completing;
mod concurrent;
mod crashes;
mod dedup;
mod dedup_keys;
mod deletes;
mod evolution;
mod fixtures;
mod generations;
mod histories;
mod interference;
mod lasting_names;
mod merge_cost;
mod model;
mod overwrite;
mod raw_tables;
mod refused_rows;
mod replacing;
mod staging;
mod user_types;
mod widened_keys;
