//! A seeded year of a mailing list, with its natural churn and four outages. Nobody steps in.
//!
//! Before each mailing the sender asks who is suppressed, and then the bounces are replayed at their own times.

use std::collections::{HashMap, HashSet};

use crate::incidents::time;
use crate::support::dsn::{Dsn, HARD, NOT_FOUND, TIMED_OUT, mbox};
use crate::support::site::Site;

const SUBSCRIBERS: usize = 2000;
const SMALL_DOMAINS: usize = 200;
/// The shares that die in a year.
const MAILBOX_CHURN: f64 = 0.25;
const DOMAIN_CHURN: f64 = 0.05;
const MAILING_MINUTES: i64 = 20;

#[derive(Clone, Copy)]
enum Outage {
    Resolver,
    Firewall,
    Provider(&'static str),
}

/// By day. The first of each is a day of the weekly mailing.
const OUTAGES: [(i64, Outage); 5] = [
    (42, Outage::Resolver),
    (119, Outage::Provider("gmail.com")),
    (120, Outage::Provider("gmail.com")),
    (203, Outage::Firewall),
    (301, Outage::Provider("outlook.com")),
];

struct Subscriber {
    address: String,
    domain: String,
    is_dead: bool,
}

#[derive(Default)]
struct World {
    random: fastrand::Rng,
    subscribers: Vec<Subscriber>,
    dead_domains: HashSet<String>,
    /// By dead mailbox, how often its server has refused it.
    refusals: HashMap<String, usize>,
}

impl World {
    fn sign_up(&mut self) {
        let domain = match self.random.usize(..10) {
            0..4 => "gmail.com".into(),
            4..6 => "outlook.com".into(),
            6 => "yahoo.com".into(),
            _ => format!("company{}.example", self.random.usize(..SMALL_DOMAINS)),
        };
        let address = format!("made-up-{}@{domain}", self.subscribers.len());
        self.subscribers.push(Subscriber { address, domain, is_dead: false });
    }

    fn pass_a_day(&mut self) {
        for index in 0..self.subscribers.len() {
            if !self.subscribers[index].is_dead && self.random.f64() < MAILBOX_CHURN / 365.0 {
                self.subscribers[index].is_dead = true;
                self.sign_up();
            }
        }
        let dying = (0..SMALL_DOMAINS).filter(|_| self.random.f64() < DOMAIN_CHURN / 365.0);
        self.dead_domains.extend(dying.map(|number| format!("company{number}.example")));
    }

    fn is_good(&self, subscriber: &Subscriber) -> bool {
        !subscriber.is_dead && !self.dead_domains.contains(&subscriber.domain)
    }

    fn mail(&mut self, day: i64, suppressed: &HashSet<String>) -> Vec<Dsn> {
        let outage = OUTAGES.iter().find(|(on, _)| *on == day).map(|(_, outage)| *outage);
        let mut bounces = Vec::new();
        for Subscriber { address, domain, is_dead } in &self.subscribers {
            let reply = match outage {
                _ if suppressed.contains(address) => continue,
                Some(Outage::Resolver) => NOT_FOUND,
                _ if self.dead_domains.contains(domain) => NOT_FOUND,
                Some(Outage::Firewall) => TIMED_OUT,
                Some(Outage::Provider(down)) if down == domain => HARD,
                _ if *is_dead => HARD,
                _ => continue,
            };
            if *is_dead && reply == HARD {
                *self.refusals.entry(address.clone()).or_default() += 1;
            }
            bounces.push((self.random.i64(0..MAILING_MINUTES), address, reply));
        }
        bounces.sort_by_key(|(minute, ..)| *minute);
        bounces.into_iter().map(|(minute, address, reply)| Dsn::new(address, reply).dated(&time(day, minute))).collect()
    }
}

fn suppressed_at(site: &mut Site, day: i64, minutes: i64) -> HashSet<String> {
    site.at(&time(day, minutes)).suppressed().into_iter().collect()
}

fn simulate(name: &str, every_days: i64) {
    let (mut site, mut world) = (Site::new(), World { random: fastrand::Rng::with_seed(14), ..World::default() });
    (0..SUBSCRIBERS).for_each(|_| world.sign_up());
    site.at(&time(0, 0)).serve("").stop();
    let (mut wrongly_suppressed, mut last_mailing) = (0, 0);
    for day in 0..365 {
        world.pass_a_day();
        if day % every_days == 0 {
            let bounces = world.mail(day, &suppressed_at(&mut site, day, 0));
            if !bounces.is_empty() {
                site.at(&time(day, MAILING_MINUTES)).replay("", mbox(bounces));
            }
            last_mailing = day;
        }
        let is_outage = |day| OUTAGES.iter().any(|(on, _)| *on == day);
        if is_outage(day - 1) && !is_outage(day) || day == 364 {
            let suppressed = suppressed_at(&mut site, day, MAILING_MINUTES);
            let is_wrong = |one: &&Subscriber| world.is_good(one) && suppressed.contains(&one.address);
            wrongly_suppressed += world.subscribers.iter().filter(is_wrong).count();
        }
    }
    let (dead, refusals) = (world.refusals.len(), world.refusals.values().sum::<usize>());
    let suppressed = suppressed_at(&mut site, last_mailing, MAILING_MINUTES);
    let missed = world.refusals.keys().filter(|address| !suppressed.contains(*address)).count();
    println!(
        "{name}: {wrongly_suppressed} good addresses suppressed a day after an outage; {dead} dead mailboxes cost {} \
         extra refusals ({:.1}%), and {missed} of them are not suppressed",
        refusals - dead,
        (refusals - dead) as f64 * 100.0 / dead as f64
    );
    assert_eq!((wrongly_suppressed, missed), (0, 0));
    assert!(dead > 300 && (refusals - dead) * 10 < dead);
}

#[test]
#[ignore = "takes a minute"]
fn a_year_of_daily_mail() {
    simulate("daily", 1);
}

#[test]
#[ignore = "takes a minute"]
fn a_year_of_weekly_mail() {
    simulate("weekly", 7);
}
