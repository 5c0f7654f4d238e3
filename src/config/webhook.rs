//! `[[webhook]]`: an endpoint that events are posted to.
//!
//! A URL can be as secret as a key, so nothing here prints one: an endpoint is known by its [`Webhook::name`].

use std::fmt;
use std::num::NonZeroU32;
use std::time::Duration;

use data_encoding::{BASE64, BASE64_NOPAD};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantNames};
use url::Url;

use crate::model::{Alert, EventType, Topic};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    #[default]
    Standard,
    Slack,
    Listmonk,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "WrittenWebhook")]
pub struct Webhook {
    /// The format, the host and a digest of the URL. Safe to store and to show.
    pub name: String,
    pub format: Format,
    /// Without credentials.
    pub url: Url,
    /// The value of the `Authorization` header.
    pub authorization: Option<String>,
    pub signing_key: Option<Vec<u8>>,
    pub timeout: Duration,
    /// How often one event is refused, while the endpoint accepts others, before it is skipped.
    pub max_refusals: u32,
    events: Option<Vec<EventType>>,
    topics: Option<Vec<Topic>>,
}

impl Webhook {
    pub fn wants(&self, r#type: EventType) -> bool {
        match (&self.events, self.format) {
            (Some(events), _) => events.contains(&r#type),
            // Any stranger can cause these.
            (None, Format::Standard) => !matches!(r#type, EventType::Held | EventType::Discarded | EventType::Kept),
            (None, Format::Slack) => r#type == EventType::Alert,
            (None, Format::Listmonk) => LISTMONK_EVENTS.contains(&r#type),
        }
    }

    /// Its own trouble is for the others to tell.
    pub fn wants_alert(&self, alert: &Alert) -> bool {
        alert.webhook.as_ref() != Some(&self.name)
            && self.topics.as_ref().is_none_or(|topics| topics.contains(&alert.topic))
    }
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Always read from the returned message, for the listmonk format.
pub const CAMPAIGN_HEADER: &str = "x-listmonk-campaign";
const LISTMONK_EVENTS: [EventType; 3] = [EventType::Hard, EventType::Soft, EventType::Complaint];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenWebhook {
    url: String,
    secret: Option<String>,
    #[serde(default)]
    format: Format,
    events: Option<Vec<Pattern>>,
    topics: Option<Vec<Topic>>,
    #[serde(default, with = "humantime_serde")]
    timeout: Option<Duration>,
    max_refusals: Option<NonZeroU32>,
}

impl TryFrom<WrittenWebhook> for Webhook {
    type Error = &'static str;

    fn try_from(
        WrittenWebhook { url, secret, format, events, topics, timeout, max_refusals }: WrittenWebhook,
    ) -> Result<Self, Self::Error> {
        const NOT_A_URL: &str = "the webhook's `url` is not an http:// or https:// URL";
        let mut url = Url::parse(&url).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or(NOT_A_URL)?;
        let mut credentials = take_credentials(&mut url);
        let mut signing_key = None;
        match (format, secret) {
            (_, None) => {}
            (Format::Standard, Some(secret)) => signing_key = Some(decode_key(&secret)?),
            (Format::Slack, Some(_)) => return Err("a slack webhook takes no `secret`: its `url` is the secret"),
            (Format::Listmonk, Some(secret)) if credentials.is_none() && secret.contains(':') => {
                credentials = Some(secret.into_bytes());
            }
            (Format::Listmonk, Some(_)) => {
                return Err("write listmonk's API user once: as secret = \"user:token\", or as user:token@ in `url`");
            }
        }
        if format == Format::Listmonk && url.path() == "/" {
            url.set_path("/webhooks/bounce");
        }
        let events: Option<Vec<_>> = events.map(|patterns| patterns.into_iter().flat_map(|types| types.0).collect());
        match &events {
            Some(events) if events.is_empty() => return Err("the webhook's `events` is empty: leave it out instead"),
            Some(events) if format == Format::Listmonk && !events.iter().all(|one| LISTMONK_EVENTS.contains(one)) => {
                return Err("listmonk takes only the events report.hard, report.soft and report.complaint");
            }
            _ => {}
        }
        let timeout = timeout.unwrap_or(Duration::from_secs(15));
        if !(Duration::from_millis(1)..=Duration::from_secs(600)).contains(&timeout) {
            return Err("the webhook's `timeout` is not from 1ms to 10m");
        }
        let digest = blake3::hash(url.as_str().as_bytes()).to_hex();
        let webhook = Self {
            name: format!("{format}-{}-{}", url.host_str().unwrap_or_default(), &digest[..8]),
            authorization: credentials.map(|credentials| format!("Basic {}", BASE64.encode(&credentials))),
            max_refusals: max_refusals.map_or(10, NonZeroU32::get),
            format,
            url,
            signing_key,
            timeout,
            events,
            topics,
        };
        match &webhook.topics {
            Some(topics) if topics.is_empty() => Err("the webhook's `topics` is empty: leave it out instead"),
            Some(_) if !webhook.wants(EventType::Alert) => Err("the webhook has `topics`, but gets no alert.raised"),
            _ => Ok(webhook),
        }
    }
}

/// `user:password`, if the URL had them.
fn take_credentials(url: &mut Url) -> Option<Vec<u8>> {
    let written = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_username("").and(url.set_password(None)).ok()?;
    (written != ":").then(|| percent_decode_str(&written).collect())
}

fn decode_key(secret: &str) -> Result<Vec<u8>, &'static str> {
    let encoded = secret.strip_prefix("whsec_").unwrap_or(secret).trim_end_matches('=');
    let key = BASE64_NOPAD.decode(encoded.as_bytes()).ok().filter(|key| !key.is_empty());
    key.ok_or("the webhook's `secret` is not whsec_ and base64: make one with `echo whsec_$(openssl rand -base64 32)`")
}

/// One event type, or all that start with what stands before a `*`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Vec<EventType>);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        let matches = |name: &&&str| pattern.strip_suffix('*').is_some_and(|start| name.starts_with(start));
        let types: Vec<_> = EventType::VARIANTS.iter().filter(matches).filter_map(|name| name.parse().ok()).collect();
        Ok(Self(if types.is_empty() { vec![pattern.try_into()?] } else { types }))
    }
}
