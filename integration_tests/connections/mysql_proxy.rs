//! A proxy that rewrites MySQL's statements, to play servers and gateways that the tests cannot start.

use std::io::{self, Read, Write as _};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use crate::support::*;

const COM_QUERY: u8 = 3;

/// `rewrite` gets the connection's number, from 0, and each statement. It returns one to send in its place.
pub fn rewriting(write: Write, rewrite: impl Fn(usize, &str) -> Option<String> + Send + Sync + 'static) -> Write {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, server_port) = (listener.local_addr().unwrap().port(), write.config["port"].as_u64().unwrap() as u16);
    let rewrite = Arc::new(rewrite);
    thread::spawn(move || {
        for (number, client) in listener.incoming().flatten().enumerate() {
            let server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
            let _ = (client.set_nodelay(true), server.set_nodelay(true));
            let (mut replies, mut to_client) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || {
                let _ = io::copy(&mut replies, &mut to_client);
                to_client.shutdown(Shutdown::Both)
            });
            let rewrite = rewrite.clone();
            thread::spawn(move || {
                while pass_packet(&client, &server, |sql| rewrite(number, sql)).is_ok() {}
                server.shutdown(Shutdown::Both)
            });
        }
    });
    write.with("port", port).with("ssl", false).with("ssl_mode", json!({"mode": "disable"}))
}

fn pass_packet(
    mut client: &TcpStream,
    mut server: &TcpStream,
    rewrite: impl Fn(&str) -> Option<String>,
) -> io::Result<()> {
    let mut header = [0; 4];
    client.read_exact(&mut header)?;
    let mut payload = vec![0; u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize];
    client.read_exact(&mut payload)?;
    if let (0, [COM_QUERY, sql @ ..]) = (header[3], &payload[..])
        && let Some(sql) = rewrite(&String::from_utf8_lossy(sql))
    {
        payload = [&[COM_QUERY], sql.as_bytes()].concat();
        header = (payload.len() as u32).to_le_bytes();
    }
    server.write_all(&[&header[..], &payload].concat())
}

/// A statement that fails with this error.
pub fn error(number: u16, state: &str, message: &str) -> String {
    format!("SIGNAL SQLSTATE '{state}' SET MYSQL_ERRNO = {number}, MESSAGE_TEXT = {}", database::literal(message))
}
