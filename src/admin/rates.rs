//! Bounce and complaint rates, in all and by group, from the hourly counts. It never reads the log.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Operation, Result, Stats};
use crate::app::App;
use crate::model::{DAY, GroupDay, Grouping, HOUR, MailCounts, Scope, Time};
use crate::store::{self, RATES, Read};

const MOST_GROUPS: usize = 100;
const HOW_TO_GET_RATES: &str = "No sent mail was counted, so there are no rates. To count it, run `serve --milter` or \
    `serve --policy`, and add it to Postfix.";

/// Shares of the mail sent, from 0 to 1. Null where none was counted.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Rates {
    /// Hard, soft, block and unknown.
    pub bounce_rate: Option<f64>,
    pub hard_bounce_rate: Option<f64>,
    pub complaint_rate: Option<f64>,
}

impl From<MailCounts> for Rates {
    fn from(counts: MailCounts) -> Self {
        let share = |count: i64| (counts.sent > 0).then(|| count as f64 / counts.sent as f64);
        let [bounce_rate, hard_bounce_rate, complaint_rate] =
            [counts.bounces(), counts.hard, counts.complaint].map(share);
        Self { bounce_rate, hard_bounce_rate, complaint_rate }
    }
}

/// One provider, sender, scope or campaign.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct GroupFigures {
    pub by: Grouping,
    /// Null for the mail that has no scope.
    pub name: Option<String>,
    #[serde(flatten)]
    pub counts: MailCounts,
    #[serde(flatten)]
    pub rates: Rates,
    /// The time of its latest message or report.
    pub last_seen: Time,
    /// Those of the last two days in which anything happened.
    pub hours: Vec<HourFigures>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HourFigures {
    pub hour: Time,
    #[serde(flatten)]
    pub counts: MailCounts,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Groups {
    /// The hundred with the most mail.
    pub items: Vec<GroupFigures>,
    /// What to know of these figures, in sentences.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StatsBy {
    pub by: Grouping,
    pub period: Stats,
}

impl Operation for StatsBy {
    type Output = Groups;

    fn run(self, app: &App) -> Result<Groups> {
        let (days, mut notes) = self.period.days(app)?;
        let (scope, recently) = (self.period.scope.as_ref(), app.now() - DAY * 2);
        let total = Total::of(app, days.clone(), scope)?;
        notes.extend(total.note());
        let mut groups = HashMap::<_, (MailCounts, MailCounts, GroupDay)>::new();
        for day in group_days(app, self.by, days, scope) {
            let day = day?;
            let new = || (MailCounts::default(), MailCounts::default(), GroupDay::new(day.group.clone()));
            let (counts, rated, recent) = groups.entry(day.group.name.clone()).or_insert_with(new);
            for &(hour, of_hour) in &day.hours {
                *counts += of_hour;
                total.counted_since.iter().filter(|&&since| since <= hour).for_each(|_| *rated += of_hour);
                if hour + HOUR > recently {
                    recent.add(hour, of_hour);
                }
            }
            recent.last_seen = recent.last_seen.max(day.last_seen);
        }
        let figures = |(name, (counts, rated, recent)): (_, (_, MailCounts, GroupDay))| {
            let hours = recent.hours.into_iter().map(|(hour, counts)| HourFigures { hour, counts }).collect();
            GroupFigures { by: self.by, name, counts, rates: rated.into(), last_seen: recent.last_seen, hours }
        };
        let mut items: Vec<_> =
            groups.into_iter().map(figures).filter(|it| it.counts != MailCounts::default()).collect();
        let size = |GroupFigures { counts, .. }: &GroupFigures| (counts.sent, counts.bounces() + counts.complaint);
        items.sort_by(|a, b| size(b).cmp(&size(a)).then_with(|| a.name.cmp(&b.name)));
        notes.extend(
            (items.len() > MOST_GROUPS).then(|| format!("These are the largest {MOST_GROUPS} of {}.", items.len())),
        );
        items.truncate(MOST_GROUPS);
        Ok(Groups { items, notes })
    }
}

/// All the mail of a period.
pub(super) struct Total {
    /// The first hour in which sent mail was counted.
    counted_since: Option<Time>,
    /// From then on, since earlier reports are on mail that was not counted.
    pub counts: MailCounts,
    has_earlier_reports: bool,
}

impl Total {
    pub fn of(app: &App, days: RangeInclusive<u32>, scope: Option<&Scope>) -> store::Result<Self> {
        Ok(Self::of_hours(hours(app, days, scope)?))
    }

    fn of_hours(hours: BTreeMap<Time, MailCounts>) -> Self {
        let counted_since = hours.iter().find(|(_, counts)| counts.sent > 0).map(|(&hour, _)| hour);
        let mut counts = MailCounts::default();
        hours.values().skip_while(|counts| counts.sent == 0).for_each(|&of_hour| counts += of_hour);
        Self { counted_since, counts, has_earlier_reports: hours.values().next().is_some_and(|first| first.sent == 0) }
    }

    pub fn note(&self) -> Option<String> {
        match self.counted_since {
            None => Some(HOW_TO_GET_RATES.into()),
            Some(since) => self
                .has_earlier_reports
                .then(|| format!("The rates start at {since}, with the first sent mail that was counted.")),
        }
    }
}

/// The mail from the hour of `since` until now, as far as rates can be worked out from it.
pub fn total_since(app: &App, since: Time) -> store::Result<MailCounts> {
    let mut hours = hours(app, since.day()..=app.now().day(), None)?;
    hours.retain(|&hour, _| hour + HOUR > since);
    Ok(Total::of_hours(hours).counts)
}

fn hours(app: &App, days: RangeInclusive<u32>, scope: Option<&Scope>) -> store::Result<BTreeMap<Time, MailCounts>> {
    let mut hours = BTreeMap::<_, MailCounts>::new();
    for day in group_days(app, Grouping::Scope, days, scope) {
        day?.hours.into_iter().for_each(|(hour, counts)| *hours.entry(hour).or_default() += counts);
    }
    Ok(hours)
}

fn group_days(
    app: &App,
    by: Grouping,
    days: RangeInclusive<u32>,
    scope: Option<&Scope>,
) -> impl Iterator<Item = store::Result<GroupDay>> {
    let span = RATES.all().from(&(by, u64::from(*days.start()))).before(&(by, u64::from(*days.end()) + 1));
    let is_other = move |day: &GroupDay| scope.is_some_and(|scope| day.group.scope.as_ref() != Some(scope));
    app.store.scan_all(span).map(|day| day.map(|(_, day)| day)).filter(move |day| !day.as_ref().is_ok_and(is_other))
}
