//! The `slack` format: the `text` of an incoming webhook. Text from mail can neither mention, link nor format.

use serde_json::json;

use super::post::Request;
use crate::address::is_visible;
use crate::event::{Details, Event, EventType};
use crate::store::tables::LOG;
use crate::store::{Read, Result, Store};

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
    let parts = text.split('.').enumerate();
    let dot = |n, part: &str| {
        if n == 0 {
            ""
        } else if part.starts_with(char::is_alphabetic) {
            "[.]"
        } else {
            "."
        }
    };
    parts.flat_map(|(n, part)| [dot(n, part), part]).collect()
}

fn code_span(text: &str) -> String {
    let mut span = String::from('`');
    for c in text.chars().take(LONGEST_QUOTE) {
        match c {
            '&' => span.push_str("&amp;"),
            '<' => span.push_str("&lt;"),
            '>' => span.push_str("&gt;"),
            '`' => span.push('\''),
            // Compatible servers, such as Mattermost, take a plain @channel for a mention.
            '@' if !span.ends_with(char::is_alphanumeric) => span.push_str("[@]"),
            c if !is_visible(c) => span.push(if c.is_control() { ' ' } else { char::REPLACEMENT_CHARACTER }),
            c => span.push(c),
        }
    }
    span.replace("://", "[:]//") + "`"
}
