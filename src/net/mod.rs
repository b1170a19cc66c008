//! Ways to reach a server.

mod address;
mod host_keys;
pub mod http;
mod known_hosts;
pub mod route;
pub mod ssh;
pub mod tls;
mod tunnel;
