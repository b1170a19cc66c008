//! Which addresses may be spoken to in the clear when the config says nothing of TLS.

use std::net::IpAddr;

/// This machine, or a range that the internet does not route.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        address if address.is_loopback() || address.is_unspecified() => true,
        // 100.64.0.0/10 is shared address space, which Kubernetes clusters and Tailscale use.
        IpAddr::V4(v4) => v4.is_private() || v4.is_link_local() || matches!(v4.octets(), [100, 64..=127, ..]),
        IpAddr::V6(v6) => v6.is_unique_local() || v6.is_unicast_link_local(),
    }
}

/// An IPv6 address may be in brackets.
pub fn literal(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

/// For a host that an SSH server resolves. A name may mean one thing there and another here, so it proves nothing.
pub fn is_private_anywhere(host: &str) -> bool {
    literal(host).map_or(host.eq_ignore_ascii_case("localhost"), is_private)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_unrouted_ranges_are_private() {
        let private = "127.0.0.1 127.255.0.9 0.0.0.0 10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1 \
            169.254.0.1 100.64.0.0 100.127.255.255 ::1 fc00::1 fdff::1 fe80::1 ::ffff:10.0.0.1";
        let public = "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 192.169.0.0 100.63.255.255 100.128.0.0 \
            203.0.113.7 2001:db8::1 fe00::1 ::ffff:203.0.113.7 64:ff9b::10.0.0.1 2002:a00:1::1";
        for (addresses, expected) in [(private, true), (public, false)] {
            for address in addresses.split(' ') {
                assert_eq!(is_private(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn a_name_that_another_machine_resolves_is_not_private() {
        assert_eq!(["localhost", "10.1.2.3", "[::1]", "fd00::5"].map(is_private_anywhere), [true; 4]);
        assert_eq!(
            ["db", "localhost.example.com", "10.0.0.1.example.com", "203.0.113.7"].map(is_private_anywhere),
            [false; 4]
        );
    }
}
