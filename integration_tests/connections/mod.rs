//! TLS, SSH tunnels, poolers and failovers.

mod certificates;
mod host_keys;
mod pooler;
mod tls;
mod tunnel;
