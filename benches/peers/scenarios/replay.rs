//! `replay` of an mbox: as fast as SMTP, and in about the memory that a tenth of the file takes.

use bytesize::{ByteSize, GB, MB};

use super::smtp::Trial;
use crate::site::Site;
use crate::table::{Figure, Rival, Row, Target};
use crate::{Options, mail};

/// Memory counts as flat if ten times the mail takes at most twice as much. The store's cache fills meanwhile.
const FLAT: f64 = 0.5;

pub fn run(options: &Options) -> anyhow::Result<()> {
    let bytes = options.size(GB, 2 * MB);
    let smtp = Trial::burst(options).on_bouncebox(&Site::new(options)?)?;
    let ((_, memory_of_tenth), (rate, memory)) = (replay(options, bytes / 10)?, replay(options, bytes)?);
    let path = format!("`replay`, an mbox of {}", ByteSize(bytes).display().si());
    Row::new(&path, rate).against(Rival::ours("Our SMTP", smtp.rate)).target(Target::Times(1.0)).print();
    let row = Row::new(format!("{path}: peak memory"), memory);
    row.against(Rival::ours("A tenth of it", memory_of_tenth)).target(Target::Times(FLAT)).print();
    Ok(())
}

/// The rate and the peak memory.
fn replay(options: &Options, bytes: u64) -> anyhow::Result<(Figure, Figure)> {
    let site = Site::new(options)?;
    let bounces = mail::write_mbox(&site.path("bounces.mbox"), |_, written| written >= bytes)?;
    let (time, peak_memory) = site.weigh("replay bounces.mbox")?;
    let _server = site.serve(&[])?;
    site.confirm(0, &bounces)?;
    Ok((Figure::per_second(bounces.len(), time), peak_memory))
}
