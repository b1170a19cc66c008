//! One signed-in session's requests: login, statements, polling, token renewal and logout.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::config::Account;
use super::errors;
use super::results::{self, ResultSet};
use crate::store::error::{Class, DbError, DbResult};
use crate::wire::http::{Body, Http, HttpError, Reply, Trouble};

/// Snowflake answers within 45 seconds, if only to say that the statement is still running.
const SILENCE: Duration = Duration::from_secs(120);
const LOGOUT_SILENCE: Duration = Duration::from_secs(2);
const LOGOUT_TRIES: usize = 3;
/// Snowflake holds a poll open itself, so this only guards against one that returns at once.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const STILL_RUNNING: [&str; 2] = ["333333", "333334"];
const TOKEN_EXPIRED: &str = "390112";

/// What every reply of the service comes in.
#[derive(Deserialize)]
pub struct Envelope {
    pub success: bool,
    #[serde(default)]
    pub code: Option<String>,
    #[serde(default)]
    pub message: Option<String>,
    #[serde(default)]
    pub data: Value,
}

impl Envelope {
    pub fn code(&self) -> &str {
        self.code.as_deref().unwrap_or_default()
    }

    fn text(&self, key: &str) -> Option<String> {
        self.data[key].as_str().map(str::to_owned)
    }
}

pub struct Statement<'a> {
    pub sql: &'a str,
    /// The one bound text, in parts that are already escaped for a JSON string.
    pub bound: &'a [&'a [u8]],
    /// Whether it does no harm to run it twice.
    pub repeatable: bool,
}

pub struct Client {
    account: Arc<Account>,
    http: Http,
    token: String,
    master_token: String,
    statements: u64,
    /// The request of a statement that may still be running.
    unfinished: Option<Uuid>,
}

/// Sends a request until it is answered, and counts how often that took.
struct Exchange<'a> {
    account: &'a Account,
    /// Kept by every attempt, so that Snowflake can tell a repeat.
    id: Uuid,
    repeatable: bool,
    started_millis: u128,
    sent: u32,
    last_status: u16,
}

impl<'a> Exchange<'a> {
    fn new(account: &'a Account, repeatable: bool) -> Self {
        let started_millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Self { account, id: Uuid::new_v4(), repeatable, started_millis, sent: 0, last_status: 0 }
    }

    /// `send` is given the query string of each attempt. A transient fault that is returned needs a new session.
    fn run(&mut self, mut send: impl FnMut(&str) -> DbResult<Result<Reply, HttpError>>) -> DbResult<Vec<u8>> {
        self.account.retry.run(|| {
            let mut query = format!("requestId={}&request_guid={}", self.id, Uuid::new_v4());
            if self.sent > 0 {
                query += &format!(
                    "&retry=true&retryCount={}&retryReason={}&clientStartTime={}",
                    self.sent, self.last_status, self.started_millis
                );
            }
            let reply = send(&query)?;
            self.sent += 1;
            self.last_status = reply.as_ref().map_or(0, |reply| reply.status);
            let (fault, resend) = match reply {
                Ok(reply) if reply.status == 200 => return Ok(Ok(reply.body)),
                // The service's own verdict, which it would only repeat.
                Ok(reply) if matches!(reply.status, 401 | 500) && read_envelope(&reply.body).is_ok() => {
                    (errors::from_status(reply.status), false)
                }
                // Only 429 says that the statement has not run.
                Ok(reply) => (errors::from_status(reply.status), self.repeatable || reply.status == 429),
                Err(error) => (errors::from_http(&error), self.repeatable || error.trouble == Trouble::Unreachable),
            };
            if resend { Err(fault) } else { Ok(Err(fault)) }
        })?
    }
}

fn read_envelope(body: &[u8]) -> DbResult<Envelope> {
    serde_json::from_slice(body).map_err(|_| {
        DbError::new(Class::Config, "the server's reply is not Snowflake's. Check host, and any proxy on the way")
    })
}

fn send(http: &Http, url: &str, token: Option<&str>, body: &[&[u8]]) -> Result<Reply, HttpError> {
    let authorization = token.map(|token| format!("Snowflake Token=\"{token}\""));
    let mut headers = vec![("Content-Type", "application/json"), ("Accept", "application/json")];
    headers.extend(authorization.as_deref().map(|value| ("Authorization", value)));
    match body {
        [] => http.send("GET", url, &headers, Body::Empty),
        parts => http.send("POST", url, &headers, Body::Parts(parts)),
    }
}

impl Client {
    pub fn log_in(account: Arc<Account>) -> DbResult<Self> {
        let http = Http::new(account.tls, SILENCE);
        let reply = read_envelope(&Exchange::new(&account, true).run(|query| {
            // Made anew for each attempt, as a JWT is short-lived.
            let mut data = account.credentials.login_fields(&account.name, &account.user)?;
            data["ACCOUNT_NAME"] = account.name.as_str().into();
            data["LOGIN_NAME"] = account.user.as_str().into();
            data["CLIENT_APP_ID"] = env!("CARGO_PKG_NAME").into();
            data["CLIENT_APP_VERSION"] = env!("CARGO_PKG_VERSION").into();
            data["CLIENT_ENVIRONMENT"] = json!({"APPLICATION": env!("CARGO_PKG_NAME"), "OS": std::env::consts::OS});
            data["SESSION_PARAMETERS"] = account.session_parameters.clone();
            let url = format!("{}/session/v1/login-request?{}&{query}", account.origin, account.context);
            Ok(send(&http, &url, None, &[json!({"data": data}).to_string().as_bytes()]))
        })?)?;
        let token = reply.text("token").filter(|_| reply.success);
        let token = token.ok_or_else(|| errors::from_login(&reply, &account.credentials))?;
        let master_token = reply.text("masterToken").unwrap_or_default();
        Ok(Self { account, http, token, master_token, statements: 0, unfinished: None })
    }

    /// Also says whether the statement was sent more than once, so that a copy of it may still arrive.
    pub fn run(&mut self, statement: &Statement) -> DbResult<(ResultSet, bool)> {
        self.statements += 1;
        let head =
            format!(r#"{{"sqlText":{},"asyncExec":false,"sequenceId":{}"#, Value::from(statement.sql), self.statements);
        let mut body = vec![head.as_bytes()];
        if !statement.bound.is_empty() {
            body.push(br#","bindings":{"1":{"type":"TEXT","value":""#);
            body.extend(statement.bound);
            body.push(br#""}}"#);
        }
        body.push(b"}");

        let account = self.account.clone();
        let mut exchange = Exchange::new(&account, statement.repeatable);
        self.unfinished = Some(exchange.id);
        let mut reply = self.call(&mut exchange, "/queries/v1/query-request", &body)?;
        let mut result_path = None;
        while STILL_RUNNING.contains(&reply.code()) {
            result_path = reply.text("getResultUrl").or(result_path).filter(|path| path.starts_with('/'));
            let path = result_path.as_deref().ok_or_else(|| results::malformed("it does not say where to poll"))?;
            let asked = Instant::now();
            reply = self.call(&mut Exchange::new(&account, true), path, &[])?;
            if STILL_RUNNING.contains(&reply.code()) {
                std::thread::sleep(POLL_INTERVAL.saturating_sub(asked.elapsed()));
            }
        }
        self.unfinished = None;
        if !reply.success {
            return Err(errors::from_statement(&reply));
        }
        Ok((ResultSet::read(reply.data, |url, headers| self.download(url, headers))?, exchange.sent > 1))
    }

    fn call(&mut self, exchange: &mut Exchange, path: &str, body: &[&[u8]]) -> DbResult<Envelope> {
        let reply = self.call_with(&self.token, exchange, path, body)?;
        if reply.code() != TOKEN_EXPIRED {
            return Ok(reply);
        }
        self.renew()?;
        self.call_with(&self.token, exchange, path, body)
    }

    fn call_with(&self, token: &str, exchange: &mut Exchange, path: &str, body: &[&[u8]]) -> DbResult<Envelope> {
        let url = format!("{}{path}{}", self.account.origin, if path.contains('?') { '&' } else { '?' });
        read_envelope(&exchange.run(|query| Ok(send(&self.http, &format!("{url}{query}"), Some(token), body)))?)
    }

    /// Unlike a new login, this keeps the open transaction.
    fn renew(&mut self) -> DbResult<()> {
        let body = json!({"oldSessionToken": self.token, "requestType": "RENEW"}).to_string();
        let exchange = &mut Exchange::new(&self.account, true);
        let reply = self.call_with(&self.master_token, exchange, "/session/token-request", &[body.as_bytes()])?;
        self.token = reply
            .text("sessionToken")
            .filter(|_| reply.success)
            .ok_or_else(|| DbError::new(Class::Transient, format!("the session has ended (code {})", reply.code())))?;
        if let Some(master_token) = reply.text("masterToken") {
            self.master_token = master_token;
        }
        Ok(())
    }

    /// A chunk is in the cloud's storage, which must not see the session's token.
    fn download(&self, url: &str, headers: &[(&str, &str)]) -> DbResult<Vec<u8>> {
        let chunk = Exchange::new(&self.account, true).run(|_| Ok(self.http.send("GET", url, headers, Body::Empty)));
        chunk.map_err(errors::from_storage)
    }
}

impl Drop for Client {
    /// Ending the session rolls back what it left open, and frees its locks. Snowflake would take minutes to do so.
    fn drop(&mut self) {
        let http = Http::new(self.account.tls, LOGOUT_SILENCE);
        let abort = self.unfinished.map(|id| ("/queries/v1/abort-request?", json!({"requestId": id.to_string()})));
        for (path, body) in abort.into_iter().chain([("/session?delete=true&", json!({}))]) {
            let url = format!("{}{path}requestId={}", self.account.origin, Uuid::new_v4());
            let is_answered = |_| {
                let reply = send(&http, &url, Some(&self.token), &[body.to_string().as_bytes()]);
                reply.is_ok_and(|reply| reply.status < 500 && reply.status != 429)
            };
            if !(0..LOGOUT_TRIES).any(is_answered) {
                return;
            }
        }
    }
}
