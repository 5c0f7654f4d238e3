//! `replay`: applies mail files. One that cannot be read is reported, the rest go on, and the exit code is 2.
//!
//! Any other failure exits 75, so that a mail server which pipes a report here keeps it and tries again.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;

use super::output::Output;
use super::{Context, TRY_AGAIN};
use crate::admin::replay::{Refused, Replay};
use crate::arrival::Envelope;
use crate::control::{Access, Client};
use crate::ingest::{Origin, Receipt};
use crate::mail_files::{self, MailFile, Mboxes, Progress};
use crate::retention;

const BATCH_MESSAGES: usize = 2048;
const BATCH_BYTES: usize = 8 << 20;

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
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let mut is_deferred = false;
    // A delivery pipe brings one message. Split, a forger's body could shed the `Received` headers that expose it.
    let is_delivery = verify && paths.iter().any(|path| path.as_os_str() == "-");
    let mut files = mail_files::read(&paths, if is_delivery { Mboxes::KeepWhole } else { Mboxes::Split }).peekable();
    while let Some(file) = files.next() {
        match file {
            Ok(file) => {
                bytes += file.raw.len();
                batch.push(file);
            }
            Err(unreadable) => progress.fail(unreadable),
        }
        if batch.len() == BATCH_MESSAGES || bytes >= BATCH_BYTES || files.peek().is_none() && !batch.is_empty() {
            is_deferred |= apply(std::mem::take(&mut batch), &origin, &mut client, &mut progress, &context.output)?;
            bytes = 0;
        }
    }
    let summary = progress.finish();
    if summary.messages > 0 {
        client.without_service(|service| retention::sweep(service, &|| true))?;
    }
    context.output.remark(&summary);
    Ok(if is_deferred { TRY_AGAIN.into() } else { summary.exit_code() })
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
            Err(Refused { cause, is_temporary }) => {
                is_deferred |= is_temporary;
                progress.fail(format_args!("{}: {cause}", file.name()));
            }
        }
    }
    if output.is_json() {
        Output::if_read(output.objects(&replayed))?;
    }
    Ok(is_deferred)
}
