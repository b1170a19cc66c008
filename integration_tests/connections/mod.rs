//! TLS, SSH tunnels, poolers and failovers.

mod certificates;
mod check_retries;
mod host_keys;
mod pooler;
mod tls;
mod tunnel;
