//! Choosing among suppressions, or among the reports behind dead letters and incidents.

use serde::{Deserialize, Serialize};

use crate::model::{Address, Class, Domain, Entry, Scope, Source, Suppression, Time, Verdict};

/// Every condition that is given must hold.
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
    pub incident: Option<u64>,
    pub scope: Option<Scope>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The domain is not tested here: it is a range of the table. Nor is the scope, which each operation reads its own way.
    pub(super) fn matches(&self, suppression: &Suppression) -> bool {
        let Suppression { source, reason, since, verdict, incident, .. } = suppression;
        self.matches_cause(Some(*source), reason, *since, *incident) && self.matches_verdict(verdict.as_ref())
    }

    /// A hard bounce has the source `bounce`, and no other report has one.
    pub(super) fn matches_report(&self, Entry { address, finding, at, .. }: &Entry) -> bool {
        let Some(finding) = finding else { return false };
        let source = (finding.verdict.class == Class::Hard).then_some(Source::Bounce);
        self.domain.as_ref().is_none_or(|domain| address.as_ref().map(Address::domain) == Some(domain.as_str()))
            && self.matches_cause(source, finding.verdict.reason.into(), *at, finding.incident_id())
            && self.matches_verdict(Some(&finding.verdict))
            && (self.scope.is_none() || self.scope == finding.scope)
    }

    fn matches_cause(&self, source: Option<Source>, reason: &str, at: Time, incident: Option<u64>) -> bool {
        self.reason.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(reason))
            && (self.sources.is_empty() || source.is_some_and(|source| self.sources.contains(&source)))
            && self.since.is_none_or(|since| since <= at)
            && self.until.is_none_or(|until| at < until)
            && (self.incident.is_none() || self.incident == incident)
    }

    fn matches_verdict(&self, verdict: Option<&Verdict>) -> bool {
        let refused_by = |domain: &Domain| {
            let server = verdict.and_then(|verdict| verdict.remote_server.as_deref()?.parse::<Domain>().ok());
            let above = server.as_ref().and_then(|server| server.as_str().strip_suffix(domain.as_str()));
            above.is_some_and(|above| above.is_empty() || above.ends_with('.'))
        };
        self.remote_server.as_ref().is_none_or(refused_by)
            && self.rule.as_ref().is_none_or(|rule| verdict.is_some_and(|verdict| verdict.rule == *rule))
    }
}
