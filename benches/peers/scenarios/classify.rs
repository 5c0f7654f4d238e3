//! Whole processes against Sisimai: a folder of mail turned into JSON, and the start of a command.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, ensure};
use serde::Deserialize;

use crate::Options;
use crate::mail::{self, Bounce, Class, Expected};
use crate::peer::SISIMAI;
use crate::process::{Cost, lines_of, time};
use crate::site::{Line, Site};
use crate::table::{Figure, Row, Target, grouped};

const COPIES: usize = 5;
/// Of the cores, to count as using every one.
const BUSY_SHARE: f64 = 0.8;

pub fn folder(options: &Options) -> anyhow::Result<()> {
    let site = Site::new(options)?;
    let (what, files, expected) = match &options.mail {
        Some(folder) => ("real", copy_mail(&site, folder)?, Vec::new()),
        None => {
            let expected = write_mail(&site, (0..options.size(10_000, 300)).map(mail::bounce))?;
            ("generated", expected.len(), expected)
        }
    };
    let ours = time(&mut site.command("classify --json mail"), &site.path("output"), options.size(5, 1))?;
    let reports = reports_in(&site, &expected)?;
    ensure!(reports.len() >= files, "{} reports came of {files} files", reports.len());
    let recipients: usize = reports.iter().map(|report| report.recipients.len()).sum();
    ensure!(recipients > 0, "none of the mail is a bounce");

    let rate = |cost: &Cost| Figure::Rate(reports.len() as f64 / cost.cpu.as_secs_f64(), " a CPU-second");
    let sisimai = SISIMAI.measure(|| Ok(rate(&sisimai(&site, recipients, 1)?)))?;
    let path = format!("`classify`, {} {what} messages", grouped(reports.len() as u64));
    let note = format!("{} by the clock", Figure::per_second(reports.len(), ours.time));
    Row::new(&path, rate(&ours)).against(sisimai).target(Target::Times(20.0)).note(note).print();

    let cores = |count| Figure::Rate(count, " cores");
    let most = std::thread::available_parallelism()?.get() as f64;
    let busy = cores(ours.cpu.div_duration_f64(ours.time));
    Row::new(format!("{path}: cores used"), busy).target(Target::Reach(cores(most * BUSY_SHARE))).print();
    Ok(())
}

pub fn start_up(options: &Options) -> anyhow::Result<()> {
    let (site, runs) = (Site::new(options)?, options.size(21, 3));
    let expected = write_mail(&site, [mail::bounce_of(Class::Hard, 0, 0)].into_iter())?;
    let sisimai = SISIMAI.measure(|| Ok(Figure::Time(sisimai(&site, 1, runs)?.time)))?;
    let time = |line: &str| time(&mut site.command(line), &site.path("output"), runs);
    let print = |path, cost: Cost| {
        Row::new(path, Figure::Time(cost.time)).against(sisimai.clone()).target(Target::Times(5.0)).print();
    };

    let cost = time("classify --json mail/000000.eml")?;
    reports_in(&site, &expected)?;
    print("`classify`, one file", cost);

    site.lines("replay mail")?;
    let check = || {
        let cost = time(&format!("check --json {}", expected[0].address))?;
        let Line { status, .. } = serde_json::from_slice(&fs::read(site.path("output"))?)?;
        ensure!(status.as_deref() == Some("suppressed"), "`check` answered {status:?}");
        Ok(cost)
    };
    print("`check`, without `serve`", check()?);
    let _server = site.serve(&[])?;
    print("`check`, through `serve`", check()?);
    Ok(())
}

fn write_mail(site: &Site, bounces: impl Iterator<Item = Bounce>) -> anyhow::Result<Vec<Expected>> {
    fs::create_dir(site.path("mail"))?;
    let write = |(index, Bounce { expected, text })| {
        fs::write(site.path(&format!("mail/{index:06}.eml")), text)?;
        Ok(expected)
    };
    bounces.enumerate().map(write).collect()
}

/// Returns the number of files.
fn copy_mail(site: &Site, folder: &Path) -> anyhow::Result<usize> {
    let mut files = walkdir::WalkDir::new(folder).follow_links(true).into_iter().collect::<Result<Vec<_>, _>>()?;
    files.retain(|entry| entry.file_type().is_file());
    ensure!(!files.is_empty(), "{} has no files", folder.display());
    fs::create_dir(site.path("mail"))?;
    for (index, file) in files.iter().cycle().take(files.len() * COPIES).enumerate() {
        fs::copy(file.path(), site.path(&format!("mail/{index:06}.eml")))?;
    }
    Ok(files.len() * COPIES)
}

#[derive(Deserialize)]
struct Report {
    recipients: Vec<Line>,
}

/// What `classify` printed, which must agree with what is `expected`.
fn reports_in(site: &Site, expected: &[Expected]) -> anyhow::Result<Vec<Report>> {
    let reports = lines_of(&site.path("output"))?.map(|line| serde_json::from_str(&line));
    let reports: Vec<Report> = reports.collect::<Result<_, _>>()?;
    for (index, Expected { address, class }) in expected.iter().enumerate() {
        let found = reports.get(index).and_then(|report| report.recipients.first());
        let found = found.with_context(|| format!("the {class} report on {address} was not found"))?;
        let is_right = found.address.as_ref() == Some(address) && found.class == Some(class.to_string());
        ensure!(is_right, "the {class} report on {address} was read as {:?} on {:?}", found.class, found.address);
    }
    Ok(reports)
}

/// The same job. Its opinions may differ, but it must find at least half of our `recipients`.
fn sisimai(site: &Site, recipients: usize, runs: u64) -> anyhow::Result<Cost> {
    let mut perl = Command::new("perl");
    perl.current_dir(site.path("mail"));
    perl.args(["-MSisimai", "-le", "print Sisimai->dump($_, delivered => 1) for glob '*'"]);
    let cost = time(&mut perl, &site.path("output"), runs)?;
    let found: usize = lines_of(&site.path("output"))?.map(|line| line.matches(r#""recipient":"#).count()).sum();
    ensure!(found * 2 >= recipients, "Sisimai found only {found} of {recipients} recipients");
    Ok(cost)
}
