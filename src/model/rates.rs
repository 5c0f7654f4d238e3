//! Counts of the mail that was sent and of what came back, by the hour, from which `stats` works out rates.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use utoipa::ToSchema;

use super::address::Address;
use super::entry::Outside;
use super::provider::provider_by_address;
use super::report::{Class, Original};
use super::scope::Scope;
use super::text::clip;
use super::time::{HOUR, Time};

const LONGEST_NAME: usize = 200;

/// What mail is grouped by. Stored keys have its position here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, Display, EnumString, VariantNames, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Grouping {
    Provider,
    Sender,
    Scope,
    Campaign,
}

/// One provider, sender, scope or campaign, within one scope.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    pub by: Grouping,
    pub scope: Option<Scope>,
    /// Absent for the mail that has no scope.
    pub name: Option<String>,
}

impl Group {
    /// Those of a message to `recipient`. All mail is in one group by scope, so those add up to the total.
    ///
    /// What a subscriber keeps writing from `outside` starts no groups.
    pub fn all_of(
        recipient: &Address,
        original: &Original,
        scope: Option<&Scope>,
        outside: Option<Outside>,
    ) -> Vec<Self> {
        let group = move |by, name: Option<&str>| Self {
            by,
            scope: scope.cloned(),
            name: name.map(|name| clip(name, LONGEST_NAME).into()),
        };
        let provider = provider_by_address(recipient);
        let named = [
            (Grouping::Provider, Some(provider)),
            (Grouping::Sender, original.sender.as_deref()),
            (Grouping::Campaign, original.campaign.as_deref()),
        ];
        let named = named.into_iter().filter(move |(_, name)| name.is_some() && outside != Some(Outside::Repeated));
        named.chain([(Grouping::Scope, scope.map(Scope::as_str))]).map(move |(by, name)| group(by, name)).collect()
    }
}

/// Recipients that mail was sent to, and reports by class. A change can be negative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MailCounts {
    pub sent: i64,
    pub hard: i64,
    pub soft: i64,
    pub block: i64,
    pub unknown: i64,
    pub complaint: i64,
}

impl MailCounts {
    pub const ONE_SENT: Self = Self { sent: 1, hard: 0, soft: 0, block: 0, unknown: 0, complaint: 0 };

    /// `None` for a class that is no trouble.
    pub fn of_reports(class: Class, count: i64) -> Option<Self> {
        let mut counts = Self::default();
        *match class {
            Class::Hard => &mut counts.hard,
            Class::Soft => &mut counts.soft,
            Class::Block => &mut counts.block,
            Class::Unknown => &mut counts.unknown,
            Class::Complaint => &mut counts.complaint,
            Class::Delayed | Class::Delivered => return None,
        } = count;
        Some(counts)
    }

    pub fn bounces(&self) -> i64 {
        self.hard + self.soft + self.block + self.unknown
    }
}

impl AddAssign for MailCounts {
    fn add_assign(&mut self, other: Self) {
        self.sent += other.sent;
        self.hard += other.hard;
        self.soft += other.soft;
        self.block += other.block;
        self.unknown += other.unknown;
        self.complaint += other.complaint;
    }
}

/// One group's day.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GroupDay {
    pub group: Group,
    /// Each with its start, in order.
    pub hours: Vec<(Time, MailCounts)>,
    pub last_seen: Time,
}

impl GroupDay {
    pub fn new(group: Group) -> Self {
        Self { group, hours: Vec::new(), last_seen: Time::default() }
    }

    pub fn add(&mut self, at: Time, counts: MailCounts) {
        let hour = Time::from_millis(at.millis() - at.millis() % HOUR.as_millis() as u64);
        match self.hours.binary_search_by_key(&hour, |&(start, _)| start) {
            Ok(index) => self.hours[index].1 += counts,
            Err(index) => self.hours.insert(index, (hour, counts)),
        }
        self.last_seen = self.last_seen.max(at);
    }

    pub fn merge(&mut self, other: Self) {
        other.hours.into_iter().for_each(|(hour, counts)| self.add(hour, counts));
        self.last_seen = self.last_seen.max(other.last_seen);
    }
}
