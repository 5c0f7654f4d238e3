//! Generated bounces of about 5 KB. The serial number seeds everything but the dates, which are today's.
//!
//! No two share an address or a Message-ID. Their own `Received` headers name only loopback, so the default trust
//! settings apply them.

mod layouts;
mod original;
mod replies;
mod words;

use chrono::{TimeDelta, Utc};
use fastrand::Rng;

use self::words::word;

pub const RETURN_PATH: &str = "bounces@bounces.example.com";
const DOMAINS: f64 = 20_000.0;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Class {
    Hard,
    Soft,
    Block,
    Delayed,
    Complaint,
}

impl Class {
    pub fn suppresses(self) -> bool {
        matches!(self, Self::Hard | Self::Complaint)
    }
}

/// What a bounce reports.
pub struct Expected {
    pub address: String,
    pub class: Class,
}

pub struct Bounce {
    pub expected: Expected,
    /// With LF line ends, as in a file.
    pub text: String,
}

/// What the layouts fill in.
struct Facts {
    address: String,
    remote_host: String,
    remote_ip: String,
    queue_id: String,
    date: String,
}

/// Distinct for each serial. A few domains have most of the addresses, as on a real list.
pub fn address(serial: u64) -> String {
    let rng = &mut Rng::with_seed(!serial);
    let rank = DOMAINS.powf(rng.f64()) as u64;
    let of_domain = &mut Rng::with_seed(rank);
    let domain = format!("{}{rank}.example.{}", word(of_domain), pick(of_domain, &["com", "net", "org"]));
    format!("{}{}{}{serial}@{domain}", word(rng), pick(rng, &[".", "_", ""]), word(rng))
}

pub fn domain_of(address: &str) -> &str {
    address.rsplit('@').next().unwrap_or_default()
}

pub fn bounce(serial: u64) -> Bounce {
    bounce_with_attachment(serial, 0)
}

/// The returned message has an attachment that takes `bytes` of the bounce.
pub fn bounce_with_attachment(serial: u64, bytes: usize) -> Bounce {
    let (rng, address) = (&mut Rng::with_seed(serial), address(serial));
    let facts = Facts {
        remote_host: format!("mx{}.{}", rng.u8(1..5), domain_of(&address)),
        remote_ip: format!("{}.{}", pick(rng, &["192.0.2", "198.51.100", "203.0.113"]), rng.u8(1..255)),
        queue_id: format!("{:04X}{serial:08X}", rng.u16(..)),
        date: (Utc::now() - TimeDelta::seconds(rng.i64(1..300))).to_rfc2822(),
        address,
    };
    let class = match rng.u8(..100) {
        ..55 => Class::Hard,
        55..77 => Class::Soft,
        77..92 => Class::Block,
        92..98 => Class::Delayed,
        98.. => Class::Complaint,
    };
    let original = original::write(rng, &facts, bytes);
    let text = layouts::write(rng, &facts, class, &original);
    Bounce { expected: Expected { address: facts.address, class }, text }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
