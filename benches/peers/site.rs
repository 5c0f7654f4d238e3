//! One installation of the measured build in a private folder, with default settings and its log in a file.

use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use serde::Deserialize;
use tempfile::TempDir;

use crate::Options;
use crate::mail::Expected;
use crate::process::{self, Daemon, output_of};
use crate::table::Figure;

/// Nothing that is waited for takes this long unless it is broken.
pub const PATIENCE: Duration = Duration::from_secs(600);

const REPORT_TYPES: &str = "report.hard,report.soft,report.block,report.unknown,report.delayed,report.complaint";

pub struct Site {
    binary: PathBuf,
    folder: TempDir,
}

/// The fields of a line of `--json` that the checks need.
#[derive(Deserialize)]
pub struct Line {
    pub id: Option<u64>,
    pub address: Option<String>,
    pub class: Option<String>,
    pub status: Option<String>,
    pub suppressed: Option<u64>,
    pub sent: Option<u64>,
}

impl Site {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        Self::with_config(options, "")
    }

    pub fn with_config(options: &Options, toml: &str) -> anyhow::Result<Self> {
        let site = Self { binary: options.binary.clone(), folder: TempDir::new()? };
        fs::write(site.path("bouncebox.toml"), toml)?;
        Ok(site)
    }

    /// Commands run in this folder, so they can also name a file by `name` alone.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.current_dir(&self.folder).args(["--config", "bouncebox.toml", "--data", "data"]);
        command.args(line.split_whitespace());
        command
    }

    pub fn lines(&self, line: &str) -> anyhow::Result<Vec<Line>> {
        let output = output_of(self.command(line).arg("--json"))?;
        Ok(output.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    /// Runs a command with its output going to the file `output`.
    pub fn weigh(&self, line: &str) -> anyhow::Result<(Duration, Figure)> {
        process::weigh(&self.command(line), &self.path("output"))
    }

    /// Starts `serve` with SMTP, and with each of `listeners`, on free ports.
    pub fn serve(&self, listeners: &[&str]) -> anyhow::Result<Server> {
        let mut command = self.command("serve");
        for listener in ["smtp"].iter().chain(listeners) {
            command.arg(format!("--{listener}")).arg("127.0.0.1:0");
        }
        let (daemon, log) = Daemon::start(&mut command, &self.path("log"), " ready\n")?;
        Ok(Server { daemon, log })
    }

    pub fn last_event(&self) -> anyhow::Result<u64> {
        Ok(self.lines("events --last 1")?.last().and_then(|event| event.id).unwrap_or(0))
    }

    pub fn confirm_suppressed(&self, count: u64) -> anyhow::Result<()> {
        let counted =
            self.lines("stats")?.first().and_then(|stats| stats.suppressed).context("`stats` gave no count")?;
        ensure!(counted == count, "{count} addresses should be suppressed, and {counted} are");
        Ok(())
    }

    /// Fails unless each of these bounces left an event of its class after event `after`, and had its effect.
    pub fn confirm<'a>(&self, after: u64, bounces: impl IntoIterator<Item = &'a Expected>) -> anyhow::Result<()> {
        let bounces: Vec<_> = bounces.into_iter().collect();
        let events = self.lines(&format!("events --after {after} --type {REPORT_TYPES}"))?;
        let classes: HashMap<_, _> = events.into_iter().filter_map(|event| event.address.zip(event.class)).collect();
        for Expected { address, class } in &bounces {
            let recorded = classes.get(address).map_or("nothing", String::as_str);
            ensure!(recorded == class.to_string(), "the {class} report on {address} was recorded as {recorded}");
        }
        for bounces in bounces.chunks(5000) {
            let addresses: Vec<&str> = bounces.iter().map(|bounce| bounce.address.as_str()).collect();
            let standings = self.lines(&format!("check {}", addresses.join(" ")))?;
            ensure!(standings.len() == bounces.len(), "`check` left addresses out");
            for (Expected { address, class }, Line { status, .. }) in bounces.iter().zip(standings) {
                let status = status.unwrap_or_default();
                ensure!((status == "suppressed") == class.suppresses(), "{address} is {status} after a {class} report");
            }
        }
        Ok(())
    }
}

pub struct Server {
    pub daemon: Daemon,
    /// Up to "ready".
    log: String,
}

impl Server {
    pub fn address(&self, protocol: &str) -> anyhow::Result<SocketAddr> {
        let (_, rest) = self.log.split_once(&format!("protocol={protocol} on=")).context("no such listener")?;
        Ok(rest.split_whitespace().next().unwrap_or_default().parse()?)
    }
}

/// Polls until `holds`. The fixtures that are shared with the tests call it too.
#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "a server never became ready");
        std::thread::sleep(Duration::from_millis(1));
    }
}
