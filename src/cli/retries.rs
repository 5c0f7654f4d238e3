//! `retries`: the schedule and the dead letters.

use anyhow::ensure;
use serde::Serialize;

use super::Context;
use super::options::{FilterArgs, OperatorArgs, ScopeArg};
use super::output::{Tabular, cell};
use crate::admin::{Intervene, Paging, Retries, Retry, Revive, ReviveMatching};
use crate::model::Address;
use crate::server::control::Access;

/// List the scheduled retries or the dead letters; fire, cancel or revive them
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("intervention").args(["fire", "cancel"]).requires("address"), after_help = "\
Examples:
  bouncebox retries
  bouncebox retries ann@example.org --fire
  bouncebox retries --dead --domain example.org --since 2h
  bouncebox retries --revive 4711
  bouncebox retries --revive --reason rate-limited --since 1d")]
pub struct Args {
    /// Only this address's retries
    address: Option<Address>,

    /// List the messages that were given up
    #[arg(long, conflicts_with = "address")]
    dead: bool,

    /// Make the address's retries due now
    #[arg(long)]
    fire: bool,

    /// Cancel the address's retries
    #[arg(long)]
    cancel: bool,

    /// Fire or cancel only the retry of this message
    #[arg(long, value_name = "ID", requires = "intervention")]
    message_id: Option<String>,

    /// Give one more attempt, due now, to this dead letter or to those that the filters choose
    #[arg(long, value_name = "ID", conflicts_with = "address")]
    revive: Option<Option<u64>>,

    #[command(flatten)]
    operator: OperatorArgs,

    #[command(flatten, next_help_heading = "Filters, for --dead and --revive")]
    filter: FilterArgs,

    #[command(flatten)]
    scope: ScopeArg,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<()> {
    let Args { address, dead, fire, cancel, message_id, revive, operator, filter, scope } = args;
    let filter = filter.at(context.settings.clock.now(), scope);
    let takes_filter = revive.map_or(dead, |id| id.is_none());
    ensure!(takes_filter || filter.is_empty(), "the filters go with --dead, or with --revive and no ID");
    let (mut client, output) = (context.client(Access::Existing), &mut context.output);
    match (revive, address) {
        (Some(None), _) => {
            context.print_pages(ReviveMatching { filter, operator: operator.into(), paging: Paging::default() })?;
            context.output.remark(format!(
                "Revived {}. Those of suppressed addresses, and those older than retry.max_age, stay dead.",
                context.output.rows_printed()
            ));
        }
        (Some(Some(id)), _) => output.rows(&client.call(Revive { id, operator: operator.into() })?)?,
        (None, Some(address)) if fire || cancel => {
            output.rows(&client.call(Intervene { address, message_id, cancel, operator: operator.into() })?)?;
        }
        (None, address) => {
            client.each_page(Retries { dead, address, filter, paging: Paging::default() }, |page| {
                if dead {
                    output.rows(&page.into_iter().map(DeadLetter).collect::<Vec<_>>())
                } else {
                    output.rows(&page)
                }?;
                Ok(true)
            })?;
            output.remark_if_empty(if dead { "No dead letters." } else { "No retries are scheduled." });
        }
    }
    Ok(())
}

impl Tabular for Retry {
    const COLUMNS: &[&str] = &["DUE", "ADDRESS", "ATTEMPT", "REASON", "MESSAGE-ID"];

    fn cells(&self) -> Vec<String> {
        let Self { due_at, address, attempt, details, message_id, .. } = self;
        let (reason, message_id) = (cell(details.reason.as_ref()), cell(message_id.as_ref()));
        vec![cell(*due_at), address.to_string(), attempt.to_string(), reason, message_id]
    }
}

#[derive(Serialize)]
struct DeadLetter(Retry);

impl Tabular for DeadLetter {
    const COLUMNS: &[&str] = &["ID", "AT", "ADDRESS", "ATTEMPTS", "REASON", "WHY", "MESSAGE-ID"];

    fn cells(&self) -> Vec<String> {
        let Retry { id, at, address, attempt, details, message_id, .. } = &self.0;
        let (reason, why) = (cell(details.reason.as_ref()), cell(details.why));
        vec![cell(*id), cell(*at), address.to_string(), attempt.to_string(), reason, why, cell(message_id.as_ref())]
    }
}
