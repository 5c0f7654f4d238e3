//! Repeats a filtered read until its page is full, so that an HTTP client needs fewer requests.

use serde::{Deserialize, Serialize};

use super::{EventPage, Events, Operation, PAGE, Page, Paged, Paging, Result};
use crate::app::App;

/// Each reads at most [`PAGE`] records.
const MOST_READS: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct FullPage<O>(pub O);

impl<O: Paged> Operation for FullPage<O> {
    type Output = O::Output;

    fn run(self, app: &App) -> Result<Page<O::Item>> {
        let Self(mut operation) = self;
        let (limit, mut page) = (operation.paging().limit(), Page { items: Vec::new(), next: None });
        for _ in 0..MOST_READS {
            let Page { items, next } = operation.clone().run(app)?;
            page.items.extend(items);
            page.next = next;
            if page.next.is_none() || page.items.len() >= limit {
                break;
            }
            *operation.paging() = Paging { after: page.next.clone(), limit: Some(limit - page.items.len()) };
        }
        Ok(page)
    }
}

impl Operation for FullPage<Events> {
    type Output = EventPage;

    fn run(self, app: &App) -> Result<EventPage> {
        let Self(wanted) = self;
        let limit = wanted.limit.unwrap_or(PAGE);
        let mut page = EventPage { events: Vec::new(), after: wanted.after, more: true };
        for _ in 0..MOST_READS {
            let rest = Events { after: page.after, limit: Some(limit - page.events.len()), ..wanted.clone() };
            let EventPage { events, after, more } = rest.run(app)?;
            page.events.extend(events);
            page = EventPage { after, more, ..page };
            if !more || page.events.len() >= limit {
                break;
            }
        }
        Ok(page)
    }
}
