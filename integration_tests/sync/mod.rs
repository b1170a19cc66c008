//! The `sync` command, with a scripted source and with real ones.

mod crashes;
mod fixtures;
mod real_sources;
mod sources;
mod states;
