//! `[resend]`: the relay that retries are sent through, and the copies that are kept for them.

use std::fmt;
use std::net::IpAddr;

use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resend {
    /// Without it no copy is kept, and nothing is sent.
    pub relay: Option<Relay>,
    tls: Option<RelayTls>,
    pub username: Option<String>,
    pub password: Option<Password>,
    /// Of one message.
    pub max_size: ByteSize,
    /// For all copies, compressed.
    pub max_disk: ByteSize,
}

impl Default for Resend {
    fn default() -> Self {
        let (relay, tls, username, password) = Default::default();
        Self { relay, tls, username, password, max_size: ByteSize::mib(10), max_disk: ByteSize::gib(2) }
    }
}

impl Resend {
    /// Only mail to this host may go unencrypted without being asked to.
    pub fn tls(&self, Relay { host, port }: &Relay) -> RelayTls {
        let is_local = host == "localhost" || host.parse().is_ok_and(|host: IpAddr| host.is_loopback());
        self.tls.unwrap_or(match port {
            465 => RelayTls::Implicit,
            _ if is_local => RelayTls::None,
            _ => RelayTls::Starttls,
        })
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        match self {
            Self { username: Some(_), password: None, .. } | Self { username: None, password: Some(_), .. } => {
                Err("[resend] needs both `username` and `password`, or neither")
            }
            Self { relay: None, username: Some(_), .. } => Err("[resend] has a `username`, but no `relay`"),
            _ => Ok(()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RelayTls {
    Starttls,
    Implicit,
    None,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Relay {
    pub host: String,
    pub port: u16,
}

impl TryFrom<String> for Relay {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let (host, port) = text.rsplit_once(':')?;
            url::Host::parse(host).ok()?;
            Some(Self { host: host.trim_matches(['[', ']']).into(), port: port.parse().ok()? })
        };
        parse().ok_or("expected a host and a port, as in 127.0.0.1:25 or smtp.example.com:587")
    }
}

#[derive(Clone, Deserialize)]
pub struct Password(pub String);

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
