//! The `slack` format: the `text` of an incoming webhook. Text from mail can neither mention, link nor format.

use serde_json::json;

use super::post::Request;
use crate::model::{Details, Event, EventType, printable};
use crate::store::{LOG, Read, Result, Store};

const LONGEST_QUOTE: usize = 200;

pub fn request(store: &Store, event: &Event) -> Result<Request> {
    let mut lines = vec![match event.r#type {
        EventType::Alert => "*bouncebox alert*".to_owned(),
        _ if event.is_hearsay() => format!("{} (not applied) {}", event.r#type, quote(event)),
        _ => format!("{} {}", event.r#type, quote(event)),
    }];
    let mut quoted = Vec::new();
    for alert in event.details.alerts.iter().flatten() {
        lines.push(format!("• {alert}"));
        for id in &alert.examples {
            for (_, entry) in store.scan(LOG.all().from(id), 1)? {
                let example = entry.events_where(|other, _| other == *id && !quoted.contains(&entry.id)).next();
                lines.extend(example.inspect(|_| quoted.push(entry.id)).map(|event| format!("    {}", quote(&event))));
            }
        }
    }
    let text = lines.join("\n");
    Ok(json!({ "text": text, "parse": "none", "link_names": false, "unfurl_links": false, "unfurl_media": false })
        .into())
}

fn quote(Event { address, details: Details { reason, diagnostic, .. }, .. }: &Event) -> String {
    let address = address.as_ref().map(|address| address.as_str().to_owned());
    let words = [address, reason.clone(), diagnostic.as_deref().map(without_host_names)];
    let words = words.into_iter().flatten().filter(|text| !text.is_empty());
    words.map(|text| code_span(&text)).collect::<Vec<_>>().join(" ")
}

/// Chat clients link even a bare name.
fn without_host_names(text: &str) -> String {
    let mut parts = text.split('.');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + if part.starts_with(char::is_alphabetic) { "[.]" } else { "." } + part)
}

fn code_span(text: &str) -> String {
    let mut span = String::from('`');
    for c in printable(text).chars().take(LONGEST_QUOTE) {
        match c {
            '&' => span.push_str("&amp;"),
            '<' => span.push_str("&lt;"),
            '>' => span.push_str("&gt;"),
            '`' => span.push('\''),
            // Compatible servers, such as Mattermost, take a plain @channel for a mention.
            '@' if !span.ends_with(char::is_alphanumeric) => span.push_str("[@]"),
            c => span.push(c),
        }
    }
    span.replace("://", "[:]//") + "`"
}
