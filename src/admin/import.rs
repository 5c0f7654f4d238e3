//! Suppressing the rows of a list, one batch in each commit.
//!
//! Repeating an import changes nothing, and undoes no release. It is logged as a whole; only an address whose retries
//! it cancels gets events of its own.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::{LONGEST_REMARK, Operation, Result, entry_by, known_scope};
use crate::app::App;
use crate::config::Config;
use crate::model::{
    Address, Effect, Entry, Evidence, History, Operator, SECOND, Scope, Source, Suppression, Time, Verdict, clip,
};
use crate::policy;
use crate::store::{HISTORIES, Read};

/// A row that says "do not mail".
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listed {
    pub address: Address,
    pub reason: Option<String>,
    pub since: Option<Time>,
    /// Earlier than `since` where the list names no time zone.
    pub not_before: Option<Time>,
    pub until: Option<Time>,
    pub note: Option<String>,
    pub origin: Option<Box<Exported>>,
}

impl Listed {
    /// Roughly what it takes in memory.
    pub fn size(&self) -> usize {
        let verdict = self.origin.as_ref().and_then(|origin| origin.verdict.as_ref());
        let texts = self.reason.iter().chain(&self.note).chain(verdict.map(|verdict| &verdict.diagnostic));
        let origin = self.origin.as_ref().map_or(0, |_| size_of::<Exported>());
        size_of::<Self>() + origin + self.address.as_str().len() + texts.map(String::len).sum::<usize>()
    }
}

/// The details that only a row of our own export has.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Exported {
    pub source: Source,
    pub verdict: Option<Verdict>,
    pub evidence: Option<Evidence>,
    pub provisional: bool,
    pub incident: Option<u64>,
    pub scope: Option<Scope>,
}

/// What became of the rows.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct RowCounts {
    pub imported: u64,
    pub already_suppressed: u64,
    pub released: u64,
    pub allowed: u64,
    pub expired: u64,
    pub retries_cancelled: u64,
}

impl AddAssign for RowCounts {
    fn add_assign(&mut self, other: Self) {
        self.imported += other.imported;
        self.already_suppressed += other.already_suppressed;
        self.released += other.released;
        self.allowed += other.allowed;
        self.expired += other.expired;
        self.retries_cancelled += other.retries_cancelled;
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Import {
    /// The rows of one address follow each other.
    pub rows: Vec<Listed>,
    /// For the rows that give none.
    pub reason: String,
    /// Limits all the rows to this scope.
    pub scope: Option<Scope>,
    pub operator: Operator,
    pub mode: Mode,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    DryRun,
    /// A later batch will log this one.
    Quiet,
    /// Logs this batch, with the addresses that quiet ones imported.
    Logged {
        earlier: u64,
    },
}

impl Operation for Import {
    type Output = RowCounts;

    fn run(self, app: &App) -> Result<RowCounts> {
        let (entry, config) = (entry_by(&self.operator, app)?, &app.config);
        known_scope(app, &self.scope)?;
        if self.mode == Mode::DryRun {
            let histories = app.store.get_many(HISTORIES, self.rows.iter().map(|row| &row.address))?;
            return Ok(self.dry_run(histories, config, entry.at));
        }
        app.store.write(|transaction| {
            let mut tally = RowCounts::default();
            transaction.prefetch(HISTORIES, self.rows.iter().map(|row| &row.address))?;
            for row in &self.rows {
                let effects = transaction
                    .amend(&row.address, |history| self.admit(row, history, config, entry.at, &mut tally))?;
                if effects.iter().any(|effect| matches!(effect, Effect::RetriesCancelled { .. })) {
                    transaction.decide(&row.address, entry.clone(), |_, _| effects)?;
                }
            }
            if let Mode::Logged { earlier } = self.mode
                && let count @ 1.. = earlier + tally.imported
            {
                transaction.log(&mut Entry { effects: vec![Effect::Imported { count }], ..entry })?;
            }
            Ok(tally)
        })
    }
}

impl Import {
    /// What would happen, given the history of each row's address. Rows beyond the last history have none.
    pub fn dry_run(&self, histories: Vec<Option<History>>, config: &Config, now: Time) -> RowCounts {
        let (mut tally, mut histories) = (RowCounts::default(), histories.into_iter());
        for rows in self.rows.chunk_by(|one, other| one.address == other.address) {
            let mut history = histories.nth(rows.len() - 1).flatten().unwrap_or_default();
            rows.iter().for_each(|row| drop(self.admit(row, &mut history, config, now, &mut tally)));
        }
        tally
    }

    fn admit(
        &self,
        row: &Listed,
        history: &mut History,
        config: &Config,
        now: Time,
        tally: &mut RowCounts,
    ) -> Vec<Effect> {
        let suppression = self.suppression(row, now);
        // Only a row that is surely newer than a release counts against it.
        let decided_at = row.not_before.filter(|&time| time <= now).unwrap_or_default() - SECOND;
        let stands = history.suppressions_for(None, now).find(|stands| stands.scope == suppression.scope);
        let outcome = if stands.is_some_and(|stands| stands.until.is_none() && row.until.is_some()) {
            &mut tally.already_suppressed
        } else if row.until.is_some_and(|until| until <= now) {
            &mut tally.expired
        } else if stands.is_none() && policy::predates_release(decided_at, history, now) {
            &mut tally.released
        } else if stands.is_none() && suppression.source < Source::Manual && config.allows(&row.address) {
            &mut tally.allowed
        } else {
            let waiting = history.waiting().count();
            let effects = policy::suppress(history, suppression, now);
            if !effects.is_empty() {
                tally.imported += 1;
                tally.retries_cancelled += (waiting - history.waiting().count()) as u64;
                return effects;
            }
            &mut tally.already_suppressed
        };
        *outcome += 1;
        Vec::new()
    }

    fn suppression(&self, row: &Listed, now: Time) -> Suppression {
        let bounded = |text: &String| clip(text, LONGEST_REMARK).to_owned();
        let origin = row.origin.as_deref();
        let verdict = origin.and_then(|origin| origin.verdict.as_ref()).map(|verdict| Verdict {
            status: verdict.status.as_ref().map(bounded),
            diagnostic: bounded(&verdict.diagnostic),
            rule: bounded(&verdict.rule),
            remote_server: verdict.remote_server.as_ref().map(bounded),
            ..*verdict
        });
        Suppression {
            source: origin.map_or(Source::Import, |origin| origin.source),
            reason: bounded(row.reason.as_ref().unwrap_or(&self.reason)),
            since: row.since.unwrap_or(now),
            until: row.until,
            verdict,
            evidence: origin.and_then(|origin| origin.evidence),
            note: row.note.as_ref().or(self.operator.note.as_ref().filter(|_| origin.is_none())).map(bounded),
            provisional: origin.is_some_and(|origin| origin.provisional) && row.until.is_some(),
            incident: origin.and_then(|origin| origin.incident),
            scope: self.scope.clone().or_else(|| origin?.scope.clone()),
        }
    }
}
