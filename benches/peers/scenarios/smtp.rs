//! Durable SMTP ingest, against Postfix accepting the same messages into its queue.
//!
//! Each server is warmed up, and then gets the messages until they run out or the time is up.

use std::net::SocketAddr;
use std::time::Instant;

use anyhow::ensure;
use bytesize::GB;

use crate::database::Database;
use crate::peer::{POSTFIX, POSTGRESQL};
use crate::postfix::Postfix;
use crate::sender::{BURST, Load, ONE_SESSION, Prepared, Sent, prepare};
use crate::site::Site;
use crate::table::{Figure, Rival, Row, Target, grouped, print_gap};
use crate::{Options, lists};

/// A process for every session, which stays. Mail is synced into the hold queue, so nothing tries to deliver it.
pub const POSTFIX_SETTINGS: &str = "\
default_process_limit = 300
max_use = 1000000
smtpd_client_restrictions = check_client_access static:HOLD
";

/// Enough for every session to have started its processes or threads.
const WARM_UP_PER_SESSION: usize = 3;

pub fn burst(options: &Options) -> anyhow::Result<()> {
    Trial::burst(options).compare("SMTP, 100 sessions", 10.0)
}

pub fn one_session(options: &Options) -> anyhow::Result<()> {
    Trial::new(options, ONE_SESSION, 20_000).compare("SMTP, one session", 2.0)
}

pub fn reconnecting(options: &Options) -> anyhow::Result<()> {
    let trial = Trial::new(options, Load { reconnects: true, ..ONE_SESSION }, 15_000);
    trial.compare("SMTP, a new connection for each message", 2.0)
}

pub fn postgres(options: &Options) -> anyhow::Result<()> {
    let path = "SMTP, 100 sessions, on PostgreSQL";
    if let Some(obstacle) = POSTGRESQL.obstacle() {
        print_gap(path, &obstacle);
        return Ok(());
    }
    // The server's own defaults, in place of the awkward ones that the tests have.
    let mut database = Database::new();
    database.stop();
    database.write("data/postgresql.conf", "");
    database.start();
    let site = Site::with_config(options, &format!("[store]\nurl = \"{}\"\n", database.url()))?;
    let trial = Trial::burst(options);
    let ours = trial.on_bouncebox(&site)?;
    // Or it would tidy up during Postfix's turn.
    drop(database);
    trial.report(path, ours, 3.0)
}

pub fn large_store(options: &Options) -> anyhow::Result<()> {
    let (site, size) = (Site::new(options)?, options.large_store.unwrap_or(options.size(10_000_000, 5000)));
    let (import_time, import_memory) = lists::import(&site, size)?;
    let trial = Trial::burst(options);
    let (empty, large) = (trial.on_bouncebox(&Site::new(options)?)?, trial.on_bouncebox(&site)?);
    let path = format!("SMTP, 100 sessions, {} addresses", grouped(size));
    Row::new(&path, large.rate)
        .against(Rival::ours("An empty store", empty.rate))
        .target(Target::Times(0.5))
        .note(format!("`import` filled it in {}; peak memory {import_memory}", Figure::Time(import_time)))
        .print();
    Row::new(format!("{path}: peak memory"), large.peak_memory).target(Target::Reach(Figure::Memory(GB))).print();
    Ok(())
}

pub struct Trial<'a> {
    options: &'a Options,
    load: Load,
    messages: Vec<Prepared>,
}

pub struct Ingested {
    pub rate: Figure,
    pub count: u64,
    pub peak_memory: Figure,
}

impl<'a> Trial<'a> {
    pub fn burst(options: &'a Options) -> Self {
        Self::new(options, BURST, 100_000)
    }

    fn new(options: &'a Options, load: Load, count: u64) -> Self {
        Self { options, load, messages: prepare(0..options.size(count, 2000)) }
    }

    fn compare(&self, path: &str, times: f64) -> anyhow::Result<()> {
        self.report(path, self.on_bouncebox(&Site::new(self.options)?)?, times)
    }

    /// Gives Postfix its turn, and prints the row.
    fn report(&self, path: &str, Ingested { rate, count, peak_memory }: Ingested, times: f64) -> anyhow::Result<()> {
        let row = Row::new(path, rate).against(self.on_postfix()?).target(Target::Times(times));
        row.note(format!("{} messages; peak memory {peak_memory}", grouped(count))).print();
        Ok(())
    }

    pub fn on_bouncebox(&self, site: &Site) -> anyhow::Result<Ingested> {
        let server = site.serve(&[])?;
        let before = site.last_event()?;
        let (_, sent) = self.send(server.address("smtp")?)?;
        let peak_memory = server.daemon.peak_memory()?;
        // Killed first, so that what is confirmed cannot have been only in its memory.
        drop(server);
        let _server = site.serve(&[])?;
        site.confirm(before, sent.accepted.iter().copied())?;
        Ok(Ingested { rate: sent.rate(), count: sent.accepted.len() as u64, peak_memory })
    }

    fn on_postfix(&self) -> anyhow::Result<Rival> {
        POSTFIX.measure(|| {
            let postfix = Postfix::start(POSTFIX_SETTINGS);
            let (warm_up, sent) = self.send(postfix.address)?;
            let accepted = warm_up.accepted.len() + sent.accepted.len();
            let queued = postfix.queue_folder().join("hold").read_dir()?.count();
            ensure!(queued == accepted, "Postfix accepted {accepted} messages, and queued {queued}");
            Ok(sent.rate())
        })
    }

    /// The warm-up, and the run that counts.
    fn send(&self, server: SocketAddr) -> anyhow::Result<(Sent<'_>, Sent<'_>)> {
        let (warm_up, messages) = self.messages.split_at(self.load.sessions * WARM_UP_PER_SESSION);
        let warm_up = self.load.send(server, warm_up, || true)?;
        // Or this server would pay for what the last one left unwritten.
        rustix::fs::sync();
        let deadline = Instant::now() + self.options.time_limit();
        Ok((warm_up, self.load.send(server, messages, || Instant::now() < deadline)?))
    }
}
