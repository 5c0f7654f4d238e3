//! Generated address lists, in no order. Their addresses are none of those that the generated bounces report on.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use crate::mail;
use crate::site::Site;
use crate::table::Figure;

/// The longest list.
pub const MOST: u64 = 100_000_000;
/// The file that `import` leaves in the site.
pub const SUPPRESSIONS: &str = "suppressions.csv";

/// The addresses of a suppression list of this size.
pub fn suppressed(size: u64) -> impl Iterator<Item = String> {
    (0..size).map(|row| mail::address(MOST + row))
}

/// The addresses of a mailing list, and whether each is on a suppression list of `size`. One in ten is.
pub fn recipients(size: u64) -> impl Iterator<Item = (String, bool)> {
    let mut rng = fastrand::Rng::with_seed(size);
    (0..).map(move |row| match rng.u8(..10) {
        0 => (mail::address(MOST + rng.u64(..size)), true),
        _ => (mail::address(2 * MOST + row), false),
    })
}

pub fn write(path: &Path, heading: &str, mut rows: impl Iterator<Item = String>) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "{heading}")?;
    rows.try_for_each(|row| writeln!(file, "{row}"))?;
    file.into_inner()?.sync_all()
}

/// Fills an empty store with a suppression list. Returns the time and peak memory of `import`.
pub fn import(site: &Site, size: u64) -> anyhow::Result<(Duration, Figure)> {
    write(&site.path(SUPPRESSIONS), "email,reason", suppressed(size).map(|address| address + ",bounce"))?;
    let cost = site.weigh(&format!("import {SUPPRESSIONS}"))?;
    site.confirm_suppressed(size)?;
    Ok(cost)
}
