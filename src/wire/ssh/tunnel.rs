//! Carries connections over one SSH session, which is made again when it is lost.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use russh::client::Msg;
use russh::{Channel, ChannelOpenFailure};
use tokio::io::BufReader;
use tokio::net::TcpListener;
use tokio::runtime;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::{Bastion, SshError, SshSession};

/// The most that one SSH packet carries.
const PACKET_BYTES: usize = 32 << 10;

pub struct Tunnel {
    runtime: runtime::Handle,
    gateway: Arc<Gateway>,
}

struct Gateway {
    bastion: Bastion,
    session: Mutex<Option<SshSession>>,
}

impl Tunnel {
    /// The tunnel has a thread of its own, so that keepalives are answered whatever the writers do.
    pub fn new(bastion: Bastion) -> std::io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let gateway = Arc::new(Gateway { bastion, session: Mutex::default() });
        let tunnel = Self { runtime: runtime.handle().clone(), gateway };
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        Ok(tunnel)
    }

    pub fn bastion(&self) -> &Bastion {
        &self.gateway.bastion
    }

    /// sqlx makes its own sockets, so it gets a port. That closes after one connection, or after `limit`.
    pub async fn open(&self, host: &str, port: u16, limit: Duration) -> Result<SocketAddr, SshError> {
        let (gateway, host) = (self.gateway.clone(), host.to_owned());
        let opening = self.runtime.spawn(async move {
            let channel = timeout(limit, gateway.channel(&host, port)).await.map_err(|_| {
                SshError::Unreachable(format!("SSH gave no answer in {} seconds", limit.as_secs_f64()))
            })??;
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            let entrance = listener.local_addr()?;
            tokio::spawn(carry(listener, channel, limit));
            Ok(entrance)
        });
        opening.await.map_err(std::io::Error::from)?
    }
}

impl Gateway {
    async fn channel(&self, host: &str, port: u16) -> Result<Channel<Msg>, SshError> {
        // A session is put back only once it has answered, so one that times out is not tried again.
        let mut kept = self.session.lock().await;
        loop {
            let (session, is_new) = match kept.take() {
                Some(session) => (session, false),
                None => (self.bastion.log_in().await?, true),
            };
            let answer = match session.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await {
                Ok(channel) => Ok(channel),
                Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited)) => {
                    Err(SshError::Refused(
                        "it does not allow forwarding to that address. Check its AllowTcpForwarding and PermitOpen, \
                         and the options of the authorized key"
                            .into(),
                    ))
                }
                Err(russh::Error::ChannelOpenFailure(_)) => {
                    Err(SshError::Unreachable("the SSH server cannot reach the database".into()))
                }
                Err(error) if is_new => return Err(error.into()),
                Err(_) => continue,
            };
            *kept = Some(session);
            return answer;
        }
    }
}

async fn carry(listener: TcpListener, channel: Channel<Msg>, limit: Duration) -> std::io::Result<()> {
    // As a stream, the channel is closed when dropped.
    let (mut from_server, mut to_server) = tokio::io::split(channel.into_stream());
    let (mut socket, _) = timeout(limit, listener.accept()).await??;
    drop(listener);
    socket.set_nodelay(true)?;
    let (from_driver, mut to_driver) = socket.split();
    let mut from_driver = BufReader::with_capacity(PACKET_BYTES, from_driver);
    // When either side ends, so does the other, which is how the driver learns of a lost tunnel.
    tokio::select! {
        copied = tokio::io::copy_buf(&mut from_driver, &mut to_server) => copied.map(drop),
        copied = tokio::io::copy(&mut from_server, &mut to_driver) => copied.map(drop),
    }
}
