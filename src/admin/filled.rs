//! Pages for a client to whom each one costs a request: reading goes on, within a bound, until the page is full.

use serde::{Deserialize, Serialize};

use super::events::{EventPage, Events};
use super::{Operation, PAGE, Page, Paged, Paging, Result};
use crate::service::Service;

/// Each reads at most [`PAGE`] records.
const MOST_READS: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Filled<O>(pub O);

impl<O: Paged> Operation for Filled<O> {
    type Output = O::Output;

    fn run(self, service: &Service) -> Result<Page<O::Item>> {
        let Self(mut operation) = self;
        let (limit, mut filled) = (operation.paging().limit(), Page { items: Vec::new(), next: None });
        for _ in 0..MOST_READS {
            let Page { items, next } = operation.clone().run(service)?;
            filled.items.extend(items);
            filled.next = next;
            if filled.next.is_none() || filled.items.len() >= limit {
                break;
            }
            *operation.paging() = Paging { after: filled.next.clone(), limit: Some(limit - filled.items.len()) };
        }
        Ok(filled)
    }
}

impl Operation for Filled<Events> {
    type Output = EventPage;

    fn run(self, service: &Service) -> Result<EventPage> {
        let Self(wanted) = self;
        let limit = wanted.limit.unwrap_or(PAGE);
        let mut filled = EventPage { events: Vec::new(), after: wanted.after, more: true };
        for _ in 0..MOST_READS {
            let rest = Events { after: filled.after, limit: Some(limit - filled.events.len()), ..wanted.clone() };
            let EventPage { events, after, more } = rest.run(service)?;
            filled.events.extend(events);
            filled = EventPage { after, more, ..filled };
            if !more || filled.events.len() >= limit {
                break;
            }
        }
        Ok(filled)
    }
}
