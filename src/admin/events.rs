//! Reading the ordered log from a position.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Operation, PAGE, Result};
use crate::app::App;
use crate::model::{Entry, Event, EventType};
use crate::store::{HELD, LOG, Read, Totals};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Events {
    /// The id of the last event that the reader has.
    pub after: u64,
    /// Empty for all.
    pub types: Vec<EventType>,
    /// Only the reports that await approval.
    pub held: bool,
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct EventPage {
    pub events: Vec<Event>,
    /// The position to read from next. It also moves past events that the filter left out.
    pub after: u64,
    /// False once the reader has caught up.
    pub more: bool,
}

impl Operation for Events {
    type Output = EventPage;

    fn run(self, app: &App) -> Result<EventPage> {
        let (store, first) = (&app.store, self.after.saturating_add(1));
        let limit = self.limit.unwrap_or(PAGE).clamp(1, PAGE);
        let scanned = if self.types.is_empty() { limit } else { PAGE };
        let entries: Vec<Entry> = if self.held {
            let ids: Vec<u64> =
                store.scan(HELD.all().from(&first), scanned)?.iter().map(|(key, ())| key.last_number()).collect();
            store.get_many(LOG, &ids)?.into_iter().flatten().collect()
        } else {
            store.scan(LOG.all().from(&first), scanned)?.into_iter().map(|(_, entry)| entry).collect()
        };
        let is_wanted = |id, r#type| {
            id >= first
                && (!self.held || r#type == EventType::Held)
                && (self.types.is_empty() || self.types.contains(&r#type))
        };
        let events: Vec<Event> = entries.iter().flat_map(|entry| entry.events_where(is_wanted)).take(limit).collect();
        let (after, more) = match events.get(limit - 1) {
            Some(last) => (last.id, true),
            None => (entries.last().map_or(self.after, |entry| entry.id), entries.len() == scanned),
        };
        Ok(EventPage { events, after, more })
    }
}

/// The running totals, which cost one read.
#[derive(Debug, Serialize, Deserialize)]
pub struct Overview;

impl Operation for Overview {
    type Output = Totals;

    fn run(self, app: &App) -> Result<Totals> {
        Ok(app.store.totals()?)
    }
}
