//! `check`, `list`, `suppress`, `release` and `forget`.

use std::process::ExitCode;

use super::Context;
use super::options::{FilterArgs, OperatorArgs};
use super::output::{Output, Tabular, cell, shortened};
use crate::admin::{
    Changed, Check, Forget, Forgotten, List, Paging, Release, ReleaseMatching, Standing, Status, Suppress,
};
use crate::model::{Address, Operator};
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

/// Suppress addresses by hand
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bouncebox suppress ann@example.org --note 'asked by phone'")]
pub struct SuppressArgs {
    #[arg(required = true, value_name = "ADDRESS")]
    addresses: Vec<Address>,

    /// What `check` gives as the reason [default: manual]
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    #[command(flatten)]
    operator: OperatorArgs,
}

pub fn suppress(args: SuppressArgs, context: &mut Context) -> anyhow::Result<()> {
    let SuppressArgs { addresses, reason, operator } = args;
    let changed = context.client(Access::Create).call(Suppress { addresses, reason, operator: operator.into() })?;
    Ok(context.output.rows(&changed)?)
}

/// Lift suppressions, by address or in bulk
///
/// A filter undoes bounces only. Complaints, manual and imported entries stay unless --source names them.
/// A report that is older than the release does not suppress the address again.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox release ann@example.org --note 'mailbox restored'
  bouncebox release --domain example.org --since 2026-01-15T08:00:00Z --until 2026-01-15T09:00:00Z --dry-run")]
pub struct ReleaseArgs {
    #[arg(value_name = "ADDRESS", required_unless_present = "filter", conflicts_with = "filter")]
    addresses: Vec<Address>,

    #[command(flatten)]
    filter: FilterArgs,

    /// Show what would be released, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    operator: OperatorArgs,
}

pub fn release(args: ReleaseArgs, context: &mut Context) -> anyhow::Result<()> {
    let ReleaseArgs { addresses, filter, dry_run, operator } = args;
    let (mut client, operator) = (context.client(Access::Existing), Operator::from(operator));
    let output = &mut context.output;
    if addresses.is_empty() {
        let filter = filter.at(context.settings.clock.now());
        client.each_page(ReleaseMatching { filter, dry_run, operator, paging: Paging::default() }, |page| {
            Output::if_read(output.rows(&page))?;
            Ok(true)
        })?;
    } else if dry_run {
        let mut standings = client.call(Check(addresses))?;
        standings.retain(|standing| standing.status == Status::Suppressed);
        output.rows(&standings)?;
    } else {
        return Ok(output.rows(&client.call(Release { addresses, operator })?)?);
    }
    let count = output.rows_printed();
    output.remark(if dry_run {
        format!("Would release {count}; nothing was changed.")
    } else {
        format!("Released {count}.")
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
        let when = [("next retry", self.next_retry_at), ("until", details.until), ("since", details.since)]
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
        vec![address.to_string(), status.to_string(), if self.changed { "yes" } else { "no, it already was" }.into()]
    }
}

impl Tabular for Forgotten {
    const COLUMNS: &[&str] = &["ADDRESS", "RESULT"];

    fn cells(&self) -> Vec<String> {
        vec![self.address.to_string(), if self.changed { "forgotten" } else { "nothing was known" }.into()]
    }
}
