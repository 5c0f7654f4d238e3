//! `import` and `scrub`, against the sqlite3 shell doing the same with an indexed table. Both have default settings.

use std::process::Command;
use std::time::Duration;

use anyhow::ensure;

use crate::Options;
use crate::lists::{self, SUPPRESSIONS};
use crate::peer::SQLITE;
use crate::process::{self, lines_of, output_of};
use crate::site::Site;
use crate::table::{Figure, Rival, Row, Target, grouped};

const HEADING: &str = "id,email,plan,joined";

pub fn run(options: &Options) -> anyhow::Result<()> {
    let (site, size) = (Site::new(options)?, options.size(1_000_000, 5000));
    let print = |command: &str, (time, peak_memory): (Duration, Figure), sqlite: Rival| {
        let row = Row::new(format!("`{command}`, {} rows", grouped(size)), Figure::Time(time));
        row.against(sqlite).target(Target::Times(1.0)).note(format!("peak memory {peak_memory}")).print();
    };
    let time_sqlite = |script: &[&str]| {
        process::time(&mut sqlite(&site, script), &site.path("output"), 1).map(|cost| Figure::Time(cost.time))
    };

    let ours = lists::import(&site, size)?;
    let theirs = SQLITE.measure(|| {
        let time = time_sqlite(&[
            "CREATE TABLE suppressed (address TEXT PRIMARY KEY COLLATE NOCASE, reason TEXT) WITHOUT ROWID",
            &format!(".import --csv --skip 1 {SUPPRESSIONS} suppressed"),
        ])?;
        let count = output_of(&mut sqlite(&site, &["SELECT count(*) FROM suppressed"]))?;
        ensure!(count.lines().last() == Some(&size.to_string()), "sqlite3 imported {count:?} of {size} rows");
        Ok(time)
    })?;
    print("import", ours, theirs);

    lists::write(&site.path("mailing.csv"), HEADING, mailing(size).map(|(row, _)| row))?;
    let confirm = |who: &str| {
        let kept = mailing(size).filter_map(|(row, is_suppressed)| (!is_suppressed).then_some(row));
        let is_right = lines_of(&site.path("output"))?.eq([HEADING.to_owned()].into_iter().chain(kept));
        ensure!(is_right, "{who} did not print the list without its suppressed rows");
        Ok(())
    };
    let ours = site.weigh("scrub mailing.csv")?;
    confirm("`scrub`")?;
    let theirs = SQLITE.measure(|| {
        let time = time_sqlite(&[
            ".import --csv --schema temp mailing.csv mailing",
            "SELECT * FROM mailing WHERE NOT EXISTS (SELECT 1 FROM suppressed WHERE address = email)",
        ])?;
        confirm("sqlite3").map(|()| time)
    })?;
    print("scrub", ours, theirs);
    Ok(())
}

/// Each row, and whether it is suppressed.
fn mailing(size: u64) -> impl Iterator<Item = (String, bool)> {
    (0..size).zip(lists::recipients(size)).map(|(id, (address, is_suppressed))| {
        let plan = ["free", "monthly", "annual"][id as usize % 3];
        (format!("{id},{address},{plan},2024-{:02}-{:02}", 1 + id % 12, 1 + id % 28), is_suppressed)
    })
}

fn sqlite(site: &Site, script: &[&str]) -> Command {
    let mut command = Command::new("sqlite3");
    command.current_dir(site.path("")).args(["-bail", "-csv", "-header", "lists.db"]).args(script);
    command
}
