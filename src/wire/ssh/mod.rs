//! Logs in to the SSH server that Airbyte's `tunnel_method` names.

mod host_keys;
mod known_hosts;
mod tunnel;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use russh::MethodKind;
use russh::client::{self, AuthResult, KeyboardInteractiveAuthResponse};
use russh::keys::{PrivateKey, PrivateKeyWithHashAlg};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use self::host_keys::HostKeys;
pub use self::tunnel::Tunnel;
use crate::error::config_error;

/// Short enough for any firewall's idle limit.
const LONGEST_KEEPALIVE: Duration = Duration::from_secs(15);

pub type SshSession = client::Handle<HostKeys>;

#[derive(Debug, thiserror::Error)]
pub enum SshError {
    /// The user must change something.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unreachable(String),
}

impl From<russh::Error> for SshError {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { .. } => Self::Refused(format!("SSH failed: {error}")),
            _ => Self::Unreachable(format!("SSH failed: {error}")),
        }
    }
}

impl From<std::io::Error> for SshError {
    fn from(error: std::io::Error) -> Self {
        Self::Unreachable(format!("the tunnel's local end failed: {error}"))
    }
}

#[derive(Default, Deserialize)]
#[serde(tag = "tunnel_method", rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TunnelMethod {
    #[default]
    NoTunnel,
    SshKeyAuth {
        #[serde(flatten)]
        login: Login,
        ssh_key: SecretString,
        #[serde(default)]
        ssh_key_password: SecretString,
    },
    SshPasswordAuth {
        #[serde(flatten)]
        login: Login,
        tunnel_user_password: SecretString,
    },
}

#[derive(Deserialize)]
pub struct Login {
    tunnel_host: String,
    tunnel_port: u16,
    tunnel_user: String,
    #[serde(default)]
    tunnel_host_key: String,
}

enum Credential {
    Key(Arc<PrivateKey>),
    Password(SecretString),
}

pub struct Bastion {
    login: Login,
    credential: Credential,
    host_keys: HostKeys,
    settings: Arc<client::Config>,
}

impl Bastion {
    pub fn read(method: TunnelMethod, stall_timeout: Duration) -> anyhow::Result<Option<Self>> {
        let (login, credential) = match method {
            TunnelMethod::NoTunnel => return Ok(None),
            TunnelMethod::SshKeyAuth { login, ssh_key, ssh_key_password } => {
                (login, Credential::Key(read_key(ssh_key.expose_secret(), ssh_key_password.expose_secret())?.into()))
            }
            TunnelMethod::SshPasswordAuth { login, tunnel_user_password } => {
                (login, Credential::Password(tunnel_user_password))
            }
        };
        let host_keys = HostKeys::read(&login.tunnel_host_key, login.tunnel_host.trim(), login.tunnel_port)?;
        let mut settings = client::Config::default();
        settings.keepalive_interval = Some((stall_timeout / 4).min(LONGEST_KEEPALIVE));
        // The writers' watchdog decides when silence has lasted too long. This only clears a dead session away.
        settings.keepalive_max = stall_timeout.div_duration_f64(LONGEST_KEEPALIVE).max(4.0) as usize * 2;
        settings.nodelay = true;
        // A server has several keys, and shows the one whose kind we ask for first.
        settings.preferred.key.to_mut().sort_by_key(|algorithm| !host_keys.has_kind(algorithm));
        Ok(Some(Self { login, credential, host_keys, settings: settings.into() }))
    }

    pub async fn log_in(&self) -> Result<SshSession, SshError> {
        let (address, user) = ((self.login.tunnel_host.trim(), self.login.tunnel_port), self.login.tunnel_user.trim());
        let mut session = client::connect(self.settings.clone(), address, self.host_keys.clone()).await?;
        let (answer, secret) = match &self.credential {
            Credential::Key(key) => (offer_key(&mut session, user, key).await?, "ssh_key"),
            Credential::Password(password) => {
                (offer_password(&mut session, user, password.expose_secret()).await?, "tunnel_user_password")
            }
        };
        match answer {
            AuthResult::Success => Ok(session),
            // russh reports a connection that ends during the login as a refusal that leaves no method.
            AuthResult::Failure { remaining_methods, .. } if remaining_methods.is_empty() => {
                Err(russh::Error::Disconnect.into())
            }
            AuthResult::Failure { .. } => {
                Err(SshError::Refused(format!("the SSH login was refused. Check tunnel_user and {secret}")))
            }
        }
    }
}

impl fmt::Display for Bastion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.login.tunnel_host.trim(), self.login.tunnel_port)
    }
}

fn read_key(text: &str, password: &str) -> anyhow::Result<PrivateKey> {
    // Airbyte's connectors accept `\n` for a line break, so their configs hold it.
    let text = text.replace("\\n", "\n");
    russh::keys::decode_secret_key(text.trim(), Some(password).filter(|password| !password.is_empty())).map_err(|_| {
        config_error(
            "tunnel_method.ssh_key cannot be read. It must be a private key in OpenSSH or PEM form, with its line \
             breaks; if it is encrypted, ssh_key_password must match",
        )
    })
}

async fn offer_key(session: &mut SshSession, user: &str, key: &Arc<PrivateKey>) -> Result<AuthResult, russh::Error> {
    let hash = if key.algorithm().is_rsa() { session.best_supported_rsa_hash().await?.flatten() } else { None };
    session.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key.clone(), hash)).await
}

/// Some servers take a password only as the answer to a prompt.
async fn offer_password(session: &mut SshSession, user: &str, password: &str) -> Result<AuthResult, russh::Error> {
    match session.authenticate_password(user, password).await? {
        AuthResult::Failure { remaining_methods: methods, .. }
            if methods.contains(&MethodKind::KeyboardInteractive) && !methods.contains(&MethodKind::Password) => {}
        answer => return Ok(answer),
    }
    let mut answer = session.authenticate_keyboard_interactive_start(user, None).await?;
    loop {
        answer = match answer {
            KeyboardInteractiveAuthResponse::Success => return Ok(AuthResult::Success),
            KeyboardInteractiveAuthResponse::Failure { remaining_methods, partial_success } => {
                return Ok(AuthResult::Failure { remaining_methods, partial_success });
            }
            KeyboardInteractiveAuthResponse::InfoRequest { prompts, .. } => {
                session.authenticate_keyboard_interactive_respond(vec![password.to_owned(); prompts.len()]).await?
            }
        };
    }
}
