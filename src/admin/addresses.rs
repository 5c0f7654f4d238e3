//! Asking after addresses, and suppressing them by hand.

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::{Operation, Result, check_remark, entry_by};
use crate::app::App;
use crate::model::{Address, Effect, Entry, Evidence, History, Operator, Source, Suppression, Time};
use crate::policy;
use crate::store::{HISTORIES, Read, Transaction};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Ok,
    /// May be mailed; a message to it awaits a retry.
    Retrying,
    Suppressed,
}

/// The answer to "may I mail this address?".
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Standing {
    pub address: Address,
    pub status: Status,
    pub reason: Option<String>,
    pub next_retry_at: Option<Time>,
    #[serde(flatten)]
    pub details: SuppressionDetails,
}

/// What a suppression rests on. Empty for an address that has none.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Grounds)]
pub struct SuppressionDetails {
    pub source: Option<Source>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// True if it lapses at `until`, unless a later bounce confirms it.
    pub provisional: Option<bool>,
    /// The id of the incident that caused it.
    pub incident: Option<u64>,
    /// The enhanced status code.
    pub code: Option<String>,
    pub diagnostic: Option<String>,
    pub rule: Option<String>,
    pub remote_server: Option<String>,
    pub evidence: Option<Evidence>,
    pub note: Option<String>,
}

impl Standing {
    pub fn new(address: Address, history: &History, now: Time) -> Self {
        let Some(suppression) = history.suppression_at(now).cloned() else {
            let next = history.waiting().min_by_key(|message| message.due_at);
            return Self {
                address,
                status: if next.is_some() { Status::Retrying } else { Status::Ok },
                reason: next.map(|message| message.reason.to_string()),
                next_retry_at: next.map(|message| message.due_at),
                details: SuppressionDetails::default(),
            };
        };
        let Suppression { source, reason, since, until, verdict, evidence, note, provisional, incident } = suppression;
        let mut details = SuppressionDetails {
            source: Some(source),
            since: Some(since),
            until,
            provisional: provisional.then_some(true),
            incident,
            evidence,
            note,
            ..SuppressionDetails::default()
        };
        if let Some(verdict) = verdict {
            let (diagnostic, rule) = (Some(verdict.diagnostic), Some(verdict.rule));
            details = SuppressionDetails {
                code: verdict.status,
                diagnostic,
                rule,
                remote_server: verdict.remote_server,
                ..details
            };
        }
        Self { address, status: Status::Suppressed, reason: Some(reason), next_retry_at: None, details }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check(pub Vec<Address>);

impl Operation for Check {
    type Output = Vec<Standing>;

    fn run(self, app: &App) -> Result<Vec<Standing>> {
        let (histories, now) = (app.store.get_many(HISTORIES, &self.0)?, app.now());
        let standing =
            |(address, history): (_, Option<History>)| Standing::new(address, &history.unwrap_or_default(), now);
        Ok(self.0.into_iter().zip(histories).map(standing).collect())
    }
}

/// For many addresses at once, with nothing but a yes or a no.
#[derive(Debug, Serialize, Deserialize)]
pub struct AreSuppressed(pub Vec<Address>);

impl Operation for AreSuppressed {
    type Output = Vec<bool>;

    fn run(self, app: &App) -> Result<Vec<bool>> {
        let now = app.now();
        let is_suppressed =
            |history: &Option<History>| history.as_ref().and_then(|it| it.suppression_at(now)).is_some();
        Ok(app.store.get_many(HISTORIES, &self.0)?.iter().map(is_suppressed).collect())
    }
}

/// An address after a change by hand.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Changed {
    #[serde(flatten)]
    pub standing: Standing,
    /// False if it already was as asked.
    pub changed: bool,
    /// How many of its dead letters were revived, if that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revived: Option<u64>,
}

impl Changed {
    /// Makes the change, and logs it as `entry`.
    pub(super) fn by(
        transaction: &mut Transaction,
        address: Address,
        entry: Entry,
        change: impl FnOnce(&mut History) -> Vec<Effect>,
    ) -> Result<Self> {
        let logged = transaction.decide(&address, entry, |history, _| change(history))?;
        let history = transaction.get(HISTORIES, &address)?.unwrap_or_default();
        let standing = Standing::new(address, &history, logged.logged_at);
        Ok(Self { standing, changed: !logged.effects.is_empty(), revived: None })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Suppress {
    pub addresses: Vec<Address>,
    pub reason: Option<String>,
    pub operator: Operator,
}

impl Operation for Suppress {
    type Output = Vec<Changed>;

    fn run(self, app: &App) -> Result<Vec<Changed>> {
        let reason = self.reason.unwrap_or_else(|| "manual".into());
        check_remark("reason", &reason)?;
        let entry = entry_by(&self.operator, app)?;
        let suppression = Suppression::stated(Source::Manual, reason, entry.at, self.operator.note);
        app.store.write(|transaction| {
            transaction.prefetch(HISTORIES, &self.addresses)?;
            let suppress = |history: &mut History| policy::suppress(history, suppression.clone(), entry.at);
            self.addresses
                .into_iter()
                .map(|address| Changed::by(transaction, address, entry.clone(), suppress))
                .collect()
        })
    }
}
