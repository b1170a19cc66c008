use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgSslMode};
use sqlx::{ConnectOptions, PgConnection};

use crate::config::{self, jdbc};
use crate::error::config_error;
use crate::store::error::DbError;
use crate::wire::route::Route;
use crate::wire::tls::{Mode, SslMode};
use crate::wire::watchdog::Endpoint;

#[derive(Deserialize)]
struct Config {
    port: u16,
    database: String,
    schema: String,
    username: String,
    password: Option<SecretString>,
    #[serde(default)]
    load_method: String,
    #[serde(default)]
    ssl: bool,
    #[serde(default)]
    ssl_mode: SslMode,
    #[serde(default)]
    jdbc_url_params: String,
}

pub struct Connector {
    pub(in crate::wire) endpoint: Arc<Endpoint<PgConnection>>,
    pub prefers_copy: bool,
}

/// Returns how to connect, and the default schema.
pub fn read(
    whole: &Value,
    product: &'static str,
    read_error: fn(&PgDatabaseError) -> DbError,
) -> anyhow::Result<(Connector, String)> {
    let config: Config = config::section(whole)?;
    let mut route = Route::read(whole, config.port)?;
    let mut options = PgConnectOptions::new_without_pgpass()
        .host(&route.host)
        .port(config.port)
        .database(&config.database)
        .username(&config.username)
        .application_name("destination-sql")
        // Poolers refuse unknown start-up parameters, and do not keep named statements between transactions.
        .extra_float_digits(None)
        .statement_cache_capacity(0)
        .disable_statement_logging();
    if let Some(password) = &config.password {
        options = options.password(password.expose_secret());
    }

    // TLS can be asked for in three places. The strictest holds.
    let mut mode = config.ssl_mode.mode_with(config.ssl);
    jdbc::apply_params(&config.jdbc_url_params, |key, value| {
        let invalid = || config_error(format!("jdbc_url_params: the value of {key:?} is not valid"));
        match key {
            "sslmode" => {
                mode = mode.max(Some(Mode::deserialize(Value::from(value.to_lowercase())).map_err(|_| invalid())?))
            }
            "ssl" => {
                mode = mode.max(Some(if value.eq_ignore_ascii_case("false") { Mode::Prefer } else { Mode::Require }))
            }
            "applicationname" => options = options.clone().application_name(value),
            "connecttimeout" | "logintimeout" => match value.parse::<u32>().map_err(|_| invalid())? {
                0 => {}
                seconds => route.login_timeout = Duration::from_secs(seconds.into()),
            },
            "options" => options = options.clone().options(server_settings(value).ok_or_else(invalid)?),
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    if let Some(authority) = config.ssl_mode.authority()? {
        options = options.ssl_root_cert_from_pem(authority);
    }
    if let Some((certificate, key)) = config.ssl_mode.client_identity()? {
        options = options.ssl_client_cert_from_pem(certificate).ssl_client_key_from_pem(key);
    }

    // Forms fill in `"ssl": false` unasked, so it is no leave to go unencrypted.
    let tls = mode.unwrap_or(Mode::Auto);
    let options = options.ssl_mode(match tls {
        Mode::Disable | Mode::Allow => PgSslMode::Disable,
        Mode::Prefer | Mode::Auto => PgSslMode::Prefer,
        Mode::Require => PgSslMode::Require,
        Mode::VerifyCa => PgSslMode::VerifyCa,
        Mode::VerifyFull => PgSslMode::VerifyFull,
    });
    let endpoint = Endpoint {
        product,
        route,
        options,
        tls,
        has_committed: false.into(),
        read_error: Box::new(move |error| read_error(error.downcast_ref())),
    };
    Ok((Connector { endpoint: endpoint.into(), prefers_copy: config.load_method == "bulk" }, config.schema))
}

/// Reads `-c name=value -c name=value`.
fn server_settings(options: &str) -> Option<Vec<(&str, &str)>> {
    let settings = options.split_whitespace().filter(|&word| word != "-c");
    settings.map(|word| word.strip_prefix("-c").or(word.strip_prefix("--")).unwrap_or(word).split_once('=')).collect()
}
