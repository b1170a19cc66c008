//! The certificate authorities that TLS clients trust.

use std::sync::LazyLock;

use rustls::pki_types::CertificateDer;

/// The system's, or those in `SSL_CERT_FILE`. Every TLS client but sqlx's takes them from here, as
/// `tls::trust_only_the_configured_authority` hides them from any later look at the environment.
pub static SYSTEM: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

/// Adds the fix where rustls's own words do not suggest one.
pub fn explain(cause: &dyn std::fmt::Display) -> String {
    match cause.to_string() {
        cause if cause.contains("UnsupportedCertVersion") => {
            "a certificate is of X.509 version 1, which no TLS mode accepts. Issue it again as version 3, by adding an \
             extension such as subjectAltName"
                .to_owned()
        }
        cause => cause,
    }
}
