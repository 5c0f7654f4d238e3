//! What the milter costs Postfix: its rate of relaying outgoing mail with the milter, against its rate without.
//! The harsher measure is its rate of only accepting the mail, into the hold queue.
//!
//! The three take turns, and each one's median counts, since Postfix's own rate varies by more than the milter costs.

use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::ensure;
use walkdir::WalkDir;

use super::smtp::POSTFIX_SETTINGS;
use crate::Options;
use crate::mail::RETURN_PATH;
use crate::peer::POSTFIX;
use crate::postfix::Postfix;
use crate::sender::{Load, Prepared, prepare};
use crate::site::Site;
use crate::table::{Figure, Rival, Row, Target, print_gap};

const SNIPPET: &str = include_str!("../../../deploy/postfix/milter.cf");
const RELAYING: &str = "max_use = 1000000\n";
const LOAD: Load = Load { sessions: 20, reconnects: false };
const ROUNDS: usize = 5;
const WARM_UP: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Milter {
    Absent,
    Counting,
    KeepingCopies,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    if let Some(obstacle) = POSTFIX.obstacle() {
        print_gap("Postfix with the milter", &obstacle);
        return Ok(());
    }
    let messages: Vec<_> = prepare(0..options.size(4000, 500)).into_iter().map(Prepared::into_outgoing).collect();
    let next_hop = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut sink = Command::new("/usr/sbin/smtp-sink").args(["-u", "nobody", &next_hop.to_string(), "100"]).spawn()?;
    let relaying = format!("{RELAYING}default_transport = smtp:[{}]:{}\n", next_hop.ip(), next_hop.port());
    let compared = [("relaying", relaying.as_str()), ("only accepting", POSTFIX_SETTINGS)]
        .into_iter()
        .try_for_each(|(work, settings)| compare(options, work, settings, &messages));
    sink.kill().and_then(|()| sink.wait())?;
    compared
}

fn compare(options: &Options, work: &str, settings: &str, messages: &[Prepared]) -> anyhow::Result<()> {
    let mut rates = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        for (milter, rates) in [Milter::Absent, Milter::Counting, Milter::KeepingCopies].into_iter().zip(&mut rates) {
            rates.push(rate(options, settings, milter, messages)?);
        }
    }
    let [alone, counting, keeping] = rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        Figure::Rate(rates[ROUNDS / 2], "/s")
    });
    for (how, rate, least) in [("the milter", counting, 0.85), ("the milter and copies", keeping, 0.7)] {
        let row = Row::new(format!("Postfix {work}, with {how}"), rate);
        row.against(Rival::ours("Postfix alone", alone)).target(Target::Times(least)).print();
    }
    Ok(())
}

fn rate(options: &Options, settings: &str, milter: Milter, messages: &[Prepared]) -> anyhow::Result<f64> {
    let domain = RETURN_PATH.rsplit('@').next().unwrap_or_default();
    // No retry falls due, so the relay is never called.
    let relay = if milter == Milter::KeepingCopies { "resend.relay = '127.0.0.1:1'" } else { "" };
    let site = Site::with_config(options, &format!("domains = ['{domain}']\n{relay}"))?;
    let server = site.serve(&["milter"])?;
    let snippet = SNIPPET.replace("127.0.0.1:10041", &server.address("milter")?.to_string());
    let postfix = Postfix::start(&format!("{settings}{}", if milter == Milter::Absent { "" } else { &snippet }));
    let (warm_up, rest) = messages.split_at(WARM_UP);
    LOAD.send(postfix.address, warm_up, || true)?;
    rustix::fs::sync();
    let start = Instant::now();
    LOAD.send(postfix.address, rest, || true)?;
    let has_mail = |queue| {
        WalkDir::new(postfix.queue_folder().join(queue)).into_iter().flatten().any(|it| it.file_type().is_file())
    };
    while ["incoming", "active"].into_iter().any(has_mail) {
        std::thread::sleep(Duration::from_millis(10));
    }
    let rate = rest.len() as f64 / start.elapsed().as_secs_f64();

    ensure!(!has_mail("deferred"), "Postfix could not deliver");
    ensure!(!postfix.log().contains("warning: milter"), "Postfix went on without the milter");
    let expected = if milter == Milter::Absent { 0 } else { messages.len() as u64 };
    crate::site::wait_until(|| site.lines("stats").is_ok_and(|stats| stats[0].sent == Some(expected)));
    Ok(rate)
}
