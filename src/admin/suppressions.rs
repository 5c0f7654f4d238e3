//! The suppression list as a whole: listing it, and releasing in bulk.

use serde::{Deserialize, Serialize};

use super::addresses::change_each;
use super::{Error, Operation, PAGE, Page, Paging, Result, Standing};
use crate::app::App;
use crate::model::{Domain, History, Operator, Source, Time};
use crate::policy;
use crate::store::{HISTORIES, Read};

/// Chooses suppressions. Every condition that is given must hold.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    pub domain: Option<Domain>,
    /// The server that refused, or a domain that it is under.
    pub remote_server: Option<Domain>,
    pub reason: Option<String>,
    pub rule: Option<String>,
    pub sources: Vec<Source>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl Filter {
    /// The domain is not tested here: it is a range of the table.
    fn matches(&self, history: &History, now: Time) -> bool {
        let Some(suppression) = history.suppression_at(now) else { return false };
        let verdict = suppression.verdict.as_ref();
        let refused_by = |domain: &Domain| {
            let server = verdict.and_then(|verdict| verdict.remote_server.as_deref()?.parse::<Domain>().ok());
            let above = server.as_ref().and_then(|server| server.as_str().strip_suffix(domain.as_str()));
            above.is_some_and(|above| above.is_empty() || above.ends_with('.'))
        };
        self.remote_server.as_ref().is_none_or(refused_by)
            && self.reason.as_ref().is_none_or(|reason| reason.eq_ignore_ascii_case(&suppression.reason))
            && self.rule.as_ref().is_none_or(|rule| verdict.is_some_and(|verdict| verdict.rule == *rule))
            && (self.sources.is_empty() || self.sources.contains(&suppression.source))
            && self.since.is_none_or(|since| since <= suppression.since)
            && self.until.is_none_or(|until| suppression.since < until)
    }
}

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
        // The page ends with the last match that it has room for.
        let mut matches = (1..).zip(&histories).filter(|(_, (_, history))| self.filter.matches(history, now));
        let read = matches.nth(limit - 1).map_or(PAGE, |(read, _)| read);
        histories.truncate(read);
        Page::of(histories, read, |histories| {
            let chosen = histories.iter().filter(|(_, history)| self.filter.matches(history, now));
            chosen.map(|(key, history)| Ok(Standing::new(key.address()?, history, now))).collect()
        })
    }
}

/// Releases what a filter chooses, and answers with how those addresses stood before.
///
/// Unless the filter names sources, only bounces are undone: complaints and operators' entries stay.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReleaseMatching {
    pub filter: Filter,
    pub dry_run: bool,
    pub operator: Operator,
    pub paging: Paging,
}

impl Operation for ReleaseMatching {
    type Output = Page<Standing>;

    fn run(self, app: &App) -> Result<Page<Standing>> {
        let Self { mut filter, dry_run, operator, paging } = self;
        if filter == Filter::default() {
            return Err(Error::Invalid("name the addresses to release, or choose them with a filter".into()));
        }
        if filter.sources.is_empty() {
            filter.sources = vec![Source::Bounce, Source::SoftHistory];
        }
        let mut page = List { filter: filter.clone(), paging }.run(app)?;
        if !dry_run && !page.items.is_empty() {
            let addresses = page.items.iter().map(|standing| standing.address.clone()).collect();
            // Tested again inside the transaction, since a complaint may have come in between.
            let released = change_each(app, addresses, &operator, |history, now| {
                if filter.matches(history, now) { policy::release(history, now) } else { Vec::new() }
            })?;
            let mut released = released.iter();
            page.items.retain(|_| released.next().is_some_and(|released| released.changed));
        }
        Ok(page)
    }
}
