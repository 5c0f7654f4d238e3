//! The kinds of failure that somebody's outage can cause, although the address is good.

use crate::model::{Address, Class, Finding, IncidentKind, Reason, Status, big_provider_of};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symptom {
    /// A server called the mailbox dead.
    Refused,
    /// The domain was not found.
    NotFound,
    /// No server of the domain could be looked up or reached, or the message ran out of time without a reply.
    Unreachable,
}

impl Symptom {
    pub fn of(Finding { verdict, .. }: &Finding) -> Option<Self> {
        // Exim says this of a missing user too, but a relay with a broken resolver says it of everyone.
        let is_unrouteable = verdict.rule == "unrouteable" && verdict.status.as_deref() != Some("5.1.1");
        let has_routing_status = || {
            let status = verdict.status.as_ref().and_then(|status| status.parse::<Status>().ok());
            status.is_some_and(|status| matches!((status.subject, status.detail), (4, 1..=4)))
        };
        match (verdict.class, verdict.reason) {
            (Class::Hard | Class::Soft, reason) if reason == Reason::NoSuchDomain || is_unrouteable => {
                Some(Self::NotFound)
            }
            (Class::Hard, _) => Some(Self::Refused),
            (Class::Soft, Reason::ConnectionFailed | Reason::Expired) => Some(Self::Unreachable),
            (Class::Soft, Reason::TemporaryFailure) if verdict.rule == "relay-not-found" || has_routing_status() => {
                Some(Self::Unreachable)
            }
            _ => None,
        }
    }

    /// The kind of incident that would explain it.
    pub fn incident_kind(self) -> IncidentKind {
        if self == Self::Refused { IncidentKind::HardBounces } else { IncidentKind::OurFault }
    }

    /// Whether it says that a domain is gone which surely is not.
    pub fn denies_big_provider(self, address: &Address) -> bool {
        self != Self::Refused && big_provider_of(address).is_some()
    }
}

/// Whether the failure is on the sending side, and so says nothing about the address.
pub fn is_our_fault(address: &Address, finding: &Finding) -> bool {
    Symptom::of(finding).is_some_and(|symptom| {
        symptom.denies_big_provider(address) || symptom != Symptom::Refused && finding.incident.is_some()
    })
}
