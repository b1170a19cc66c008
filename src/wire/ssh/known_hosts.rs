//! What the user's `known_hosts` says of one server. russh's own reader skips `@revoked` lines and wildcards.

use regex::Regex;
use ring::hmac;
use russh::keys::PublicKey;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};

#[derive(Clone, Default)]
pub struct KnownHost {
    /// As OpenSSH files it.
    pub name: String,
    pub keys: Vec<PublicKey>,
    pub revoked: Vec<PublicKey>,
}

impl KnownHost {
    /// A file that cannot be read vouches for no key.
    pub fn look_up(host: &str, port: u16) -> Self {
        let file = std::env::home_dir().and_then(|home| std::fs::read(home.join(".ssh/known_hosts")).ok());
        Self::parse(&String::from_utf8_lossy(&file.unwrap_or_default()), host, port)
    }

    fn parse(text: &str, host: &str, port: u16) -> Self {
        let host = host.to_lowercase();
        let mut known = Self { name: if port == 22 { host } else { format!("[{host}]:{port}") }, ..Self::default() };
        // Like OpenSSH, passes over a line that it does not understand.
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        for entry in lines.filter_map(|line| line.parse::<Entry>().ok()) {
            match entry.marker() {
                _ if !matches(entry.host_patterns(), &known.name) => {}
                None => known.keys.push(entry.into()),
                Some(Marker::Revoked) => known.revoked.push(entry.into()),
                Some(Marker::CertAuthority) => {}
            }
        }
        known
    }
}

fn matches(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash).is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let mut negated = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
            !negated.any(|pattern| fits(pattern, name)) && patterns.iter().any(|pattern| fits(pattern, name))
        }
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern.eq_ignore_ascii_case(name);
    }
    let expression = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("(?i)^{expression}$")).is_ok_and(|expression| expression.is_match(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB";

    #[test]
    fn matches_names_as_openssh_does() {
        for (hosts, port, is_known) in [
            ("gate.example.com", 22, true),
            ("other,GATE.example.com", 22, true),
            ("gate.example.com", 2222, false),
            ("[gate.example.com]:2222", 2222, true),
            ("[gate.example.com]:2222", 22, false),
            ("*.example.com", 22, true),
            ("[g?te.*]:2222", 2222, true),
            ("*.example.com,!gate.*", 22, false),
            ("gate.example", 22, false),
            ("#other,gate.example.com", 22, false),
            ("@cert-authority *.example.com", 22, false),
            ("@revoked *", 22, false),
        ] {
            let known = KnownHost::parse(&format!("not an entry\n{hosts}\t{KEY} a note\n"), "Gate.example.com", port);
            assert_eq!(known.keys.len(), usize::from(is_known), "{hosts}, port {port}");
        }
    }
}
