use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use sqlx::error::DatabaseError;
use sqlx::mysql::{MySqlConnectOptions, MySqlDatabaseError, MySqlSslMode};
use sqlx::{ConnectOptions, MySqlConnection};

use super::ServerErrors;
use crate::config::{self, jdbc};
use crate::error::config_error;
use crate::wire::route::Route;
use crate::wire::tls::{Mode, SslMode};
use crate::wire::watchdog::Endpoint;

#[derive(Deserialize)]
struct Config {
    username: String,
    password: Option<SecretString>,
    ssl: Option<bool>,
    #[serde(default)]
    ssl_mode: SslMode,
    #[serde(default)]
    jdbc_url_params: String,
}

/// What differs between the databases that speak MySQL's protocol.
pub struct Server<'a> {
    pub product: &'static str,
    pub port: u16,
    /// Selected on connecting, so it must exist.
    pub database: Option<&'a str>,
    /// For a config that says nothing of TLS.
    pub default_tls: Mode,
    pub errors: ServerErrors,
}

pub type Connector = Arc<Endpoint<MySqlConnection>>;

pub fn read(whole: &Value, server: Server) -> anyhow::Result<Connector> {
    let config: Config = config::section(whole)?;
    let mut route = Route::read(whole, server.port)?;
    let mut options = MySqlConnectOptions::new()
        .host(&route.host)
        .port(server.port)
        .username(&config.username)
        // Each database sets up its own sessions.
        .pipes_as_concat(false)
        .no_engine_substitution(false)
        .timezone(None)
        .set_names(false)
        .found_rows(true)
        .statement_cache_capacity(0)
        .disable_statement_logging();
    if let Some(database) = server.database {
        options = options.database(database);
    }
    if let Some(password) =
        config.password.as_ref().map(ExposeSecret::expose_secret).filter(|password| !password.is_empty())
    {
        options = options.password(password);
    }

    // TLS can be asked for in three places. The strictest holds.
    let mut mode = config.ssl_mode.mode_with(config.ssl == Some(true));
    jdbc::apply_params(&config.jdbc_url_params, |key, value| {
        let invalid = || config_error(format!("jdbc_url_params: the value of {key:?} is not valid"));
        let is_on = || match value.to_lowercase().as_str() {
            "true" | "yes" => Ok(true),
            "false" | "no" => Ok(false),
            _ => Err(invalid()),
        };
        match key {
            "sslmode" => mode = mode.max(Some(jdbc_ssl_mode(value).ok_or_else(invalid)?)),
            "usessl" => mode = mode.max(Some(if is_on()? { Mode::Require } else { Mode::Disable })),
            "requiressl" => mode = mode.max(is_on()?.then_some(Mode::Require)),
            "verifyservercertificate" => mode = mode.max(is_on()?.then_some(Mode::VerifyCa)),
            "connecttimeout" => match value.parse::<u32>().map_err(|_| invalid())? {
                0 => {}
                millis => route.login_timeout = Duration::from_millis(millis.into()),
            },
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    if let Some(authority) = config.ssl_mode.authority()? {
        options = options.ssl_ca_from_pem(authority);
    }
    if let Some((certificate, key)) = config.ssl_mode.client_identity()? {
        options = options.ssl_client_cert_from_pem(certificate).ssl_client_key_from_pem(key);
    }

    let tls = mode.unwrap_or(if config.ssl == Some(false) { Mode::Prefer } else { server.default_tls });
    let options = options.ssl_mode(match tls {
        Mode::Disable | Mode::Allow => MySqlSslMode::Disabled,
        Mode::Prefer | Mode::Auto => MySqlSslMode::Preferred,
        Mode::Require => MySqlSslMode::Required,
        Mode::VerifyCa => MySqlSslMode::VerifyCa,
        Mode::VerifyFull => MySqlSslMode::VerifyIdentity,
    });
    let Server { product, errors, .. } = server;
    let read =
        move |error: &MySqlDatabaseError| errors(error.number(), error.code().unwrap_or_default(), error.message());
    let read_error = Box::new(move |error: &(dyn DatabaseError + 'static)| read(error.downcast_ref()));
    Ok(Arc::new(Endpoint { product, route, options, tls, read_error, has_committed: false.into() }))
}

fn jdbc_ssl_mode(value: &str) -> Option<Mode> {
    match value.to_uppercase().as_str() {
        "DISABLED" => Some(Mode::Disable),
        "PREFERRED" => Some(Mode::Prefer),
        "REQUIRED" => Some(Mode::Require),
        "VERIFY_CA" => Some(Mode::VerifyCa),
        "VERIFY_IDENTITY" => Some(Mode::VerifyFull),
        _ => None,
    }
}
