//! Listing the suppressed addresses.

use serde::{Deserialize, Serialize};

use super::{Filter, Operation, PAGE, Page, Paging, Result, Standing, known_scope};
use crate::app::App;
use crate::model::{History, Suppression};
use crate::store::{HISTORIES, Read};

/// The suppressed addresses, by domain and then by name. With a scope, those that may not get its mail.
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
        let scope = known_scope(app, &self.filter.scope)?;
        // Without a scope, an address has a row for each of its suppressions, so that an export has them all.
        let chosen = |history: &History| -> Vec<Suppression> {
            let matching = history.suppressions_for(scope, now).filter(|suppression| self.filter.matches(suppression));
            matching.take(scope.map_or(usize::MAX, |_| 1)).cloned().collect()
        };
        let (mut items, mut next) = (Vec::new(), None);
        for (read, (key, history)) in (1..).zip(app.store.scan(span.after(self.paging.after.as_ref()), PAGE)?) {
            for suppression in chosen(&history) {
                items.push(Standing::suppressed(key.address()?, suppression));
            }
            if items.len() >= limit || read == PAGE {
                next = Some(key);
                break;
            }
        }
        Ok(Page { items, next })
    }
}
