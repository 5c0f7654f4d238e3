//! `check`, `list`, `suppress`, `release` and `forget`.

use std::process::ExitCode;

use super::Context;
use super::options::{FilterArgs, OperatorArgs};
use super::output::{Output, Tabular, cell, shortened};
use crate::admin::{
    Changed, Check, Forget, Forgotten, List, Paging, Release, ReleaseMatching, ReleaseOptions, Standing, Status,
    Suppress, SuppressIncident,
};
use crate::model::{Address, Operator, Source};
use crate::server::control::Access;

/// May I mail this address? Exits 1 if any is suppressed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bouncebox check ann@example.org && send-invoice ann@example.org")]
pub struct CheckArgs {
    #[arg(required = true, value_name = "ADDRESS")]
    addresses: Vec<Address>,
}

pub fn check(CheckArgs { addresses }: CheckArgs, context: &mut Context) -> anyhow::Result<ExitCode> {
    let standings = context.client(Access::Existing).call(Check(addresses))?;
    Output::if_read(context.output.rows(&standings))?;
    Ok(ExitCode::from(u8::from(standings.iter().any(|standing| standing.status == Status::Suppressed))))
}

/// List the suppressed addresses
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox list --domain example.org
  bouncebox list --source complaint --since 7d --json")]
pub struct ListArgs {
    #[command(flatten)]
    filter: FilterArgs,

    /// Stop after this many
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
}

pub fn list(ListArgs { filter, limit }: ListArgs, context: &mut Context) -> anyhow::Result<()> {
    let list = List { filter: filter.at(context.settings.clock.now()), paging: Paging::default() };
    let mut left = limit.unwrap_or(usize::MAX);
    context.client(Access::Existing).each_page(list, |mut page| {
        page.truncate(left);
        left -= page.len();
        context.output.rows(&page)?;
        Ok(left > 0)
    })?;
    context.output.remark_if_empty("No suppressed addresses found.");
    Ok(())
}

/// Suppress addresses by hand, or make an incident's suppressions final
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox suppress ann@example.org --note 'asked by phone'
  bouncebox suppress --incident 4711")]
pub struct SuppressArgs {
    #[arg(value_name = "ADDRESS", required_unless_present = "incident")]
    addresses: Vec<Address>,

    /// What `check` gives as the reason [default: manual]
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    /// The addresses of this incident are really dead
    #[arg(long, value_name = "ID", conflicts_with_all = ["addresses", "reason"])]
    incident: Option<u64>,

    #[command(flatten)]
    operator: OperatorArgs,
}

pub fn suppress(args: SuppressArgs, context: &mut Context) -> anyhow::Result<()> {
    let SuppressArgs { addresses, reason, incident, operator } = args;
    let operator = Operator::from(operator);
    let Some(id) = incident else {
        let changed = context.client(Access::Create).call(Suppress { addresses, reason, operator })?;
        return Ok(context.output.rows(&changed)?);
    };
    context.print_pages(SuppressIncident { id, operator, paging: Paging::default() })?;
    let count = context.output.rows_printed();
    context
        .output
        .remark(format!("Made {count} final. Any that were released or have had mail since stay as they are."));
    Ok(())
}

/// Lift suppressions, by address, by incident or in bulk
///
/// A filter undoes bounces only. Complaints, manual and imported entries stay unless --source names them.
/// A report that is older than the release does not suppress the address again.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox release ann@example.org --note 'mailbox restored'
  bouncebox release --incident 4711 --resend
  bouncebox release --domain example.org --since 2026-01-15T08:00:00Z --until 2026-01-15T09:00:00Z --dry-run")]
pub struct ReleaseArgs {
    #[arg(value_name = "ADDRESS", required_unless_present = "filter", conflicts_with = "filter")]
    addresses: Vec<Address>,

    #[command(flatten)]
    filter: FilterArgs,

    /// Also revive their dead letters, unless they are older than retry.max_age
    #[arg(long)]
    resend: bool,

    /// Also release people who complained
    #[arg(long, alias = "complaint")]
    complaints: bool,

    /// Show what would be released, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    operator: OperatorArgs,
}

pub fn release(args: ReleaseArgs, context: &mut Context) -> anyhow::Result<()> {
    let ReleaseArgs { addresses, filter, resend, complaints, dry_run, operator } = args;
    let (mut client, output) = (context.client(Access::Existing), &mut context.output);
    let options = ReleaseOptions { complaints, resend, operator: operator.into() };
    let (mut released, mut revived) = (0, 0);
    if addresses.is_empty() {
        let filter = filter.at(context.settings.clock.now());
        client.each_page(ReleaseMatching { filter, dry_run, options, paging: Paging::default() }, |page| {
            released += page.iter().filter(|one| one.changed).count();
            revived += page.iter().filter_map(|one| one.revived).sum::<u64>();
            let standings = || page.iter().map(|one| one.standing.clone()).collect::<Vec<_>>();
            Output::if_read(if dry_run { output.rows(&standings()) } else { output.rows(&page) })?;
            Ok(true)
        })?;
    } else if dry_run {
        let mut standings = client.call(Check(addresses))?;
        standings.retain(|standing| standing.status == Status::Suppressed);
        standings.retain(|standing| complaints || standing.details.source != Some(Source::Complaint));
        output.rows(&standings)?;
        output.remark(format!("Would release {}; nothing was changed.", standings.len()));
        return Ok(());
    } else {
        return Ok(output.rows(&client.call(Release { addresses, options })?)?);
    }
    output.remark(match (dry_run, resend) {
        (true, true) => format!("Would release {released} and revive {revived}; nothing was changed."),
        (true, false) => format!("Would release {released}; nothing was changed."),
        (false, true) => format!("Released {released}, and revived {revived} of their dead letters."),
        (false, false) => format!("Released {released}."),
    });
    Ok(())
}

/// Erase addresses with their history and raw reports; this also lifts their suppression
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bouncebox forget ann@example.org --note 'erasure request 4711'")]
pub struct ForgetArgs {
    #[arg(required = true, value_name = "ADDRESS")]
    addresses: Vec<Address>,

    #[command(flatten)]
    operator: OperatorArgs,
}

pub fn forget(ForgetArgs { addresses, operator }: ForgetArgs, context: &mut Context) -> anyhow::Result<()> {
    let (mut client, operator) = (context.client(Access::Existing), Operator::from(operator));
    let forgotten = addresses.into_iter().map(|address| client.call(Forget { address, operator: operator.clone() }));
    Ok(context.output.rows(&forgotten.collect::<anyhow::Result<Vec<_>>>()?)?)
}

impl Tabular for Standing {
    const COLUMNS: &[&str] = &["ADDRESS", "STATUS", "REASON", "WHEN", "DETAIL"];

    fn cells(&self) -> Vec<String> {
        let details = &self.details;
        let until = if details.provisional.is_some() { "provisional until" } else { "until" };
        let when = [("next retry", self.next_retry_at), (until, details.until), ("since", details.since)]
            .into_iter()
            .find_map(|(label, time)| Some(format!("{label} {}", time?)));
        let detail = details.diagnostic.as_deref().or(details.note.as_deref()).map(shortened);
        let reason = self.reason.as_deref().map(shortened);
        vec![self.address.to_string(), self.status.to_string(), cell(reason), cell(when), cell(detail)]
    }
}

impl Tabular for Changed {
    const COLUMNS: &[&str] = &["ADDRESS", "STATUS", "CHANGED"];

    fn cells(&self) -> Vec<String> {
        let Standing { address, status, .. } = &self.standing;
        let changed = match (self.changed, self.revived) {
            (true, Some(revived @ 1..)) => format!("yes, and revived {revived}"),
            (false, Some(revived @ 1..)) => format!("revived {revived}"),
            (true, _) => "yes".into(),
            (false, _) => "no, it already was".into(),
        };
        vec![address.to_string(), status.to_string(), changed]
    }
}

impl Tabular for Forgotten {
    const COLUMNS: &[&str] = &["ADDRESS", "RESULT"];

    fn cells(&self) -> Vec<String> {
        vec![self.address.to_string(), if self.changed { "forgotten" } else { "nothing was known" }.into()]
    }
}
