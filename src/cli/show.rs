//! `show`: why an address gets no mail, since when, on what evidence, and how to lift it.

use std::collections::BTreeSet;
use std::io::IsTerminal;

use super::Context;
use super::events::summary;
use super::output::{Output, cell, warn};
use crate::admin::{Raw, RawMessage, Show, Standing, Status, Story};
use crate::model::{Address, Event, EventType, Evidence, RawId, Refused, Scope, Source, Why, printable_lines};
use crate::server::control::{Access, Client};

/// Show an address's history, with the evidence and rule behind each decision
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox show ann@example.org
  bouncebox show ann@example.org --raw > reports.mbox")]
pub struct Args {
    address: Address,

    /// Print the reports as they arrived; several make an mbox
    #[arg(long)]
    raw: bool,

    /// How many decisions to go back
    #[arg(long, value_name = "COUNT", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
}

pub fn run(Args { address, raw, limit }: Args, context: &mut Context) -> anyhow::Result<()> {
    let mut client = context.client(Access::Existing);
    let (story, raw_ids) = client.call(Show { address, limit: limit.into() })?;
    let output = &context.output;
    if raw {
        print_raw(&mut client, &raw_ids, output)
    } else if output.is_json() {
        Ok(output.objects(&[story])?)
    } else {
        output.aligned(verdict_lines(&story))?;
        Ok(output.aligned(history_lines(&story))?)
    }
}

fn verdict_lines(story: &Story) -> Vec<Vec<String>> {
    let Standing { address, status, reason, next_retry_at, details } = &story.standing;
    let headline = match status {
        Status::Suppressed if details.scope.is_some() => {
            format!("{address} is suppressed for some mail. Mail of another scope may be sent.")
        }
        Status::Suppressed => format!("{address} is suppressed: do not mail it."),
        Status::Retrying => format!("{address} may be mailed. A message to it is waiting for a retry."),
        Status::Ok => format!("{address} may be mailed."),
    };
    let cause = details.source.map(|source| match source {
        Source::Bounce => "a hard bounce",
        Source::SoftHistory => "failures of several messages over weeks",
        Source::Complaint => "the recipient complained",
        Source::Manual => "an operator's decision",
        Source::Import => "an imported list",
    });
    let flag = if details.source == Some(Source::Complaint) { "--complaints " } else { "" };
    let listed = details.whole_domain.map_or_else(|| address.clone(), |_| address.whole_domain());
    let scopes: BTreeSet<_> = story.scopes.iter().chain(&details.scope).cloned().collect();
    let held: Vec<String> = story.held.iter().map(u64::to_string).collect();
    let facts = [
        ("Reason", cell(reason.as_ref())),
        ("Cause", cell(cause)),
        ("Domain", cell(details.whole_domain.map(|_| format!("all of {} is suppressed", address.domain())))),
        ("Scopes", scopes.iter().map(Scope::as_str).collect::<Vec<_>>().join(", ")),
        ("Since", cell(details.since)),
        ("Until", cell(details.until)),
        ("Provisional", cell(details.provisional.map(|_| why_provisional(details.incident)))),
        ("Next retry", cell(*next_retry_at)),
        ("Server", cell(details.remote_server.as_ref())),
        ("It said", cell(details.diagnostic.as_ref())),
        ("Rule", cell(details.rule.as_ref())),
        ("Evidence", cell(details.evidence.map(in_words))),
        ("Note", cell(details.note.as_ref())),
        ("Mail to it", cell(story.refused.as_ref().map(refusals))),
        ("Released", cell(story.released_at)),
        ("Allow list", cell(story.on_allow_list.then_some("never suppressed by a bounce"))),
        ("Forwarding", cell(failed_forward(story))),
        ("Held", cell((!held.is_empty()).then(|| format!("to apply: bouncebox approve {}", held.join(" "))))),
        ("To lift it", cell(cause.map(|_| format!("bouncebox release {flag}{}", for_a_shell(&listed))))),
    ];
    let facts =
        facts.into_iter().filter(|(_, fact)| !fact.is_empty()).map(|(label, fact)| vec![format!("  {label}"), fact]);
    std::iter::once(vec![headline]).chain(facts).collect()
}

fn refusals(Refused { count, last_at, last_sender }: &Refused) -> String {
    let sender = if last_sender.is_empty() { "<>" } else { last_sender };
    format!("refused {count} time{}, last at {last_at}, from {sender}", if *count == 1 { "" } else { "s" })
}

fn why_provisional(incident: Option<u64>) -> String {
    let doubt = incident.map_or("a missing domain may come back".into(), |id| format!("it is part of incident {id}"));
    format!("{doubt}, so it lapses by itself. Another bounce some days later makes it final")
}

/// Why the latest hard bounce did not suppress, if it was another mailbox's.
fn failed_forward(story: &Story) -> Option<String> {
    let spared = story.events.iter().rfind(|event| event.details.why == Some(Why::Forwarded))?;
    let target = spared.details.forwarded_to.as_ref()?;
    Some(format!("its mail was forwarded to {target}, which failed. Others may have got it, so that suppresses nobody"))
}

/// People paste the command, and an address may hold `$`, `|` or a backtick.
fn for_a_shell(address: &Address) -> String {
    let quoted = shlex::try_quote(address.as_str()).unwrap_or_default();
    if address.as_str().starts_with('-') { format!("-- {quoted}") } else { quoted.into_owned() }
}

fn in_words(evidence: Evidence) -> &'static str {
    match evidence {
        Evidence::SignedReturnPath => "a signed return path",
        Evidence::Dkim => "our DKIM signature on the returned message",
        Evidence::TrustedNetwork => "written inside the trusted networks",
        Evidence::Operator => "replayed or approved by an operator",
        Evidence::Unverified => "none",
    }
}

fn history_lines(story: &Story) -> Vec<Vec<String>> {
    let title = match (story.events.is_empty(), story.truncated) {
        (true, _) => "No events are on record.",
        (false, true) => "Latest history (--limit shows more):",
        (false, false) => "History:",
    };
    let mut lines = vec![Vec::new(), vec![title.into()]];
    for event in &story.events {
        lines.push(vec![format!("  {}", event.at), event.id.to_string(), event.r#type.to_string(), summary(event)]);
        lines.extend(
            report_lines(event).into_iter().map(|line| vec![String::new(), String::new(), String::new(), line]),
        );
    }
    lines
}

/// The details of a report, under the event that brought it.
fn report_lines(Event { r#type, details, .. }: &Event) -> Vec<String> {
    if *r#type != EventType::Held && details.class.map(EventType::from) != Some(*r#type) {
        return Vec::new();
    }
    let lines = [
        [("rule", cell(details.rule.as_ref())), ("evidence", cell(details.evidence.map(in_words)))],
        [("server", cell(details.remote_server.as_ref())), ("forwarded to", cell(details.forwarded_to.as_ref()))],
        [("message", cell(details.message_id.as_ref())), ("subject", cell(details.subject.as_ref()))],
    ];
    let labelled = |facts: [(&str, String); 2]| {
        let known = facts.iter().filter(|(_, fact)| !fact.is_empty());
        known.map(|(label, fact)| format!("{label}: {fact}")).collect::<Vec<_>>().join("; ")
    };
    let doubts = [("held because", &details.held_because), ("to verify", &details.to_verify)];
    let doubts = doubts.into_iter().filter_map(|(label, text)| Some(format!("{label}: {}", text.as_ref()?)));
    lines.into_iter().map(labelled).filter(|line| !line.is_empty()).chain(doubts).collect()
}

fn print_raw(client: &mut Client, raw_ids: &[RawId], output: &Output) -> anyhow::Result<()> {
    let mut printed = 0;
    for &raw_id in raw_ids {
        let raw = match client.call(RawMessage(raw_id))? {
            Raw::Whole(raw) => raw,
            Raw::Gone => continue,
            Raw::Damaged => {
                warn("one raw report is damaged, and was left out");
                continue;
            }
        };
        printed += 1;
        if output.is_json() {
            output.objects(&[serde_json::json!({ "raw": String::from_utf8_lossy(&raw) })])?;
            continue;
        }
        let raw = if raw_ids.len() > 1 { as_mbox_entry(&raw) } else { raw.into_vec() };
        if std::io::stdout().is_terminal() {
            output.bytes(format!("{}\n", printable_lines(&String::from_utf8_lossy(&raw))).as_bytes())?;
        } else {
            output.bytes(&raw)?;
        }
    }
    if printed == 0 {
        output.remark("No raw report is kept for this address.");
    }
    Ok(())
}

/// The mboxrd form.
fn as_mbox_entry(raw: &[u8]) -> Vec<u8> {
    let mut entry = b"From MAILER-DAEMON Thu Jan  1 00:00:00 1970\n".to_vec();
    for line in raw.split_inclusive(|&byte| byte == b'\n') {
        let quotes = line.iter().take_while(|&&byte| byte == b'>').count();
        entry.extend(line[quotes..].starts_with(b"From ").then_some(b'>'));
        entry.extend(line);
    }
    entry.extend(if raw.ends_with(b"\n") { &b"\n"[..] } else { b"\n\n" });
    entry
}
