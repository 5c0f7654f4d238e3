//! Listing the suppressed addresses.

use serde::{Deserialize, Serialize};

use super::{Filter, Operation, PAGE, Page, Paging, Result, Standing};
use crate::app::App;
use crate::model::History;
use crate::store::{HISTORIES, Read};

/// The suppressed addresses, by domain and then by name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct List {
    pub filter: Filter,
    pub paging: Paging,
}

impl Operation for List {
    type Output = Page<Standing>;

    fn run(self, app: &App) -> Result<Page<Standing>> {
        let (now, limit) = (app.now(), self.paging.limit());
        let span = self.filter.domain.as_ref().map_or(HISTORIES.all(), |domain| HISTORIES.all().within(domain));
        let mut histories = app.store.scan(span.after(self.paging.after.as_ref()), PAGE)?;
        let is_chosen = |history: &History| history.suppression_at(now).is_some_and(|it| self.filter.matches(it));
        // The page ends with the last match that it has room for.
        let mut matches = (1..).zip(&histories).filter(|(_, (_, history))| is_chosen(history));
        let read = matches.nth(limit - 1).map_or(PAGE, |(read, _)| read);
        histories.truncate(read);
        Page::of(histories, read, |histories| {
            let chosen = histories.iter().filter(|(_, history)| is_chosen(history));
            chosen.map(|(key, history)| Ok(Standing::new(key.address()?, history, now))).collect()
        })
    }
}
