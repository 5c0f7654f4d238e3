//! Lookups over HTTP and Postfix policy, against Redis GET of the same addresses by the same client.
//!
//! "During ingest", 100 SMTP sessions send to bouncebox as fast as it accepts, while Redis is measured too.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::anyhow;

use crate::asker::{Answered, Asker, CONNECTIONS, Protocol, TOKEN};
use crate::peer::REDIS;
use crate::redis::Redis;
use crate::sender::{BURST, prepare};
use crate::site::{Server, Site};
use crate::table::{Figure, Row, Target, grouped};
use crate::{Options, lists};

const MOST_P99: Duration = Duration::from_millis(5);

pub fn run(options: &Options) -> anyhow::Result<()> {
    let site = Site::with_config(options, &format!("[http]\ntoken = \"{TOKEN}\"\n"))?;
    let size = options.size(1_000_000, 5000);
    lists::import(&site, size)?;
    let server = site.serve(&["http", "policy"])?;
    let redis = REDIS.obstacle().is_none().then(|| Redis::start(lists::suppressed(size))).transpose()?;

    let questions = options.size(200_000, 2000) as usize;
    let asker = |protocol, address| Asker::new(protocol, address, lists::recipients(size).take(questions));
    let redis_asker = redis.as_ref().map(|redis| asker(Protocol::Redis, redis.address));
    let ours = [
        ("HTTP lookup", asker(Protocol::Http, server.address("http")?)),
        ("Postfix policy", asker(Protocol::Policy, server.address("policy")?)),
    ];

    let time = Duration::from_millis(options.size(3000, 300));
    let mut bench = Bench { site: &site, server: &server, time, bounces: 0..options.size(80_000, 1000) };
    for (state, measure) in [("idle", Bench::idle as Measure), ("during ingest", Bench::during_ingest)] {
        let theirs = redis_asker.as_ref().map(|asker| measure(&mut bench, asker)).transpose()?;
        let rival = |figure: fn(&Answered) -> Figure| {
            REDIS.measure(|| theirs.as_ref().map(|(answered, _)| figure(answered)).ok_or(anyhow!("Redis is gone")))
        };
        for (name, asker) in &ours {
            let (Answered { rate, p99 }, ingest) = measure(&mut bench, asker)?;
            let note = match ingest {
                Some(rate) => format!("ingest went on at {rate}"),
                None => format!("{} addresses; {CONNECTIONS} connections", grouped(size)),
            };
            let row = Row::new(format!("{name}, {state}"), rate).against(rival(|redis| redis.rate)?);
            row.target(Target::Times(0.5)).note(note).print();
            let row = Row::new(format!("{name}, {state}: p99"), p99).against(rival(|redis| redis.p99)?);
            row.target(Target::Reach(Figure::Time(MOST_P99))).print();
        }
    }
    Ok(())
}

/// Returns the rate of ingest too, if there was any.
type Measure<'a> = fn(&mut Bench<'a>, &Asker) -> anyhow::Result<(Answered, Option<Figure>)>;

struct Bench<'a> {
    site: &'a Site,
    server: &'a Server,
    time: Duration,
    /// The serials for the next ingest.
    bounces: Range<u64>,
}

impl Bench<'_> {
    fn idle(&mut self, asker: &Asker) -> anyhow::Result<(Answered, Option<Figure>)> {
        let ask_for = |time| {
            let start = Instant::now();
            asker.ask(|| start.elapsed() < time)
        };
        // To warm up.
        ask_for(self.time / 2)?;
        Ok((ask_for(self.time)?, None))
    }

    /// The lookups end when the ingest does.
    fn during_ingest(&mut self, asker: &Asker) -> anyhow::Result<(Answered, Option<Figure>)> {
        let Range { start, end } = self.bounces;
        self.bounces = end..end + (end - start);
        let (messages, smtp, before) = (prepare(start..end), self.server.address("smtp")?, self.site.last_event()?);
        let deadline = Instant::now() + self.time;
        let (answered, sent) = std::thread::scope(|scope| {
            let ingest = scope.spawn(|| BURST.send(smtp, &messages, || Instant::now() < deadline));
            (asker.ask(|| !ingest.is_finished()), ingest.join().expect("the sender does not panic"))
        });
        let sent = sent?;
        self.site.confirm(before, sent.accepted.iter().copied())?;
        Ok((answered?, Some(sent.rate())))
    }
}
