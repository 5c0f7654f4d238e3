//! The remaining commands, on a store of imported addresses with one bounce for every ten of them.
//!
//! While a command runs through `serve`, one SMTP session keeps sending. Its longest wait for a 250 is the stall.

use std::ops::RangeInclusive;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};

use crate::mail::{self, Class, Expected, domain_of};
use crate::process::lines_of;
use crate::sender::{Prepared, Session, drive};
use crate::site::{Server, Site};
use crate::table::{Figure, Row, grouped};
use crate::{Options, lists};

/// Between the messages that look for a stall.
const PAUSE: Duration = Duration::from_millis(5);
/// Its domain has about one address in a thousand.
const DOMAIN_RANK: u64 = 100;

pub fn run(options: &Options) -> anyhow::Result<()> {
    let default: &[u64] = if options.quick { &[3000] } else { &[100_000, 1_000_000] };
    let sizes = if options.commands_at.is_empty() { default } else { &options.commands_at };
    sizes.iter().try_for_each(|&size| run_at(options, size))
}

fn run_at(options: &Options, size: u64) -> anyhow::Result<()> {
    let site = &Site::new(options)?;
    lists::import(site, size)?;
    let bounces = mail::write_mbox(&site.path("bounces.mbox"), |count, _| count >= size / 10)?;
    site.weigh("replay --as-new bounces.mbox")?;
    let contents = Contents::of(size, &bounces)?;
    let print = |name: &str, time, note| {
        Row::new(format!("{name}, {} addresses", grouped(size)), Figure::Time(time)).note(note).print();
    };

    let (time, memory) = weigh(site, &format!("check {}", contents.dead_address), 1..=1)?;
    print("`check` without `serve`", time, format!("peak memory {memory}"));

    let start = Instant::now();
    let server = site.serve(&[])?;
    print("Start of `serve`", start.elapsed(), format!("peak memory {}", server.daemon.peak_memory()?));

    let before = site.last_event()?;
    let mut probe = Probe { server: &server, serial: size, accepted: Vec::new() };
    let ((), stall) = probe.during(|| {
        thread::sleep(options.time_limit() / 10);
        Ok(())
    })?;
    print("The longest wait for a 250 with no command", stall, String::new());
    for (name, arguments, lines) in contents.commands() {
        server.daemon.forget_peak_memory()?;
        let ((time, memory), stall) = probe.during(|| weigh(site, &format!("{name} {arguments}"), lines))?;
        let (of_serve, stall) = (server.daemon.peak_memory()?, Figure::Time(stall));
        print(&format!("`{name}`"), time, format!("peak memory {memory}, of `serve` {of_serve}; stall {stall}"));
    }
    site.confirm(before, &probe.accepted)?;
    site.confirm_suppressed(contents.suppressed - contents.in_domain - 1)?;
    server.daemon.stop()?;

    let copy = Site::new(options)?;
    std::fs::rename(site.path("store.backup"), copy.path("store.backup"))?;
    let (time, memory) = weigh(&copy, "restore store.backup", 1..=1)?;
    copy.confirm_suppressed(contents.suppressed)?;
    print("`restore`", time, format!("peak memory {memory}"));
    Ok(())
}

/// The time and peak memory of a command, which must print this many lines.
fn weigh(site: &Site, line: &str, lines: RangeInclusive<u64>) -> anyhow::Result<(Duration, Figure)> {
    let cost = site.weigh(&format!("{line} --json"))?;
    let printed = lines_of(&site.path("output"))?.count() as u64;
    ensure!(lines.contains(&printed), "`{line}` printed {printed} lines, not {lines:?}");
    Ok(cost)
}

/// What the store must hold.
struct Contents {
    suppressed: u64,
    domain: String,
    /// Suppressed addresses of `domain`.
    in_domain: u64,
    /// Suppressed by a bounce, and not of `domain`.
    dead_address: String,
    bounces: u64,
    soft: u64,
    given_up: u64,
}

impl Contents {
    fn of(size: u64, bounces: &[Expected]) -> anyhow::Result<Self> {
        let domain = mail::domain(DOMAIN_RANK);
        let count = |classes: &[Class]| bounces.iter().filter(|bounce| classes.contains(&bounce.class)).count() as u64;
        let dead = || bounces.iter().filter(|bounce| bounce.class.suppresses()).map(|bounce| bounce.address.clone());
        let is_in_domain = |address: &String| domain_of(address) == domain;
        Ok(Self {
            suppressed: size + dead().count() as u64,
            in_domain: lists::suppressed(size).chain(dead()).filter(is_in_domain).count() as u64,
            dead_address: dead().find(|address| !is_in_domain(address)).context("no bounce suppresses")?,
            bounces: bounces.len() as u64,
            soft: count(&[Class::Soft]),
            given_up: count(&[Class::Hard, Class::Block]),
            domain,
        })
    }

    /// Each with its arguments and the lines that it prints. Those that change the store come last.
    fn commands(&self) -> Vec<(&'static str, String, RangeInclusive<u64>)> {
        let Self { suppressed, ref domain, in_domain, ref dead_address, bounces, soft, given_up } = *self;
        let (none, exactly) = (String::new, |count| count..=count);
        vec![
            ("list", none(), exactly(suppressed)),
            ("list --domain", domain.clone(), exactly(in_domain)),
            ("show", dead_address.clone(), exactly(1)),
            ("stats", none(), exactly(1)),
            ("events", none(), bounces..=u64::MAX),
            ("events --last 100", none(), 100..=u64::MAX),
            ("events --held", none(), exactly(0)),
            // Those that are not for a full mailbox start to fire after a minute.
            ("retries", none(), soft / 4..=soft),
            ("retries --dead", none(), exactly(given_up)),
            ("export", none(), exactly(suppressed)),
            ("backup", "store.backup".into(), exactly(1)),
            ("release", dead_address.clone(), exactly(1)),
            ("release --domain", format!("{domain} --source import,bounce,complaint"), exactly(in_domain)),
        ]
    }
}

/// Sends delay warnings, which are stored like any report and leave the list as it is.
struct Probe<'a> {
    server: &'a Server,
    serial: u64,
    accepted: Vec<Expected>,
}

impl Probe<'_> {
    /// What `work` returns, and the longest wait meanwhile.
    fn during<T: Send>(&mut self, work: impl FnOnce() -> anyhow::Result<T> + Send) -> anyhow::Result<(T, Duration)> {
        thread::scope(|scope| {
            drive(async {
                let mut session = Session::open(self.server.address("smtp")?).await?;
                let (work, mut longest) = (scope.spawn(work), Duration::ZERO);
                while longest.is_zero() || !work.is_finished() {
                    self.serial += 1;
                    let message = Prepared::from(mail::bounce_of(Class::Delayed, self.serial, 0));
                    let start = Instant::now();
                    session.send(&message).await?;
                    longest = longest.max(start.elapsed());
                    self.accepted.push(message.expected);
                    tokio::time::sleep(PAUSE).await;
                }
                Ok((work.join().expect("a command's runner does not panic")?, longest))
            })
        })
    }
}
