//! The `standard` format: Standard Webhooks 1.0, with the event as `data`.

use data_encoding::BASE64;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use super::post::Request;
use crate::config::Webhook;
use crate::model::{Clock, Entry, Event};

pub fn request(webhook: &Webhook, salt: u64, entry: &Entry, event: &Event) -> Request {
    let Event { id, r#type, at, .. } = event;
    // A receiver that acts on `address` and `class` without a look at the type must find neither.
    let data = if event.is_hearsay() { json!({ "id": id, "type": r#type, "unverified": event }) } else { json!(event) };
    let body = json!({ "type": r#type, "timestamp": at, "data": data }).to_string();
    // The receiver compares the time with its own, so it is never the frozen clock's.
    let (id, timestamp) = (webhook_id(salt, entry, event), Clock::System.now().unix().to_string());
    let mac = webhook.signing_key.as_deref().and_then(|key| Hmac::<Sha256>::new_from_slice(key).ok());
    let signature = mac.map(|mac| mac.chain_update(format!("{id}.{timestamp}.{body}")).finalize().into_bytes());
    let mut headers = vec![("webhook-id", id), ("webhook-timestamp", timestamp)];
    headers.extend(signature.map(|signature| ("webhook-signature", format!("v1,{}", BASE64.encode(&signature)))));
    Request { headers, body }
}

/// An event's id alone is used again by another installation, and by this one after a restore.
fn webhook_id(salt: u64, entry: &Entry, Event { id, r#type, address, details, .. }: &Event) -> String {
    let identity = json!([salt, entry.logged_at.millis(), r#type, address, details.message_id]).to_string();
    format!("evt_{id}_{}", &blake3::hash(identity.as_bytes()).to_hex()[..24])
}
