//! `replay`: applies mail files. One that cannot be read is reported, the rest go on, and the exit code is 2.
//!
//! Any other failure exits 75, so that a mail server which pipes a report here keeps it and tries again.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;

use super::output::{Output, warn};
use super::{Context, TRY_AGAIN, exit_code};
use crate::admin::{Incidents, Overview, Replay};
use crate::files::mail::{self, MailFile, Mboxes, Progress};
use crate::ingest::{Origin, Receipt, Refusal};
use crate::jobs::retention;
use crate::model::{Envelope, Incident};
use crate::server::control::{Access, Client};

const BATCH_MESSAGES: usize = 2048;

/// Apply mail files to the store, each at its own date; you vouch for them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox replay ~/Maildir/.Bounces archive.mbox
  bouncebox replay --as-new samples
  bounces: \"|/usr/local/bin/bouncebox replay --verify -\"    (in /etc/aliases)")]
pub struct Args {
    /// Messages, mbox files, Maildirs or folders; - is standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Treat the mail as arriving now, so that it schedules retries and raises alerts
    #[arg(long)]
    as_new: bool,

    /// Do not vouch for it: treat it as arriving now from this host, and hold what lacks evidence; - is one message
    #[arg(long)]
    verify: bool,
}

#[derive(Serialize)]
struct Replayed {
    source: String,
    position: Option<u64>,
    #[serde(flatten)]
    receipt: Receipt,
}

pub fn run(Args { paths, as_new, verify }: Args, context: &mut Context) -> anyhow::Result<ExitCode> {
    let origin = match (verify, as_new) {
        (true, _) => Origin::Network(Envelope { peer: Ipv4Addr::LOCALHOST.into(), recipients: Vec::new() }),
        (false, true) => Origin::OperatorAsNew,
        (false, false) => Origin::OperatorArchive,
    };
    let (mut client, mut progress) = (context.client(Access::Create), Progress::default());
    let (mut is_deferred, mut last_event_before) = (false, None);
    // A delivery pipe brings one message. Split, a forger's body could shed the `Received` headers that expose it.
    let is_delivery = verify && paths.iter().any(|path| path.as_os_str() == "-");
    for batch in mail::read(&paths, if is_delivery { Mboxes::KeepWhole } else { Mboxes::Split }, BATCH_MESSAGES) {
        let batch: Vec<_> =
            batch.into_iter().filter_map(|file| file.map_err(|cause| progress.fail(cause)).ok()).collect();
        if batch.is_empty() {
            continue;
        }
        if last_event_before.is_none() {
            last_event_before = Some(client.call(Overview)?.last_event);
        }
        is_deferred |= apply(batch, &origin, &mut client, &mut progress, &context.output)?;
    }
    let summary = progress.finish();
    if summary.messages > 0 {
        client.without_service(|app| retention::sweep(app, &|| true))?;
    }
    context.output.remark(&summary);
    last_event_before.map(|id| name_incidents(&mut client, id)).transpose()?;
    Ok(if is_deferred { TRY_AGAIN.into() } else { exit_code(summary.failures) })
}

/// Also with --json, since the suppressions of an old incident have lapsed, and nothing else says so.
fn name_incidents(client: &mut Client, active_after: u64) -> anyhow::Result<()> {
    client.each_page(Incidents { active_after, ..Incidents::default() }, |incidents| {
        for incident @ Incident { id, since, count, .. } in &incidents {
            warn(format_args!(
                "incident {id}, since {since} (reports: {count}): {}. {}",
                incident.in_words(),
                incident.advice()
            ));
        }
        Ok(true)
    })
}

/// Says whether a message was refused that may be taken later.
fn apply(
    mut batch: Vec<MailFile>,
    origin: &Origin,
    client: &mut Client,
    progress: &mut Progress,
    output: &Output,
) -> anyhow::Result<bool> {
    let messages = batch.iter_mut().map(|file| std::mem::take(&mut file.raw).into()).collect();
    let (mut replayed, mut is_deferred) = (Vec::new(), false);
    for (answer, file) in client.call(Replay { messages, origin: origin.clone() })?.into_iter().zip(batch) {
        match answer {
            Ok(receipt) => {
                progress.count(receipt.outcomes());
                replayed.push(Replayed { source: file.source, position: file.position, receipt });
            }
            Err(cause) => {
                is_deferred |= !matches!(cause, Refusal::PastLimit(_));
                progress.fail(format_args!("{}: {cause}", file.name()));
            }
        }
    }
    if output.is_json() {
        Output::if_read(output.objects(&replayed))?;
    }
    Ok(is_deferred)
}
