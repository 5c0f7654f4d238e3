//! Bounces that return a large attachment, over SMTP: ten times the size should take ten times as long.

use bytesize::{ByteSize, MB};

use crate::Options;
use crate::mail::{self, Class};
use crate::process::median;
use crate::sender::{ONE_SESSION, Prepared};
use crate::site::Site;
use crate::table::{Figure, Rival, Row, Target};

/// Of the smaller bounce's bytes a second, to count as in proportion.
const IN_PROPORTION: f64 = 0.7;

pub fn run(options: &Options) -> anyhow::Result<()> {
    let site = Site::new(options)?;
    let server = site.serve(&[])?;
    let (smtp, mut serial) = (server.address("smtp")?, 0);
    let mut measure = |bytes: u64| {
        server.daemon.forget_peak_memory()?;
        let time = median(options.size(7, 1), || {
            serial += 1;
            let message = [Prepared::from(mail::bounce_of(Class::Hard, serial, bytes as usize))];
            let before = site.last_event()?;
            let sent = ONE_SESSION.send(smtp, &message, || true)?;
            site.confirm(before, sent.accepted).map(|()| sent.time)
        })?;
        let rate = Figure::Rate(bytes as f64 / MB as f64 / time.as_secs_f64(), " MB/s");
        let note = format!("{} each; peak memory {}", Figure::Time(time), server.daemon.peak_memory()?);
        anyhow::Ok((rate, Row::new(format!("SMTP, a bounce of {}", ByteSize(bytes).display().si()), rate).note(note)))
    };
    let large = options.size(20 * MB, 2 * MB);
    let (rate_of_tenth, row) = measure(large / 10)?;
    row.print();
    let (_, row) = measure(large)?;
    row.against(Rival::ours("A tenth of it", rate_of_tenth)).target(Target::Times(IN_PROPORTION)).print();
    Ok(())
}
