//! One SMTP session with the relay.

use std::time::Duration;

use lettre::address::{Address, Envelope};
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{SmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::ClientId;

use crate::config::{Config, Relay, RelayTls};

/// For each step. The service also waits this long for a silent relay before it stops.
const PATIENCE: Duration = Duration::from_secs(30);
/// "Authentication required" and its like (RFC 4954 §6) are about us, and not about one message.
const LOGIN_CODES: [u16; 4] = [530, 534, 535, 538];

pub enum Failure {
    /// No message would get through.
    RelayDown(String),
    /// This message may get through later.
    Deferred(String),
    Refused(String),
}

pub struct Session(SmtpConnection);

impl Session {
    /// The relay's certificate is verified, and the login is sent only after TLS has begun, if there is to be TLS.
    pub fn open(config: &Config, relay: &Relay) -> Result<Self, Failure> {
        let (settings, tls) = (&config.resend, config.resend.tls(relay));
        let name = ClientId::Domain(config.hostname().into());
        let open = || {
            let parameters = (tls != RelayTls::None).then(|| TlsParameters::new(relay.host.clone())).transpose()?;
            let implicit = parameters.as_ref().filter(|_| tls == RelayTls::Implicit);
            let mut connection =
                SmtpConnection::connect((&*relay.host, relay.port), Some(PATIENCE), &name, implicit, None)?;
            if let Some(parameters) = parameters.filter(|_| tls == RelayTls::Starttls) {
                connection.starttls(&parameters, &name)?;
            }
            if let Some((username, password)) = settings.username.clone().zip(settings.password.clone()) {
                connection.auth(&[Mechanism::Plain, Mechanism::Login], &Credentials::new(username, password.0))?;
            }
            Ok(Self(connection))
        };
        open().map_err(|error: Error| Failure::RelayDown(error.to_string()))
    }

    /// After a failure the session is over.
    pub fn send(mut self, sender: &str, recipient: &str, raw: &[u8]) -> Result<Self, Failure> {
        // Postfix has taken these addresses once, though they may be odder than lettre allows.
        let as_written = |address: &str| {
            let (local_part, domain) = address.rsplit_once('@').filter(|_| !address.contains(char::is_control))?;
            Some(Address::new_dangerous(local_part, domain))
        };
        let envelope = as_written(sender).zip(as_written(recipient));
        let envelope = envelope.and_then(|(sender, recipient)| Envelope::new(Some(sender), vec![recipient]).ok());
        let envelope = envelope.ok_or_else(|| Failure::Refused("its envelope cannot be written".into()))?;
        match self.0.send(&envelope, raw) {
            Ok(_) => Ok(self),
            Err(error) => Err(match error.status().map(u16::from) {
                Some(code) if code == 421 || LOGIN_CODES.contains(&code) => Failure::RelayDown(error.to_string()),
                _ if error.is_transient() => Failure::Deferred(error.to_string()),
                _ if error.is_permanent() || error.is_client() => Failure::Refused(error.to_string()),
                _ => Failure::RelayDown(error.to_string()),
            }),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.0.abort();
    }
}
