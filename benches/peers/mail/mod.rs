//! Generated bounces of about 5 KB. The serial number seeds everything but the dates, which are today's.
//!
//! No two share an address or a Message-ID. Their own `Received` headers name only loopback, so the default trust
//! settings apply them.

mod layouts;
mod original;
mod replies;
mod words;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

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
    let domain = domain(DOMAINS.powf(rng.f64()) as u64);
    format!("{}{}{}{serial}@{domain}", word(rng), pick(rng, &[".", "_", ""]), word(rng))
}

/// Rank 1 has the most addresses.
pub fn domain(rank: u64) -> String {
    let rng = &mut Rng::with_seed(rank);
    format!("{}{rank}.example.{}", word(rng), pick(rng, &["com", "net", "org"]))
}

pub fn domain_of(address: &str) -> &str {
    address.rsplit('@').next().unwrap_or_default()
}

pub fn bounce(serial: u64) -> Bounce {
    let class = match Rng::with_seed(serial.reverse_bits()).u8(..100) {
        ..55 => Class::Hard,
        55..77 => Class::Soft,
        77..92 => Class::Block,
        92..98 => Class::Delayed,
        98.. => Class::Complaint,
    };
    bounce_of(class, serial, 0)
}

/// Writes bounces from serial 0 on, until `is_enough` says so of their count and their bytes.
pub fn write_mbox(path: &Path, is_enough: impl Fn(u64, u64) -> bool) -> io::Result<Vec<Expected>> {
    let (mut file, mut bytes, mut written) = (BufWriter::new(File::create(path)?), 0, Vec::new());
    let separator = format!("From MAILER-DAEMON {}", Utc::now().format("%a %b %e %T %Y"));
    while !is_enough(written.len() as u64, bytes) {
        let Bounce { expected, text } = bounce(written.len() as u64);
        writeln!(file, "{separator}\n{text}")?;
        bytes += text.len() as u64;
        written.push(expected);
    }
    file.into_inner()?.sync_all()?;
    Ok(written)
}

/// The returned message has an attachment that takes `attachment` bytes of the bounce, unless that is 0.
pub fn bounce_of(class: Class, serial: u64, attachment: usize) -> Bounce {
    let (rng, address) = (&mut Rng::with_seed(serial), address(serial));
    let facts = Facts {
        remote_host: format!("mx{}.{}", rng.u8(1..5), domain_of(&address)),
        remote_ip: format!("{}.{}", pick(rng, &["192.0.2", "198.51.100", "203.0.113"]), rng.u8(1..255)),
        queue_id: format!("{:04X}{serial:08X}", rng.u16(..)),
        date: (Utc::now() - TimeDelta::seconds(rng.i64(1..300))).to_rfc2822(),
        address,
    };
    let original = original::write(rng, &facts, attachment);
    let text = layouts::write(rng, &facts, class, &original);
    Bounce { expected: Expected { address: facts.address, class }, text }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
