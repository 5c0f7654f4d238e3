//! `events` and `approve`.

use std::time::Duration;

use super::Context;
use super::options::{OperatorArgs, one_of};
use super::output::{Output, Tabular, cell, shortened};
use crate::admin::{Approve, Events, Overview, Ruling};
use crate::ingest::Settled;
use crate::model::{Event, EventType, Operator};
use crate::server::control::Access;

/// Longer than an idle command keeps the store open, so that following never keeps `serve` from starting.
const FOLLOW_EVERY: Duration = Duration::from_secs(1);

/// One event can hold a thousand recipients.
const APPROVED_AT_ONCE: usize = 100;

/// Print the ordered log
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox events --last 20
  bouncebox events --held
  bouncebox events --follow --json --type retry.due --after 4711")]
pub struct Args {
    /// Only the reports that await `approve`
    #[arg(long)]
    held: bool,

    /// Keep printing events as they happen
    #[arg(long, short)]
    follow: bool,

    /// Only these types
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', value_parser = one_of::<EventType>())]
    types: Vec<EventType>,

    /// Start after the event with this id
    #[arg(long, value_name = "ID", default_value_t = 0)]
    after: u64,

    /// Start this many events before the end
    #[arg(long, value_name = "COUNT", conflicts_with = "after")]
    last: Option<u64>,

    /// Stop after this many
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
}

pub fn run(Args { held, follow, types, mut after, last, limit }: Args, context: &mut Context) -> anyhow::Result<()> {
    let mut client = context.client(Access::Existing);
    if let Some(last) = last {
        after = client.call(Overview)?.last_event.saturating_sub(last);
    }
    let mut left = limit.unwrap_or(usize::MAX);
    while left > 0 {
        let page = client.call(Events { after, types: types.clone(), held, limit: Some(left) })?;
        (after, left) = (page.after, left - page.events.len());
        if held {
            context.output.rows(&page.events.into_iter().map(HeldReport).collect::<Vec<_>>())
        } else {
            context.output.rows(&page.events)
        }?;
        match (page.more, follow) {
            (true, _) => {}
            (false, true) => std::thread::sleep(FOLLOW_EVERY),
            (false, false) => break,
        }
    }
    context.output.remark_if_empty(if held { "No reports are held." } else { "No events found." });
    if held && context.output.rows_printed() > 0 {
        context.output.remark("`bouncebox approve ID` applies one.");
    }
    Ok(())
}

/// Apply held reports, or discard them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bouncebox approve 17 18\n  bouncebox approve --all --discard --note 'forged'")]
pub struct ApproveArgs {
    /// From `events --held`
    #[arg(value_name = "ID", required_unless_present = "all")]
    ids: Vec<u64>,

    /// Every report that is held now
    #[arg(long, conflicts_with = "ids")]
    all: bool,

    /// Take them off the held list without applying them
    #[arg(long)]
    discard: bool,

    #[command(flatten)]
    operator: OperatorArgs,
}

pub fn approve(ApproveArgs { ids, all, discard, operator }: ApproveArgs, context: &mut Context) -> anyhow::Result<()> {
    let (mut client, operator) = (context.client(Access::Existing), Operator::from(operator));
    if !all {
        return Ok(context.output.rows(&client.call(Approve { ids, discard, operator })?)?);
    }
    // What arrives from here on, the operator has not seen.
    let newest = client.call(Overview)?.last_event;
    loop {
        let held = client.call(Events { held: true, limit: Some(APPROVED_AT_ONCE), ..Events::default() })?.events;
        let ids: Vec<u64> = held.iter().map(|event| event.id).filter(|&id| id <= newest).collect();
        if ids.is_empty() {
            context.output.remark_if_empty("No reports are held.");
            return Ok(());
        }
        Output::if_read(context.output.rows(&client.call(Approve { ids, discard, operator: operator.clone() })?))?;
    }
}

/// What an event's type does not say already, in one line.
pub fn summary(Event { r#type, details, .. }: &Event) -> String {
    fn labelled(label: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
        value.map(|value| format!("{label} {value}"))
    }
    let reason = details.reason.clone();
    let diagnostic = details.diagnostic.as_deref().filter(|text| !text.is_empty()).map(shortened);
    let parts = match r#type {
        EventType::Held | EventType::Discarded => {
            vec![details.class.map(|class| class.to_string()), reason, diagnostic, labelled("count", details.count)]
        }
        EventType::Kept => vec![details.kind.map(|kind| kind.to_string())],
        EventType::Alert => {
            details.alerts.iter().flatten().map(|alert| Some(format!("{} {}", alert.topic, alert.count))).collect()
        }
        EventType::Suppressed => {
            vec![reason, details.provisional.map(|_| "provisional".into()), labelled("until", details.until)]
        }
        EventType::IncidentStarted | EventType::IncidentEnded => {
            let provider = details.provider.as_ref().map(ToString::to_string);
            vec![details.incident_kind.map(|kind| kind.to_string()), provider, labelled("count", details.count)]
        }
        EventType::RetryScheduled | EventType::RetryDue | EventType::RetrySent | EventType::DeadLetter => {
            vec![labelled("attempt", details.attempt), labelled("due", details.due_at), details.message_id.clone()]
        }
        _ if details.class.map(EventType::from) == Some(*r#type) => vec![reason, diagnostic],
        _ => vec![labelled("count", details.count)],
    };
    let (why, incident) = (details.why.map(|why| why.to_string()), labelled("incident", details.incident));
    let shared = [
        why,
        incident,
        labelled("scope", details.scope.as_ref()),
        labelled("by", details.by.as_ref()),
        details.note.clone(),
    ];
    parts.into_iter().chain(shared).flatten().collect::<Vec<_>>().join(", ")
}

impl Tabular for Event {
    const COLUMNS: &[&str] = &["ID", "AT", "TYPE", "ADDRESS", "DETAIL"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.at.to_string(),
            self.r#type.to_string(),
            cell(self.address.as_ref()),
            summary(self),
        ]
    }
}

#[derive(serde::Serialize)]
struct HeldReport(Event);

impl Tabular for HeldReport {
    const COLUMNS: &[&str] = &["ID", "AT", "ADDRESS", "DETAIL", "HELD BECAUSE"];

    fn cells(&self) -> Vec<String> {
        let event @ Event { id, at, address, details, .. } = &self.0;
        let remedy = details.to_verify.as_ref().map(|step| format!("To verify, {step}."));
        let why = [details.held_because.as_ref().map(|because| format!("{because}.")), remedy];
        vec![
            id.to_string(),
            at.to_string(),
            cell(address.as_ref()),
            summary(event),
            why.into_iter().flatten().collect::<Vec<_>>().join(" "),
        ]
    }
}

impl Tabular for Ruling {
    const COLUMNS: &[&str] = &["ID", "ADDRESS", "CLASS", "REASON", "OUTCOME"];

    fn cells(&self) -> Vec<String> {
        let Settled { address, class, reason, outcome, .. } = &self.settled;
        vec![self.id.to_string(), address.to_string(), class.to_string(), reason.to_string(), outcome.to_string()]
    }
}
