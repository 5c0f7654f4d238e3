//! An SMTP or LMTP client that sends exactly the bytes it is given, for tests that read as conversations.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, crypto};

pub const PATIENCE: Duration = Duration::from_secs(120);
/// Up to DATA, pipelined.
pub const ENVELOPE: &str = "MAIL FROM:<>\r\nRCPT TO:<b@bounces.example.com>\r\n";

pub struct Conversation<S = TcpStream>(BufReader<S>);

impl Conversation {
    /// Has read nothing yet.
    pub fn connect(server: SocketAddr) -> Self {
        let stream = TcpStream::connect(server).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    /// Past the greeting and EHLO.
    pub fn greeted(server: SocketAddr) -> Self {
        let mut client = Self::connect(server);
        client.hears("220").says("EHLO client.example", "250");
        client
    }

    /// After the 220 to STARTTLS. The handshake fails unless the server is `name`, by a certificate in `trusted`.
    pub fn encrypt(self, name: &str, trusted: &Path) -> Conversation<StreamOwned<ClientConnection, TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(trusted).unwrap()).unwrap();
        #[allow(deprecated, reason = "the provider that the server uses")]
        let builder = ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()));
        let config = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let tls = ClientConnection::new(Arc::new(config.with_no_client_auth()), name.to_owned().try_into().unwrap());
        assert_eq!(self.0.buffer(), b"", "the server spoke in the clear after its 220");
        Conversation(BufReader::new(StreamOwned::new(tls.unwrap(), self.0.into_inner())))
    }
}

impl Conversation<UnixStream> {
    pub fn connect_unix(path: &Path) -> Self {
        let stream = UnixStream::connect(path).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }
}

impl<S: Read + Write> Conversation<S> {
    pub fn stream(&mut self) -> &mut S {
        self.0.get_mut()
    }

    #[track_caller]
    pub fn sends(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.stream().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// The next reply, with all its lines; empty once the server has hung up.
    #[track_caller]
    pub fn reply(&mut self) -> String {
        let mut reply = String::new();
        loop {
            let start = reply.len();
            self.0.read_line(&mut reply).unwrap();
            if reply.as_bytes().get(start + 3) != Some(&b'-') {
                return reply;
            }
        }
    }

    /// `expected` is how each of the next replies starts, with commas between.
    #[track_caller]
    pub fn hears(&mut self, expected: &str) -> &mut Self {
        for start in expected.split(", ") {
            let reply = self.reply();
            assert!(reply.starts_with(start), "expected {start} of [{expected}], got {reply:?}");
        }
        self
    }

    #[track_caller]
    pub fn says(&mut self, line: &str, expected: &str) -> &mut Self {
        self.sends(format!("{line}\r\n")).hears(expected)
    }

    #[track_caller]
    pub fn starts_data(&mut self) -> &mut Self {
        self.says(&format!("{ENVELOPE}DATA"), "250, 250, 354")
    }

    /// `message` ends with CRLF, and has its dots doubled already.
    #[track_caller]
    pub fn delivers(&mut self, message: &str, expected: &str) -> &mut Self {
        self.starts_data().sends(message).says(".", expected)
    }

    /// Closing with input unread shows as a reset.
    #[track_caller]
    pub fn is_hung_up_on(&mut self) {
        let mut rest = String::new();
        let ended = self.0.read_to_string(&mut rest).map_err(|error| error.kind());
        assert!(
            rest.is_empty() && matches!(ended, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)),
            "{ended:?} {rest}"
        );
    }
}

/// A report that `address` does not exist, which returns these headers (and body).
pub fn bounce_returning(address: &str, returned: &str) -> String {
    format!(
        "From: MAILER-DAEMON@mx.example.net\r\n\
         Subject: Undelivered Mail\r\n\
         Content-Type: multipart/report; report-type=delivery-status; boundary=part\r\n\r\n\
         --part\r\n\r\nYour message could not be delivered.\r\n\
         --part\r\nContent-Type: message/delivery-status\r\n\r\n\
         Reporting-MTA: dns; mx.example.net\r\n\r\n\
         Final-Recipient: rfc822; {address}\r\nAction: failed\r\nStatus: 5.1.1\r\n\
         Diagnostic-Code: smtp; 550 5.1.1 user unknown\r\n\r\n\
         --part\r\nContent-Type: message/rfc822\r\n\r\n{returned}\r\n--part--\r\n"
    )
}

pub fn bounce(address: &str) -> String {
    bounce_returning(address, "Subject: Invoice\r\n")
}

/// A bounce of exactly `size` bytes, most of which do not compress.
pub fn bounce_of_size(address: &str, size: usize) -> String {
    let returning = |body: &str| bounce_returning(address, &format!("Subject: Invoice\r\n\r\n{body}"));
    let mut random = fastrand::Rng::with_seed(size as u64);
    let lines: String =
        (0..2000).map(|_| (0..76).map(|_| random.alphanumeric()).collect::<String>() + "\r\n").collect();
    let length = size - returning("").len();
    returning(&lines.repeat(length / lines.len() + 1)[..length])
}
