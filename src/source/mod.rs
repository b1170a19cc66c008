//! Runs an Airbyte source, and keeps its state: what the platform does, for `sync`.

mod catalog;
mod config;
mod connector;
mod keeper;
mod process;
mod reading;
mod state;

pub use self::catalog::Selection;
pub use self::connector::Source;
pub use self::keeper::Keeper;
pub use self::process::reap;
pub use self::reading::Reading;
pub use self::state::SyncState;
