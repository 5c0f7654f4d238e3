//! Asking after addresses, and suppressing them by hand.

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::{Operation, Result, check_remark, entry_by, known_scope};
use crate::app::App;
use crate::model::{Address, Effect, Entry, Evidence, History, Operator, Scope, Source, Suppression, Time};
use crate::outgoing::{self, Known};
use crate::policy;
use crate::store::Transaction;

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
    /// The only scope that it applies to.
    pub scope: Option<Scope>,
    /// True if it is the address's whole domain that is suppressed.
    pub whole_domain: Option<bool>,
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
    /// For mail of `scope`. Without one, every suppression applies.
    pub fn new(address: Address, known: &Known, scope: Option<&Scope>, now: Time) -> Self {
        if let Some((suppression, is_domains)) = known.suppression(scope, now) {
            let mut standing = Self::suppressed(address, suppression.clone());
            standing.details.whole_domain = is_domains.then_some(true);
            return standing;
        }
        let next = known.own.waiting().min_by_key(|message| message.due_at);
        Self {
            address,
            status: if next.is_some() { Status::Retrying } else { Status::Ok },
            reason: next.map(|message| message.reason.to_string()),
            next_retry_at: next.map(|message| message.due_at),
            details: SuppressionDetails::default(),
        }
    }

    pub(super) fn suppressed(address: Address, suppression: Suppression) -> Self {
        let Suppression { source, reason, since, until, verdict, evidence, note, provisional, incident, scope } =
            suppression;
        let mut details = SuppressionDetails {
            source: Some(source),
            scope,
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

/// For mail without a scope. Its form never changes, so that scripts keep working while `serve` is being upgraded.
#[derive(Debug, Serialize, Deserialize)]
pub struct Check(pub Vec<Address>);

impl Operation for Check {
    type Output = Vec<Standing>;

    fn run(self, app: &App) -> Result<Vec<Standing>> {
        CheckInScope { addresses: self.0, scope: None }.run(app)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckInScope {
    pub addresses: Vec<Address>,
    pub scope: Option<Scope>,
}

impl Operation for CheckInScope {
    type Output = Vec<Standing>;

    fn run(self, app: &App) -> Result<Vec<Standing>> {
        let (scope, now) = (known_scope(app, &self.scope)?, app.now());
        let known = outgoing::look_up(&app.store, &self.addresses)?;
        Ok(self
            .addresses
            .into_iter()
            .zip(known)
            .map(|(address, known)| Standing::new(address, &known, scope, now))
            .collect())
    }
}

/// For many addresses at once, with nothing but a yes or a no.
#[derive(Debug, Serialize, Deserialize)]
pub struct AreSuppressed {
    pub addresses: Vec<Address>,
    pub scope: Option<Scope>,
}

impl Operation for AreSuppressed {
    type Output = Vec<bool>;

    fn run(self, app: &App) -> Result<Vec<bool>> {
        let (scope, now) = (known_scope(app, &self.scope)?, app.now());
        let known = outgoing::look_up(&app.store, &self.addresses)?;
        Ok(known.iter().map(|known| known.suppression(scope, now).is_some()).collect())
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
        let known = Known::of(transaction, &address)?;
        let standing = Standing::new(address, &known, logged.scope.as_ref(), logged.logged_at);
        Ok(Self { standing, changed: !logged.effects.is_empty(), revived: None })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Suppress {
    pub addresses: Vec<Address>,
    pub reason: Option<String>,
    pub scope: Option<Scope>,
    pub operator: Operator,
}

impl Operation for Suppress {
    type Output = Vec<Changed>;

    fn run(self, app: &App) -> Result<Vec<Changed>> {
        let reason = self.reason.unwrap_or_else(|| "manual".into());
        check_remark("reason", &reason)?;
        let entry = Entry { scope: known_scope(app, &self.scope)?.cloned(), ..entry_by(&self.operator, app)? };
        let stated = Suppression::stated(Source::Manual, reason, entry.at, self.operator.note);
        let suppression = Suppression { scope: self.scope, ..stated };
        app.store.write(|transaction| {
            outgoing::prefetch(transaction, &self.addresses)?;
            let suppress = |history: &mut History| policy::suppress(history, suppression.clone(), entry.at);
            self.addresses
                .into_iter()
                .map(|address| Changed::by(transaction, address, entry.clone(), suppress))
                .collect()
        })
    }
}
