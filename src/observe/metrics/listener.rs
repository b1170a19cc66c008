//! `metrics_listen`: answers `GET /metrics`, one request a connection.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::{Metrics, openmetrics};

/// A fixed number, so that no client can make us grow.
const THREADS: usize = 2;
const TIMEOUT: Duration = Duration::from_secs(3);
const REQUEST_BYTES: usize = 16 << 10;

pub fn start(address: &str, metrics: &Arc<Metrics>) {
    let (address, listener) = match bind(address).and_then(|listener| Ok((listener.local_addr()?, listener))) {
        Ok((address, listener)) => (address, Arc::new(listener)),
        Err(error) => {
            return warn!(
                "Cannot listen on metrics_listen {address:?}: {error}. Give a free port, or host:port. The sync goes on"
            );
        }
    };
    for _ in 0..THREADS {
        let (listener, metrics) = (listener.clone(), metrics.clone());
        std::thread::spawn(move || {
            for client in listener.incoming() {
                match client {
                    // What goes wrong with one request is its client's to report.
                    Ok(client) => drop(answer(client, &metrics)),
                    Err(_) => std::thread::sleep(TIMEOUT),
                }
            }
        });
    }
    info!("Serving metrics at http://{address}/metrics");
}

fn bind(address: &str) -> io::Result<TcpListener> {
    match address.strip_prefix(':').unwrap_or(address).parse() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        Err(_) => TcpListener::bind(address),
    }
}

/// The method and the path. `None` if it is not HTTP.
fn read_request(client: &mut TcpStream) -> io::Result<Option<(String, String)>> {
    let (mut bytes, mut length, deadline) = (vec![0; REQUEST_BYTES], 0, Instant::now() + TIMEOUT);
    loop {
        // A time-out of zero is an error, which ends the request.
        client.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let read = client.read(&mut bytes[length..])?;
        length += read;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..length]) {
            Ok(httparse::Status::Partial) if read > 0 => {}
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|target| target.split('?').next());
                return Ok(request.method.map(str::to_owned).zip(path.map(str::to_owned)));
            }
            _ => return Ok(None),
        }
    }
}

fn answer(mut client: TcpStream, metrics: &Arc<Metrics>) -> io::Result<()> {
    let request = read_request(&mut client)?;
    let request = request.as_ref().map(|(method, path)| (method.as_str(), path.as_str()));
    let refusal = |status| (status, "text/plain", "Use GET /metrics\n".to_owned());
    let (status, content_type, body) = match request {
        Some(("GET" | "HEAD", "/metrics" | "/")) => {
            ("200 OK", openmetrics::CONTENT_TYPE, openmetrics::page(metrics).map_err(io::Error::other)?)
        }
        Some(("GET" | "HEAD", _)) => refusal("404 Not Found"),
        Some(_) => refusal("405 Method Not Allowed"),
        None => refusal("400 Bad Request"),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
        body.len()
    );
    client.set_write_timeout(Some(TIMEOUT))?;
    client.write_all(head.as_bytes())?;
    if matches!(request, Some(("HEAD", _))) { Ok(()) } else { client.write_all(body.as_bytes()) }
}
