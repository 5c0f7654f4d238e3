//! `stats --by`: the mail sent and its rates, a row for each group.

use serde::Serialize;

use super::Context;
use super::output::{Tabular, shortened, warn};
use crate::admin::{GroupFigures, Groups, HourFigures, Rates, StatsBy};
use crate::model::MailCounts;
use crate::server::control::Access;

pub fn run(stats: StatsBy, hourly: bool, context: &mut Context) -> anyhow::Result<()> {
    let nothing = format!("No mail with a {} was counted in that period.", stats.by);
    let (Groups { items, notes }, output) = (context.client(Access::Existing).call(stats)?, &mut context.output);
    if hourly {
        let rows =
            |GroupFigures { name, hours, .. }| hours.into_iter().map(move |hour| Hour { name: name.clone(), hour });
        let hours = items.into_iter().flat_map(rows);
        output.rows(&hours.collect::<Vec<_>>())?;
    } else {
        output.rows(&items)?;
    }
    output.remark_if_empty(&nothing);
    // Also with --json, whose lines have no place for them.
    notes.iter().for_each(warn);
    Ok(())
}

/// Of bounces, hard bounces and complaints.
pub fn percentages(Rates { bounce_rate, hard_bounce_rate, complaint_rate }: &Rates) -> [String; 3] {
    [bounce_rate, hard_bounce_rate, complaint_rate]
        .map(|rate| rate.map_or("-".into(), |rate| format!("{:.2}%", rate * 100.0)))
}

fn cells(name: &Option<String>, counts: &MailCounts, rates: &Rates, time: String) -> Vec<String> {
    let name = name.as_deref().map_or("(none)".into(), shortened);
    let counts = [counts.sent, counts.bounces(), counts.hard, counts.complaint].map(|count| count.to_string());
    [name].into_iter().chain(counts).chain(percentages(rates)).chain([time]).collect()
}

impl Tabular for GroupFigures {
    const COLUMNS: &[&str] =
        &["NAME", "SENT", "BOUNCES", "HARD", "COMPLAINTS", "BOUNCE RATE", "HARD RATE", "COMPLAINT RATE", "LAST SEEN"];

    fn cells(&self) -> Vec<String> {
        cells(&self.name, &self.counts, &self.rates, self.last_seen.to_string())
    }
}

#[derive(Serialize)]
struct Hour {
    name: Option<String>,
    #[serde(flatten)]
    hour: HourFigures,
}

impl Tabular for Hour {
    const COLUMNS: &[&str] =
        &["NAME", "SENT", "BOUNCES", "HARD", "COMPLAINTS", "BOUNCE RATE", "HARD RATE", "COMPLAINT RATE", "HOUR"];

    fn cells(&self) -> Vec<String> {
        cells(&self.name, &self.hour.counts, &self.hour.counts.into(), self.hour.hour.to_string())
    }
}
