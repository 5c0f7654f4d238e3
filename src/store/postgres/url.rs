//! `store.url`: a PostgreSQL connection URI, with the meanings that libpq gives it.
//!
//! Neither an error nor any printed form shows the password. So a URI that could be split in two ways is refused:
//! the wrong way would show part of the password as a host or a user.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use strum::EnumString;
use tokio_postgres::config::Host;

const FORM: &str = "store.url must look like postgres://USER:PASSWORD@HOST/DATABASE";
const ESCAPES: &str = "in a user name or password, write @ as %40, ? as %3F, & as %26 and % as %25";

#[derive(Clone)]
pub struct Database {
    /// All but TLS, of which the driver knows too little.
    pub connection: tokio_postgres::Config,
    pub ssl_mode: SslMode,
    pub roots: Option<Roots>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

/// Weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum SslMode {
    Disable,
    #[strum(serialize = "prefer", serialize = "allow")]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Roots {
    System,
    File(PathBuf),
}

impl Database {
    /// Relative paths in it start from `folder`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self, String> {
        let (start, query) = url.split_once('?').unwrap_or((url, ""));
        if !["postgres://", "postgresql://"].iter().any(|scheme| start.starts_with(scheme)) {
            return Err(FORM.into());
        }
        if start.matches('@').count() > 1 || query.contains('@') {
            return Err(format!("{FORM}: {ESCAPES}"));
        }

        let (mut mode, mut roots, mut certificate, mut key, mut others) = (None, None, None, None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or_default();
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "sslmode" => mode = Some(value),
                "sslrootcert" if value == "system" => roots = Some(Roots::System),
                "sslrootcert" => roots = Some(Roots::File(folder.join(value))),
                "sslcert" => certificate = Some(folder.join(value)),
                "sslkey" => key = Some(folder.join(value)),
                _ => others.push(parameter),
            }
        }
        let connection: tokio_postgres::Config = format!("{start}?{}", others.join("&")).parse().map_err(|error| {
            // What passes for an unknown option may be the rest of a password.
            let cause = std::error::Error::source(&error).filter(|_| !query.contains("password="));
            format!("{FORM}: {}", cause.map_or(ESCAPES.into(), ToString::to_string))
        })?;
        if connection.get_hosts().is_empty() {
            return Err(format!("{FORM}, or name a socket's folder with ?host=/run/postgresql"));
        }
        let ssl_mode = ssl_mode(mode.as_deref(), roots.as_ref())?;
        Ok(Self { connection, ssl_mode, roots, certificate, key })
    }
}

fn ssl_mode(name: Option<&str>, roots: Option<&Roots>) -> Result<SslMode, &'static str> {
    let mode = name.map(str::parse).transpose();
    let mode = mode.map_err(|_| "sslmode must be disable, allow, prefer, require, verify-ca or verify-full")?;
    match (mode, roots) {
        (None | Some(SslMode::VerifyFull), Some(Roots::System)) => Ok(SslMode::VerifyFull),
        (Some(_), Some(Roots::System)) => Err("sslrootcert=system needs sslmode=verify-full"),
        _ => Ok(mode.unwrap_or(SslMode::Prefer)),
    }
}

/// Which database this is: its servers and its name, and no credentials.
impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (hosts, ports) = (self.connection.get_hosts(), self.connection.get_ports());
        let server = |(n, host): (usize, &Host)| {
            let port = ports.get(n).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(address) if address.contains(':') => format!("[{address}]:{port}"),
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(folder) => format!("[{}]:{port}", folder.display()),
            }
        };
        let servers: Vec<String> = hosts.iter().enumerate().map(server).collect();
        let name = self.connection.get_dbname().or(self.connection.get_user()).unwrap_or_default();
        write!(f, "postgres://{}/{name}", servers.join(","))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
