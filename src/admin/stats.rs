//! What happened in a period, from the daily tallies, and how things stand now. It never reads the log.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use utoipa::{IntoParams, ToSchema};

use super::rates::Total;
use super::{Error, Lag, Lags, Operation, Rates, Result, known_scope};
use crate::app::App;
use crate::model::{Class, DAY, Fact, HOW_TO_VERIFY, Reason, SHEETS, Scope, Sheet, Time};
use crate::store::{self, Read, TALLIES, Totals};

const DEFAULT_DAYS: u32 = 30;
const TOP: usize = 10;
/// Over a long period, the rarest facts beyond this many are dropped.
const MOST_FACTS: usize = 50_000;

/// The period is the whole days, in UTC, that these times touch.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct Stats {
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Only the mail of this scope.
    pub scope: Option<Scope>,
}

pub type ByClass = BTreeMap<Class, u64>;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Figures {
    pub since: Time,
    /// Not included.
    pub until: Time,
    /// The recipients of the mail that the milter or the policy service let through.
    pub sent: u64,
    #[serde(flatten)]
    pub rates: Rates,
    /// What to know of these figures, in sentences.
    pub notes: Vec<String>,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub classes: ByClass,
    pub days: Vec<Day>,
    pub reasons: Vec<ReasonCount>,
    pub domains: Vec<DomainCount>,
    pub blockers: Vec<BlockerCount>,
    pub unrecognised: Vec<DiagnosticCount>,
    pub suppressed: u64,
    pub pending_retries: u64,
    pub dead_letters: u64,
    pub held: u64,
    /// Present while reports are held.
    pub to_verify: Option<String>,
    pub webhooks: Vec<Lag>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Day {
    pub date: String,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub classes: ByClass,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ReasonCount {
    pub class: Class,
    pub reason: Reason,
    pub count: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DomainCount {
    pub domain: String,
    pub count: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct BlockerCount {
    pub by: String,
    pub reason: Reason,
    pub status: Option<String>,
    pub count: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DiagnosticCount {
    pub diagnostic: String,
    pub class: Class,
    pub count: u64,
}

impl Operation for Stats {
    type Output = Figures;

    fn run(self, app: &App) -> Result<Figures> {
        let (days, mut notes) = self.days(app)?;
        let ((first, last), total) = (days.clone().into_inner(), Total::of(app, days, self.scope.as_ref())?);
        notes.extend(total.note());
        let Totals { suppressed, held, retries, dead_letters, .. } = app.store.totals()?;
        let mut figures = Figures {
            since: Time::start_of_day(first),
            until: Time::start_of_day(last) + DAY,
            sent: total.counts.sent.unsigned_abs(),
            rates: total.counts.into(),
            notes,
            classes: none_yet(),
            suppressed,
            pending_retries: retries,
            dead_letters,
            held,
            to_verify: (held > 0).then(|| HOW_TO_VERIFY.into()),
            webhooks: Lags.run(app)?,
            ..Figures::default()
        };
        let mut facts = BTreeMap::new();
        for day in first..=last {
            let mut classes = none_yet();
            for (fact, count) in self.sheets(app, day.into())?.into_iter().flat_map(Sheet::into_counts) {
                if let Fact::Reason(class, _) = fact {
                    *classes.entry(class).or_default() += count;
                    *figures.classes.entry(class).or_default() += count;
                }
                *facts.entry(fact).or_default() += count;
            }
            figures.days.push(Day { date: Time::start_of_day(day).utc().date_naive().to_string(), classes });
            if facts.len() > MOST_FACTS * 2 {
                facts = commonest_first(facts).take(MOST_FACTS).collect();
            }
        }
        commonest_first(facts).for_each(|(fact, count)| figures.list(fact, count));
        Ok(figures)
    }
}

impl Stats {
    fn sheets(&self, app: &App, day: u64) -> store::Result<Vec<Sheet>> {
        if self.scope.is_none() {
            return app.store.scan_all(TALLIES.all().within(&day)).map(|sheet| Ok(sheet?.1)).collect();
        }
        let keys: Vec<_> = (0..SHEETS).map(|sheet| ((day, sheet), self.scope.clone())).collect();
        Ok(app.store.get_many(TALLIES, &keys)?.into_iter().flatten().collect())
    }

    /// Those for which counts are kept, and a note if that cuts the period short.
    pub(super) fn days(&self, app: &App) -> Result<(RangeInclusive<u32>, Vec<String>)> {
        known_scope(app, &self.scope)?;
        let now = app.now();
        let last = self.until.map_or(now, |until| now.min(Time::from_millis(until.millis().saturating_sub(1)))).day();
        let first = self.since.map_or(last.saturating_sub(DEFAULT_DAYS - 1), Time::day);
        let oldest_kept = now - app.config.retention.events;
        let date = oldest_kept.utc().date_naive();
        if last < oldest_kept.day() {
            return Err(Error::Invalid(format!("counts go back only to {date}, as retention.events says")));
        }
        if first > last {
            return Err(Error::Invalid("the period starts after its end, or in the future".into()));
        }
        let note = || format!("Counts go back only to {date}, as retention.events says.");
        let is_cut_short = self.since.is_some() && first < oldest_kept.day();
        Ok((first.max(oldest_kept.day())..=last, is_cut_short.then(note).into_iter().collect()))
    }
}

impl Figures {
    fn list(&mut self, fact: Fact, count: u64) {
        fn push<T>(list: &mut Vec<T>, item: T) {
            list.extend((list.len() < TOP).then_some(item));
        }
        match fact {
            Fact::Reason(Class::Delivered, _) => {}
            Fact::Reason(class, reason) => push(&mut self.reasons, ReasonCount { class, reason, count }),
            Fact::Domain(domain) => push(&mut self.domains, DomainCount { domain, count }),
            Fact::Blocked { by, reason, status } => {
                push(&mut self.blockers, BlockerCount { by, reason, status, count })
            }
            Fact::Unrecognised { diagnostic, class } => {
                push(&mut self.unrecognised, DiagnosticCount { diagnostic, class, count })
            }
        }
    }
}

fn none_yet() -> ByClass {
    Class::iter().map(|class| (class, 0)).collect()
}

fn commonest_first(facts: BTreeMap<Fact, u64>) -> impl Iterator<Item = (Fact, u64)> {
    let mut facts: Vec<_> = facts.into_iter().collect();
    facts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    facts.into_iter()
}
