//! The programs that we are compared with. One that cannot run here leaves a gap in the table that says why.

use std::process::Command;

use crate::process::output_of;
use crate::table::{Figure, Rival};

pub struct Peer {
    name: &'static str,
    package: &'static str,
    /// Succeeds if it is installed.
    probe: &'static [&'static str],
    needs_root: bool,
}

pub const POSTFIX: Peer = Peer {
    name: "Postfix",
    package: "postfix",
    probe: &["/usr/sbin/postconf", "-d", "mail_version"],
    needs_root: true,
};

pub const POSTGRESQL: Peer =
    Peer { name: "PostgreSQL", package: "postgresql", probe: &["ls", "/usr/lib/postgresql"], needs_root: false };
pub const REDIS: Peer =
    Peer { name: "Redis GET", package: "redis-server", probe: &["redis-server", "--version"], needs_root: false };
pub const SISIMAI: Peer =
    Peer { name: "Sisimai", package: "libsisimai-perl", probe: &["perl", "-MSisimai", "-e1"], needs_root: false };
pub const SQLITE: Peer =
    Peer { name: "sqlite3", package: "sqlite3", probe: &["sqlite3", "--version"], needs_root: false };

impl Peer {
    /// Why it cannot run here.
    pub fn obstacle(&self) -> Option<String> {
        if output_of(Command::new(self.probe[0]).args(&self.probe[1..])).is_err() {
            return Some(format!("missing: install Debian's `{}`", self.package));
        }
        (self.needs_root && !rustix::process::geteuid().is_root()).then(|| "needs root".into())
    }

    pub fn measure(&self, measure: impl FnOnce() -> anyhow::Result<Figure>) -> anyhow::Result<Rival> {
        let figure = match self.obstacle() {
            Some(obstacle) => Err(obstacle),
            None => Ok(measure()?),
        };
        Ok(Rival { name: self.name, figure })
    }
}
