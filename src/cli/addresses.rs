//! `check`, `list`, `suppress`, `release` and `forget`.

use std::process::ExitCode;

use super::Context;
use super::options::{FilterArgs, OperatorArgs, ScopeArg};
use super::output::{Output, Tabular, cell, shortened};
use crate::admin::{
    Changed, Check, CheckInScope, Forget, Forgotten, List, Paging, Release, ReleaseMatching, ReleaseOptions, Standing,
    Status, Suppress, SuppressIncident,
};
use crate::model::{Address, Malformed, Operator};
use crate::server::control::Access;

/// May I mail this address? Exits 1 if any is suppressed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bouncebox check ann@example.org && send-invoice ann@example.org")]
pub struct CheckArgs {
    #[arg(required = true, value_name = "ADDRESS")]
    addresses: Vec<Address>,

    #[command(flatten)]
    scope: ScopeArg,
}

pub fn check(CheckArgs { addresses, scope }: CheckArgs, context: &mut Context) -> anyhow::Result<ExitCode> {
    let mut client = context.client(Access::Existing);
    let standings = match scope.scope {
        None => client.call(Check(addresses)),
        scope => client.call(CheckInScope { addresses, scope }),
    }?;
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

    #[command(flatten)]
    scope: ScopeArg,

    /// Stop after this many
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
}

pub fn list(ListArgs { filter, scope, limit }: ListArgs, context: &mut Context) -> anyhow::Result<()> {
    let list = List { filter: filter.at(context.settings.clock.now(), scope), paging: Paging::default() };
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
  bouncebox suppress ann@example.org --scope news --reason unsubscribed
  bouncebox suppress '*@example.org'
  bouncebox suppress --incident 4711")]
pub struct SuppressArgs {
    /// An address, or a whole domain as '*@example.org'
    #[arg(value_name = "ADDRESS", required_unless_present = "incident", value_parser = address_or_domain)]
    addresses: Vec<Address>,

    #[command(flatten)]
    scope: ScopeArg,

    /// What `check` gives as the reason [default: manual]
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    /// The addresses of this incident are really dead
    #[arg(long, value_name = "ID", conflicts_with_all = ["addresses", "reason", "scope"])]
    incident: Option<u64>,

    #[command(flatten)]
    operator: OperatorArgs,
}

pub fn suppress(args: SuppressArgs, context: &mut Context) -> anyhow::Result<()> {
    let SuppressArgs { addresses, scope: ScopeArg { scope }, reason, incident, operator } = args;
    let operator = Operator::from(operator);
    let Some(id) = incident else {
        let changed = context.client(Access::Create).call(Suppress { addresses, reason, scope, operator })?;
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
    #[arg(value_name = "ADDRESS", required_unless_present_any = ["filter", "scope"], conflicts_with = "filter")]
    #[arg(value_parser = address_or_domain)]
    addresses: Vec<Address>,

    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    scope: ScopeArg,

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
    let ReleaseArgs { addresses, filter, scope, resend, complaints, dry_run, operator } = args;
    let (mut client, output) = (context.client(Access::Existing), &mut context.output);
    let options = ReleaseOptions { complaints, resend, operator: operator.into() };
    let (mut released, mut revived) = (0, 0);
    let mut print = |page: Vec<Changed>| {
        released += page.iter().filter(|one| one.changed).count();
        revived += page.iter().filter_map(|one| one.revived).sum::<u64>();
        let touched = page.iter().filter(|one| one.changed || one.revived > Some(0));
        let standings = || touched.map(|one| one.standing.clone()).collect::<Vec<_>>();
        Output::if_read(if dry_run { output.rows(&standings()) } else { output.rows(&page) })?;
        Ok(true)
    };
    if addresses.is_empty() {
        let filter = filter.at(context.settings.clock.now(), scope);
        client.each_page(ReleaseMatching { filter, dry_run, options, paging: Paging::default() }, print)?;
    } else {
        print(client.call(Release { addresses, scope: scope.scope, dry_run, options })?)?;
        if !dry_run {
            return Ok(());
        }
    }
    output.remark(match (dry_run, resend) {
        (true, true) => format!("Would release {released} and revive {revived}; nothing was changed."),
        (true, false) => format!("Would release {released}; nothing was changed."),
        (false, true) => format!("Released {released}, and revived {revived} of their messages."),
        (false, false) => format!("Released {released}."),
    });
    Ok(())
}

/// A domain is kept as `*@` and its name, and can be given that way, with the `@` alone, or bare.
fn address_or_domain(text: &str) -> Result<Address, Malformed> {
    let whole_domain = format!("*@{}", text.strip_prefix('@').unwrap_or(text)).parse::<Address>().ok();
    // A name such as ann.lee is half an address.
    whole_domain.filter(|domain| text.starts_with('@') || domain.has_known_suffix()).map_or_else(|| text.parse(), Ok)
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
        let limits = [
            details.scope.as_ref().map(|scope| format!("({scope} only)")),
            details.whole_domain.map(|_| "(whole domain)".into()),
        ];
        let reason = self.reason.as_deref().map(shortened).into_iter().chain(limits.into_iter().flatten());
        let reason = Some(reason.collect::<Vec<_>>().join(" "));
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
