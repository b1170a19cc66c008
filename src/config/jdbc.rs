//! `jdbc_url_params`, which Airbyte's connectors pass on to a Java driver.

use tracing::warn;

/// Hands each pair to `apply`, with the key in lower case, and warns about those that it declines.
pub fn apply_params(params: &str, mut apply: impl FnMut(&str, &str) -> anyhow::Result<bool>) -> anyhow::Result<()> {
    for pair in params.split('&').map(str::trim).filter(|pair| !pair.is_empty()) {
        match form_urlencoded::parse(pair.as_bytes()).next().filter(|_| pair.contains('=')) {
            Some((key, value)) if apply(&key.trim().to_lowercase(), value.trim())? => {}
            Some((key, _)) => warn!("jdbc_url_params: {key:?} has no meaning here and is ignored"),
            // It may be the tail of a password that contains "&".
            None => warn!("jdbc_url_params: a part that is not key=value is ignored"),
        }
    }
    Ok(())
}
