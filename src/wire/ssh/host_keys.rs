//! Decides whether an SSH server is the right one, before any credential goes to it.

use std::sync::Once;

use russh::client;
use russh::keys::ssh_key::Fingerprint;
use russh::keys::{Algorithm, HashAlg, PublicKey, PublicKeyOrCertificate};
use tracing::info;

use super::SshError;
use super::known_hosts::KnownHost;
use crate::error::config_error;

/// A fingerprint alone does not tell the key's kind.
type Pin = (Fingerprint, Option<Algorithm>);

#[derive(Clone)]
pub enum HostKeys {
    Any,
    /// With `pins`, `known` can only revoke a key.
    Listed {
        pins: Vec<Pin>,
        known: KnownHost,
    },
}

impl HostKeys {
    /// Each line holds a fingerprint or a public key, so the output of `ssh-keygen -l` and `ssh-keyscan` will do.
    pub fn read(text: &str, host: &str, port: u16) -> anyhow::Result<Self> {
        if text.trim().eq_ignore_ascii_case("any") {
            return Ok(Self::Any);
        }
        let pin = |word: &str| match russh::keys::parse_public_key_base64(word) {
            Ok(key) => Some((fingerprint(&key), Some(key.algorithm()))),
            Err(_) => Some((word.parse().ok().filter(|found: &Fingerprint| found.is_sha256())?, None)),
        };
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        // A pasted `@revoked` line must not become a pin.
        let pins: Option<Vec<_>> =
            lines.map(|line| line.split_whitespace().find_map(pin).filter(|_| !line.starts_with('@'))).collect();
        let pins = pins.filter(|pins| !pins.is_empty() || text.trim().is_empty()).ok_or_else(|| {
            config_error(
                "tunnel_method.tunnel_host_key must hold a public key or a SHA256: fingerprint on each line, or be \"any\"",
            )
        })?;
        Ok(Self::Listed { pins, known: KnownHost::look_up(host, port) })
    }

    pub fn has_kind(&self, wanted: &Algorithm) -> bool {
        let is_wanted = |kind: &Algorithm| {
            kind == wanted || matches!((kind, wanted), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
        };
        match self {
            Self::Any => false,
            Self::Listed { pins, known } if pins.is_empty() => known.keys.iter().any(|key| is_wanted(&key.algorithm())),
            Self::Listed { pins, .. } => pins.iter().filter_map(|(_, kind)| kind.as_ref()).any(is_wanted),
        }
    }

    /// The error says what is wrong with the key.
    fn verify(&self, shown: Fingerprint) -> Result<(), String> {
        static TOLD: Once = Once::new();
        let Self::Listed { pins, known } = self else {
            TOLD.call_once(|| {
                info!("The SSH server's key, {shown}, is not verified. Put it in tunnel_host_key to pin it");
            });
            return Ok(());
        };
        let is_among = |keys: &[PublicKey]| keys.iter().any(|key| fingerprint(key) == shown);
        if is_among(&known.revoked) {
            Err("is revoked in ~/.ssh/known_hosts. Give the server a new key".into())
        } else if pins.iter().any(|(pinned, _)| *pinned == shown) {
            Ok(())
        } else if !pins.is_empty() {
            Err("is not in tunnel_host_key. Change that only if you know that the key is right".into())
        } else if is_among(&known.keys) {
            Ok(())
        } else if known.keys.is_empty() {
            Err(format!(
                "is not known. If that is the server's key, set tunnel_method.tunnel_host_key to \"{shown}\", or add \
                 the key to ~/.ssh/known_hosts. \"any\" turns this check off"
            ))
        } else {
            Err(format!(
                "differs from that in ~/.ssh/known_hosts, so another machine may be posing as the server. Only if you \
                 know that the key has changed, run ssh-keygen -R '{}' and set tunnel_method.tunnel_host_key",
                known.name
            ))
        }
    }
}

fn fingerprint(key: &PublicKey) -> Fingerprint {
    key.fingerprint(HashAlg::Sha256)
}

impl client::Handler for HostKeys {
    type Error = SshError;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, SshError> {
        let shown = fingerprint(&shown.public_key());
        self.verify(shown).map(|()| true).map_err(|fault| SshError::Refused(format!("its host key, {shown}, {fault}")))
    }
}
