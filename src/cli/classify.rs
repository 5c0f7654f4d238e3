//! `bouncebox classify`: says what mail files report, and touches no store.
//!
//! A file that cannot be read is reported, the rest go on, and the exit code is 2.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use anyhow::Context as _;
use rayon::prelude::*;
use serde::Serialize;

use super::exit_code;
use super::output::Output;
use crate::app::read_ahead;
use crate::files::mail::{self, MailFile, Mboxes, Progress, Unreadable};
use crate::model::{FoundIn, Link, Recipient, Report, Verdict, printable};

const BATCH: usize = 512;

/// Say what mail files report, without touching the store
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox classify --explain samples/hard-no-such-user.eml
  bouncebox classify --json ~/Maildir bounces.mbox > reports.jsonl
  bouncebox classify - < bounce.eml")]
pub struct Args {
    /// Messages, mbox files, Maildirs or folders; - is standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Show where each recipient was found, the text that was judged, the rule that won and what links them
    #[arg(long)]
    explain: bool,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    source: &'a str,
    position: Option<u64>,
    #[serde(flatten)]
    report: &'a Report,
    unaddressed: &'a Option<Verdict>,
}

/// One message's output, and its classes or else its kind.
struct Printout {
    text: Vec<u8>,
    outcomes: Vec<&'static str>,
}

pub fn run(args: Args, read: &(dyn Fn(&[u8]) -> Report + Sync), json: bool) -> anyhow::Result<ExitCode> {
    let classify = |file: MailFile| {
        let report = read(&file.raw);
        if let Some(limit) = report.exceeded {
            return Err(format!("{}: {limit}", file.name()));
        }
        let text = if json { json_line(&file, &report) } else { describe(&file, &report, args.explain) };
        Ok(Printout { text: text.map_err(|error| format!("{}: {error}", file.name()))?, outcomes: outcomes(&report) })
    };
    let mut out = BufWriter::with_capacity(64 * 1024, io::stdout().lock());
    let mut progress = Progress::default();
    let written = thread::scope(|scope| {
        let classify = |file: Result<MailFile, Unreadable>| classify(file.map_err(|cause| cause.to_string())?);
        let batches = read_ahead(scope, mail::read(&args.paths, Mboxes::Split, BATCH));
        let mut results = batches.flat_map(|batch| batch.into_par_iter().map(classify).collect::<Vec<_>>());
        results.try_for_each(|result| match result {
            Ok(Printout { text, outcomes }) => {
                progress.count(outcomes);
                out.write_all(&text)
            }
            Err(cause) => out.flush().map(|()| progress.fail(cause)),
        })
    });
    let summary = progress.finish();
    match written.and_then(|()| out.flush()) {
        Ok(()) if summary.messages + summary.failures > 1 => writeln!(io::stderr(), "{summary}")?,
        written => Output::if_read(written).context("cannot write the results")?,
    }
    Ok(exit_code(summary.failures))
}

fn outcomes(report: &Report) -> Vec<&'static str> {
    if report.recipients.is_empty() {
        return vec![report.kind.into()];
    }
    report.recipients.iter().map(|recipient| recipient.verdict.class.into()).collect()
}

fn json_line(file: &MailFile, report: &Report) -> io::Result<Vec<u8>> {
    let line = JsonLine { source: &file.source, position: file.position, report, unaddressed: &report.unaddressed };
    let mut text = Vec::with_capacity(1024);
    serde_json::to_writer(&mut text, &line)?;
    text.push(b'\n');
    Ok(text)
}

fn describe(file: &MailFile, report: &Report, explain: bool) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    writeln!(out, "{}: {}", printable(&file.name()), report.kind)?;
    for recipient in &report.recipients {
        write_verdict(&mut out, recipient.address.as_str(), &recipient.verdict)?;
        if explain {
            explain_recipient(&mut out, recipient)?;
        }
    }
    if let Some(verdict) = &report.unaddressed {
        write_verdict(&mut out, "(the report names nobody)", verdict)?;
        if explain {
            explain_verdict(&mut out, verdict)?;
        }
    }
    if explain {
        write_detail(&mut out, "reported by", report.reporting_server.as_deref())?;
        write_detail(&mut out, "message id", report.original.message_id.as_deref())?;
        write_detail(&mut out, "subject", report.original.subject.as_deref())?;
    }
    Ok(out)
}

fn write_verdict(out: &mut impl Write, who: &str, verdict: &Verdict) -> io::Result<()> {
    writeln!(out, "  {:<9}  {:<17}  {who}", verdict.class, verdict.reason)
}

fn explain_recipient(out: &mut impl Write, recipient: &Recipient) -> io::Result<()> {
    let source = match recipient.found_in {
        FoundIn::ReturnPath => "the return path",
        FoundIn::OriginalRecipient => "the Original-Recipient field",
        FoundIn::FinalRecipient => "the Final-Recipient field",
        FoundIn::Header => "a header that names the recipient",
        FoundIn::Text => "the text of the notice",
        FoundIn::Guess => "the returned message: a guess, so never suppressed",
    };
    write_detail(out, "found in", Some(source))?;
    write_detail(out, "forwarded to", recipient.forwarded_to.as_ref().map(|address| address.as_str()))?;
    explain_verdict(out, &recipient.verdict)
}

fn explain_verdict(out: &mut impl Write, verdict: &Verdict) -> io::Result<()> {
    write_detail(out, "judged text", Some(&verdict.diagnostic))?;
    write_detail(out, "status", verdict.status.as_deref())?;
    write_detail(out, "rule", Some(&verdict.rule))?;
    write_detail(out, "link", verdict.link.map(Link::in_words))?;
    write_detail(out, "remote server", verdict.remote_server.as_deref())
}

fn write_detail(out: &mut impl Write, label: &str, value: Option<&str>) -> io::Result<()> {
    value
        .filter(|value| !value.is_empty())
        .map_or(Ok(()), |value| writeln!(out, "    {label:<13}  {}", printable(value)))
}
