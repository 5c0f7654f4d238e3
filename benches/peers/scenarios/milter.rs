//! What the milter costs Postfix: its rate of accepting outgoing mail with the milter, against its rate without.
//!
//! The three take turns, and each one's median counts, since Postfix's own rate varies by more than the milter costs.

use std::time::Instant;

use anyhow::ensure;

use super::smtp::POSTFIX_SETTINGS;
use crate::Options;
use crate::mail::RETURN_PATH;
use crate::peer::POSTFIX;
use crate::postfix::Postfix;
use crate::sender::{Load, Prepared, prepare};
use crate::site::Site;
use crate::table::{Figure, Rival, Row, Target, print_gap};

const SNIPPET: &str = include_str!("../../../deploy/postfix/milter.cf");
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
    let messages: Vec<_> = prepare(0..options.size(8000, 500)).into_iter().map(Prepared::into_outgoing).collect();
    let mut rates = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        for (milter, rates) in [Milter::Absent, Milter::Counting, Milter::KeepingCopies].into_iter().zip(&mut rates) {
            rates.push(rate(options, milter, &messages)?);
        }
    }
    let [alone, counting, keeping] = rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        Figure::Rate(rates[ROUNDS / 2], "/s")
    });
    for (path, rate, least) in [("Postfix with the milter", counting, 0.85), ("The same, keeping copies", keeping, 0.7)]
    {
        Row::new(path, rate).against(Rival::ours("Postfix alone", alone)).target(Target::Times(least)).print();
    }
    Ok(())
}

fn rate(options: &Options, milter: Milter, messages: &[Prepared]) -> anyhow::Result<f64> {
    let domain = RETURN_PATH.rsplit('@').next().unwrap_or_default();
    // No retry falls due, so the relay is never called.
    let relay = if milter == Milter::KeepingCopies { "resend.relay = '127.0.0.1:1'" } else { "" };
    let site = Site::with_config(options, &format!("domains = ['{domain}']\n{relay}"))?;
    let server = site.serve(&["milter"])?;
    let snippet = SNIPPET.replace("127.0.0.1:10041", &server.address("milter")?.to_string());
    let postfix =
        Postfix::start(&format!("{POSTFIX_SETTINGS}{}", if milter == Milter::Absent { "" } else { &snippet }));
    let (warm_up, rest) = messages.split_at(WARM_UP);
    LOAD.send(postfix.address, warm_up, || true)?;
    rustix::fs::sync();
    let start = Instant::now();
    LOAD.send(postfix.address, rest, || true)?;
    let rate = rest.len() as f64 / start.elapsed().as_secs_f64();

    ensure!(!postfix.log().contains("warning: milter"), "Postfix went on without the milter");
    let expected = if milter == Milter::Absent { 0 } else { messages.len() as u64 };
    crate::site::wait_until(|| site.lines("stats").is_ok_and(|stats| stats[0].sent == Some(expected)));
    Ok(rate)
}
