//! `import`: reads a list in large parts, sorts each as the store does, and commits it in small batches.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Context as _, bail};
use serde::Serialize;

use super::{FileArgs, counts, each_part, rows_in_words};
use crate::admin::{Import, Listed, Mode, RowCounts};
use crate::app::{Settings, load_reader};
use crate::cli::options::{OperatorArgs, ScopeArg};
use crate::cli::output::{self, Output};
use crate::cli::{Context, exit_code};
use crate::files::lists::{self, DateOrder, Meaning, SuppressionList};
use crate::model::{Operator, Scope};
use crate::server::control::{Access, Client};
use crate::store;

/// The more that is sorted together, the fewer of the store's pages each commit touches.
const PART_BYTES: usize = 32 << 20;
/// Reports and lookups wait while a batch is committed.
const BATCH_ROWS: usize = 2000;

/// Suppress the addresses of a list: a plain one, another provider's, or an export
///
/// Reads the exports of SendGrid, Mailgun, Postmark, Mailchimp, Amazon SES and listmonk, and keeps their reasons and
/// dates. Rows that do not say "do not mail" are left out. It is safe to repeat, and does not undo a release.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox import bounces.csv --dry-run
  bouncebox import bounces.csv --note 'from SendGrid'
  bouncebox import opt-outs.txt --reason unsubscribed")]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,

    #[command(flatten)]
    scope: ScopeArg,

    /// The reason for rows that give none [default: imported]
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    /// How to read a date such as 01/02/2026
    #[arg(long, value_name = "ORDER")]
    dates: Option<DateOrder>,

    /// Count what would be imported, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    operator: OperatorArgs,
}

#[derive(Default)]
struct Part {
    rows: Vec<Listed>,
    spared: BTreeMap<&'static str, u64>,
    bad: u64,
}

#[derive(Default, Serialize)]
struct Summary {
    dry_run: bool,
    rows: u64,
    #[serde(flatten)]
    tally: RowCounts,
    /// The rows that do not say "do not mail", by what they say instead.
    skipped: BTreeMap<&'static str, u64>,
    bad: u64,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<ExitCode> {
    let Args { file, scope: ScopeArg { scope }, reason, dates, dry_run, operator } = args;
    let (reader, name) = (load_reader(&context.settings.config)?, file.name());
    let mut list = SuppressionList::new(file.open()?, reader, dates, reason.is_some()).with_context(|| file.name())?;
    let mut importer = Importer {
        client: context.client(if dry_run { Access::Existing } else { Access::Create }),
        settings: &context.settings,
        reason: reason.unwrap_or_else(|| "imported".into()),
        scope,
        operator: operator.into(),
        summary: Summary { dry_run, ..Summary::default() },
        unlogged: 0,
    };
    let imported = each_part(&name, |part| read_part(&mut list, &name, part), |part| importer.take(part));
    let logged = importer.log_the_rest();
    let summary = importer.summary;
    if imported.is_ok() || summary.tally.imported > 0 {
        Output::if_read(context.output.result(&summary, summary.in_words()))?;
    }
    imported.and(logged)?;
    let has_members = [lists::SUBSCRIBED, lists::UNMARKED].iter().any(|status| summary.skipped.contains_key(status));
    if has_members && summary.skipped.values().sum::<u64>() == summary.rows {
        bail!(
            "{}: this looks like a mailing list: its members are subscribed, and no row says \"do not mail\". \
             `bouncebox scrub` cleans a mailing list",
            file.name()
        );
    }
    Ok(exit_code(summary.bad))
}

fn read_part(list: &mut SuppressionList, name: &str, part: &mut Part) -> lists::Result<bool> {
    let mut bytes = 0;
    let more = loop {
        match list.next() {
            Some(Ok(Meaning::Suppress(row))) => {
                bytes += row.size();
                part.rows.push(row);
            }
            Some(Ok(Meaning::Spare(status))) => *part.spared.entry(status).or_default() += 1,
            Some(Ok(Meaning::Bad(row))) => {
                output::warn(format_args!("{name}: {row}"));
                part.bad += 1;
            }
            Some(Err(error)) => break Err(error),
            None => break Ok(false),
        }
        if bytes >= PART_BYTES {
            break Ok(true);
        }
    };
    part.rows.sort_by_cached_key(|row| store::order_of(&row.address));
    more
}

struct Importer<'a> {
    client: Client,
    settings: &'a Settings,
    reason: String,
    scope: Option<Scope>,
    operator: Operator,
    summary: Summary,
    /// Imported, and in no event yet.
    unlogged: u64,
}

impl Importer<'_> {
    fn take(&mut self, Part { rows, spared, bad }: Part) -> anyhow::Result<()> {
        self.summary.rows += rows.len() as u64 + spared.values().sum::<u64>() + bad;
        self.summary.bad += bad;
        for (status, count) in spared {
            *self.summary.skipped.entry(status).or_default() += count;
        }
        let mut rows = rows.into_iter();
        while rows.len() > 0 {
            // The first change is logged with its commit, so that even an import that is killed leaves its mark.
            let mode = match self.summary {
                Summary { dry_run: true, .. } => Mode::DryRun,
                Summary { tally: RowCounts { imported: 0, .. }, .. } => Mode::Logged { earlier: 0 },
                _ => Mode::Quiet,
            };
            let tally = self.send(rows.by_ref().take(BATCH_ROWS).collect(), mode)?;
            self.unlogged += if mode == Mode::Quiet { tally.imported } else { 0 };
            self.summary.tally += tally;
        }
        Ok(())
    }

    /// A list without rows still creates the store, so that the next command finds one.
    fn log_the_rest(&mut self) -> anyhow::Result<()> {
        if !self.summary.dry_run && (self.unlogged > 0 || self.summary.rows == 0) {
            self.send(Vec::new(), Mode::Logged { earlier: self.unlogged })?;
        }
        Ok(())
    }

    fn send(&mut self, rows: Vec<Listed>, mode: Mode) -> anyhow::Result<RowCounts> {
        let (reason, scope, operator) = (self.reason.clone(), self.scope.clone(), self.operator.clone());
        let import = Import { rows, reason, scope, operator, mode };
        let settings = self.settings;
        if mode == Mode::DryRun && !settings.folder.was_used() && !settings.location.has_store()? {
            return Ok(import.dry_run(Vec::new(), &settings.config, settings.clock.now()));
        }
        self.client.call(import)
    }
}

impl Summary {
    fn in_words(&self) -> String {
        let RowCounts { imported, already_suppressed, released, allowed, expired, retries_cancelled } = self.tally;
        let (verb, rows) = (if self.dry_run { "Would import" } else { "Imported" }, rows_in_words(self.rows));
        let by_store = [
            ("already suppressed", already_suppressed),
            ("released since", released),
            ("on the allow list", allowed),
            ("expired", expired),
        ];
        let by_list = self.skipped.iter().map(|(&status, &count)| (status, count));
        let left_out = counts(by_store.into_iter().chain(by_list).chain([("bad", self.bad)]));
        let mut words = format!("{verb} {} of {rows}.", indicatif::HumanCount(imported));
        if !left_out.is_empty() {
            words += &format!(" Left out: {left_out}.");
        }
        if retries_cancelled > 0 {
            words += &format!(" Retries cancelled: {retries_cancelled}.");
        }
        words + if self.dry_run { " Nothing was changed." } else { "" }
    }
}
