//! The lookup client, for HTTP, Postfix policy and Redis alike. One thread drives all connections.
//!
//! Each connection waits for its answer before it asks again. A wrong answer ends the run with an error.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail, ensure};
use futures_util::future::try_join_all;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::redis;
use crate::sender::{connect, drive};
use crate::table::Figure;

/// As many as redis-benchmark opens.
pub const CONNECTIONS: usize = 50;
pub const TOKEN: &str = "a-token-for-the-benchmark-alone";

/// The attributes that Postfix 3.7 sends at RCPT TO, but for the recipient.
const POLICY_REQUEST: &str = "\
request=smtpd_access_policy\nprotocol_state=RCPT\nprotocol_name=ESMTP\nclient_address=127.0.0.1\n\
client_name=localhost\nclient_port=40112\nreverse_client_name=localhost\nserver_address=127.0.0.1\nserver_port=25\n\
helo_name=app.example.com\nsender=news@example.com\nrecipient_count=0\nqueue_id=\ninstance=4b1e.65a4e6c0.8f2d1.0\n\
size=0\netrn_domain=\nstress=\nsasl_method=\nsasl_username=\nsasl_sender=\nccert_subject=\nccert_issuer=\n\
ccert_fingerprint=\nccert_pubkey_fingerprint=\nencryption_protocol=\nencryption_cipher=\nencryption_keysize=0\n\
policy_context=\n";

#[derive(Clone, Copy)]
pub enum Protocol {
    Http,
    Policy,
    Redis,
}

pub struct Asker {
    protocol: Protocol,
    server: SocketAddr,
    /// Each request, and whether its address is suppressed.
    questions: Vec<(String, bool)>,
}

pub struct Answered {
    pub rate: Figure,
    pub p99: Figure,
}

impl Asker {
    pub fn new(protocol: Protocol, server: SocketAddr, recipients: impl Iterator<Item = (String, bool)>) -> Self {
        let request = |address: String| match protocol {
            Protocol::Http => format!(
                "GET /v1/addresses/{address} HTTP/1.1\r\nHost: {server}\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
            ),
            Protocol::Policy => format!("{POLICY_REQUEST}recipient={address}\n\n"),
            Protocol::Redis => redis::command(&["GET", &address]),
        };
        let questions = recipients.map(|(address, is_suppressed)| (request(address), is_suppressed)).collect();
        Self { protocol, server, questions }
    }

    /// Goes round the questions until `goes_on` says no.
    pub fn ask(&self, goes_on: impl Fn() -> bool) -> anyhow::Result<Answered> {
        let (questions, waits) = (&RefCell::new(self.questions.iter().cycle()), &RefCell::new(Vec::new()));
        let next = &|| questions.borrow_mut().next().filter(|_| goes_on());
        let time = drive(async {
            let streams = try_join_all((0..CONNECTIONS).map(|_| connect(self.server))).await?;
            let start = Instant::now();
            try_join_all(streams.into_iter().map(|stream| async move {
                let mut connection = Connection { stream, text: String::new() };
                while let Some((request, is_suppressed)) = next() {
                    let asked = Instant::now();
                    connection.stream.write_all(request.as_bytes()).await?;
                    let answer = connection.says_suppressed(self.protocol).await?;
                    ensure!(answer == *is_suppressed, "{request:?} got the wrong answer, {:?}", connection.text);
                    waits.borrow_mut().push(asked.elapsed());
                }
                Ok(())
            }))
            .await?;
            Ok(start.elapsed())
        })?;
        let mut waits: Vec<Duration> = waits.take();
        waits.sort_unstable();
        let p99 = waits.get(waits.len() * 99 / 100).context("there was no time to ask")?;
        Ok(Answered { rate: Figure::per_second(waits.len(), time), p99: Figure::Time(*p99) })
    }
}

struct Connection {
    stream: BufReader<TcpStream>,
    /// What was read last.
    text: String,
}

impl Connection {
    async fn says_suppressed(&mut self, protocol: Protocol) -> anyhow::Result<bool> {
        match protocol {
            Protocol::Http => match self.http_body().await? {
                body if body.contains(r#""status":"suppressed""#) => Ok(true),
                body if body.contains(r#""status":"ok""#) => Ok(false),
                body => bail!("no status in {body:?}"),
            },
            Protocol::Policy => {
                let is_refused = match self.line().await? {
                    "action=DUNNO" => false,
                    action if action.starts_with("action=REJECT") => true,
                    action => bail!("the policy service answered {action:?}"),
                };
                ensure!(self.line().await?.is_empty(), "the policy service's answer goes on");
                Ok(is_refused)
            }
            Protocol::Redis => Ok(self.line().await? != "$-1" && self.line().await? == "suppressed"),
        }
    }

    async fn http_body(&mut self) -> anyhow::Result<&str> {
        ensure!(self.line().await?.starts_with("HTTP/1.1 200"), "HTTP answered {:?}", self.text);
        let mut length = 0;
        while let Some((name, value)) = self.line().await?.split_once(": ") {
            if name.eq_ignore_ascii_case("content-length") {
                length = value.parse()?;
            }
        }
        self.text.clear();
        (&mut self.stream).take(length).read_to_string(&mut self.text).await?;
        Ok(&self.text)
    }

    async fn line(&mut self) -> anyhow::Result<&str> {
        self.text.clear();
        ensure!(self.stream.read_line(&mut self.text).await? > 0, "the server hung up");
        Ok(self.text.trim_end())
    }
}
