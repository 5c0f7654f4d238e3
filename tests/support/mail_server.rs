//! Somebody's SMTP server, such as a relay or a recipient's. It records what it takes, and answers as the test decides.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::site::wait_until;

#[derive(Debug, Clone, Default)]
pub struct Taken {
    pub sender: String,
    pub recipients: Vec<String>,
    pub text: String,
    pub was_encrypted: bool,
    /// The `AUTH` command.
    pub login: Option<String>,
}

/// The reply to a command, if not the usual one. The greeting answers an empty command.
type Script = Box<dyn FnMut(&str) -> Option<&'static str> + Send>;

#[derive(Clone)]
pub struct MailServer {
    pub address: SocketAddr,
    /// In PEM, for `localhost`.
    pub certificate: String,
    tls: Arc<ServerConfig>,
    taken: Arc<Mutex<Vec<Taken>>>,
    script: Arc<Mutex<Script>>,
}

impl MailServer {
    #[allow(deprecated, reason = "there is only one provider")]
    pub fn start() -> Self {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let tls =
            ServerConfig::builder().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key.into());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap(),
            certificate: made.cert.pem(),
            tls: tls.unwrap().into(),
            taken: Arc::default(),
            script: Arc::new(Mutex::new(Box::new(|_| None))),
        };
        let serving = server.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let server = serving.clone();
                thread::spawn(move || {
                    write!(stream, "{}\r\n", server.script.lock()("").unwrap_or("220 mock.example"))?;
                    if server.converse(&mut stream, false)? {
                        let tls = ServerConnection::new(server.tls.clone()).unwrap();
                        server.converse(&mut StreamOwned::new(tls, stream), true)?;
                    }
                    io::Result::Ok(())
                });
            }
        });
        server
    }

    pub fn answers(&self, script: impl FnMut(&str) -> Option<&'static str> + Send + 'static) {
        *self.script.lock() = Box::new(script);
    }

    /// Waits until it has taken at least `count` messages, and returns all that it has.
    #[track_caller]
    pub fn taken(&self, count: usize) -> Vec<Taken> {
        wait_until(|| self.taken.lock().len() >= count);
        self.taken.lock().clone()
    }

    /// Says whether TLS is to begin.
    fn converse(&self, stream: &mut (impl Read + Write), was_encrypted: bool) -> io::Result<bool> {
        let (mut stream, mut message) = (BufReader::new(stream), Taken { was_encrypted, ..Taken::default() });
        while let Some(line) = (&mut stream).lines().next().transpose()? {
            let path = || line.split(['<', '>']).nth(1).unwrap().to_owned();
            let scripted = self.script.lock()(&line);
            let reply = scripted.unwrap_or_else(|| match &line[..4] {
                "EHLO" => "250-mock.example\r\n250-8BITMIME\r\n250-AUTH PLAIN\r\n250 STARTTLS",
                "AUTH" => "235 OK",
                "STAR" => "220 Go on",
                "DATA" => "354 Go on",
                _ => "250 OK",
            });
            stream.get_mut().write_all(format!("{reply}\r\n").as_bytes())?;
            match &line[..4] {
                _ if scripted.is_some() => {}
                "STAR" => return Ok(true),
                "AUTH" => message.login = Some(line.clone()),
                "MAIL" => (message.sender, message.recipients) = (path(), Vec::new()),
                "RCPT" => message.recipients.push(path()),
                "DATA" => {
                    let lines = (&mut stream).lines().map_while(Result::ok).take_while(|line| line != ".");
                    let text = lines.map(|line| format!("{}\r\n", line.strip_prefix('.').unwrap_or(&line))).collect();
                    self.taken.lock().push(Taken { text, ..message.clone() });
                    stream.get_mut().write_all(b"250 Taken\r\n")?;
                }
                _ => {}
            }
        }
        Ok(false)
    }
}
