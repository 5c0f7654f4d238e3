//! Weighs a report's evidence for each of its recipients, and decides between holding and applying.

use std::net::IpAddr;

use super::attribution::{SignedPaths, attribute};
use super::network::Route;
use super::return_path::SigningKey;
use crate::config::{Trust, Unverified};
use crate::model::{Doubt, Entry, Envelope, Evidence, NetworkFault, Outside, Recipient, Report, Time};

/// The evidence of a report's return paths and of its way through the network. DKIM is checked later, if at all, because
/// it can cost a DNS query.
pub struct Weighing {
    paths: SignedPaths,
    /// Absent if an operator vouches for it.
    route: Option<Route>,
    /// The host that it came from, which the strangers' budget charges. Absent if an operator vouches for it.
    pub sender: Option<IpAddr>,
    pub stayed_inside: bool,
}

impl Weighing {
    /// Also lets the return path say whose report it is. Without an envelope, an operator has handed it in.
    pub fn of(report: &mut Report, envelope: Option<&Envelope>, keys: &[SigningKey], trust: &Trust, now: Time) -> Self {
        let paths = attribute(report, envelope.map_or(&[], |envelope| &envelope.recipients), keys, now);
        let route = envelope.map(|envelope| Route::of(report, envelope.peer, trust));
        let outside = route.as_ref().and_then(|route| route.outside.as_ref());
        let sender = outside.and_then(NetworkFault::stranger).or(envelope.map(|envelope| envelope.peer));
        Self { paths, sender, stayed_inside: outside.is_none(), route }
    }

    pub fn evidence_for(&self, recipient: &Recipient) -> (Evidence, Option<Doubt>, Option<Outside>) {
        let network = self.route.as_ref().map(|route| route.vouches_for(recipient));
        match (self.paths.proven.contains(&recipient.address), network) {
            (true, Some(Err(_))) => (Evidence::SignedReturnPath, None, Some(Outside::First)),
            (true, _) => (Evidence::SignedReturnPath, None, None),
            (false, None) => (Evidence::Operator, None, None),
            (false, Some(Ok(()))) => (Evidence::TrustedNetwork, None, None),
            (false, Some(Err(fault))) => {
                (Evidence::Unverified, Some(Doubt::NoEvidence(fault, self.paths.fault.clone())), None)
            }
        }
    }
}

/// Whether a report with this evidence is applied. Otherwise it is held.
pub fn is_believed(evidence: Evidence, trust: &Trust) -> bool {
    evidence != Evidence::Unverified || trust.unverified == Unverified::Apply
}

/// Whether a new reading of `entry` is applied. A setting that has changed since does not let a held report through.
pub fn is_believed_again(entry: &Entry, evidence: Evidence, trust: &Trust) -> bool {
    (entry.is_applied() || evidence != Evidence::Unverified) && is_believed(evidence, trust)
}

/// The evidence for a recipient who is found only when the message of `entry` is read again.
///
/// The trusted networks may have grown since it arrived, and that must not vouch for it.
pub fn evidence_on_arrival(entry: &Entry, today: Evidence) -> Evidence {
    let had = entry.finding.as_ref().map(|finding| finding.evidence);
    let was_strangers = entry.mail.is_none_or(|mail| mail.raw_id.day_file.from_strangers);
    let was_inside = had.map_or(!was_strangers, |had| had == Evidence::TrustedNetwork);
    let is_unproven = had == Some(Evidence::Unverified) || today == Evidence::TrustedNetwork && !was_inside;
    if is_unproven { Evidence::Unverified } else { today }
}
