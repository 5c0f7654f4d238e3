//! Reads a message and weighs its evidence, without the store.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::address::Address;
use crate::arrival::{Envelope, Refusal};
use crate::entry::{Evidence, Finding, Marker};
use crate::report::{Fingerprint, Kind, Recipient, Report};
use crate::service::Service;
use crate::store::Packed;
use crate::time::{DAY, Time};
use crate::{dkim, trust};

/// No queue holds a report this long, so an older date is a wrong clock.
const LONGEST_TRANSIT: Duration = DAY.saturating_mul(7);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Origin {
    /// Anyone could have sent it.
    Network(Envelope),
    /// An operator vouches for it, and it counts as arriving now.
    OperatorAsNew,
    /// An operator vouches for it, and it counts at its own date.
    OperatorArchive,
}

/// A message that is ready to be committed.
pub struct Examined {
    pub kind: Kind,
    /// At least one.
    pub claims: Vec<Claim>,
    pub(super) packed: Packed,
    pub(super) at: Time,
    pub(super) is_from_inside: bool,
    signed_headers: Option<Vec<u8>>,
}

/// One thing that a message says, which counts once.
pub struct Claim {
    pub marker: Marker,
    /// Absent for mail that reports on nobody.
    pub about: Option<(Address, Finding)>,
}

pub fn examine(service: &Service, raw: &[u8], origin: &Origin, now: Time) -> Result<Examined, Refusal> {
    let mut report = service.reader().read(raw);
    if let Some(limit) = report.exceeded {
        return Err(Refusal::PastLimit(limit.to_string()));
    }
    let envelope = if let Origin::Network(envelope) = origin { Some(envelope) } else { None };
    let sent_to = envelope.map_or(&[][..], |envelope| &envelope.recipients);
    let proven = trust::attribute(&mut report, sent_to, &service.signing_keys(), now);
    let vouched = match envelope.map(|envelope| envelope.peer) {
        None => Evidence::Operator,
        Some(peer) if trust::is_written_inside(&report, peer, &service.config.trust) => Evidence::TrustedNetwork,
        Some(_) => Evidence::Unverified,
    };

    let Report { kind, recipients, original, reporting_server, date, provenance, .. } = report;
    let date = date.map(|date| date.min(now));
    let (at, written_at) = match origin {
        Origin::Network(_) => (now, date.filter(|&date| now.since(date) <= LONGEST_TRANSIT).unwrap_or(now)),
        Origin::OperatorAsNew => (now, now),
        // Archived mail without a date may be of any age, so it does not undo a release.
        Origin::OperatorArchive => (date.unwrap_or(now), date.unwrap_or_default()),
    };
    let claim = |Recipient { address, verdict, found_in, forwarded_to, .. }| {
        let finding = Finding {
            verdict,
            found_in,
            forwarded_to,
            original: original.clone(),
            reporting_server: reporting_server.clone(),
            evidence: if proven.contains(&address) { Evidence::SignedReturnPath } else { vouched },
            written_at,
            replayed: matches!(origin, Origin::OperatorArchive),
        };
        Claim { marker: marker(&provenance.fingerprint, address.as_str()), about: Some((address, finding)) }
    };
    let mut claims: Vec<Claim> = recipients.into_iter().map(claim).collect();
    if claims.is_empty() {
        claims.push(Claim { marker: marker(&provenance.fingerprint, ""), about: None });
    }
    let packed = Packed::new(envelope, raw).map_err(|_| Refusal::Unavailable("the message could not be stored"))?;
    let is_from_inside = vouched != Evidence::Unverified;
    Ok(Examined { kind, claims, packed, at, is_from_inside, signed_headers: provenance.signed_headers })
}

/// The date comes first, so that a burst writes to a few pages of the store and not all over it.
fn marker(fingerprint: &Fingerprint, address: &str) -> Marker {
    let mut marker = Marker(Default::default());
    let (second, hash) = marker.0.split_at_mut(size_of::<u32>());
    second.copy_from_slice(&fingerprint.second.to_be_bytes());
    blake3::Hasher::new().update(&fingerprint.hash).update(address.as_bytes()).finalize_xof().fill(hash);
    marker
}

impl Examined {
    /// Looks for DKIM evidence where there is no other, since it can cost a DNS query.
    pub async fn verify_dkim(&mut self, verifier: &dkim::Verifier) -> Result<(), Refusal> {
        let about = self.claims.iter_mut().filter_map(|claim| claim.about.as_mut());
        let unverified: Vec<_> = about.filter(|(_, finding)| finding.evidence == Evidence::Unverified).collect();
        let Some(headers) = self.signed_headers.take().filter(|_| !unverified.is_empty()) else { return Ok(()) };
        let covered = verifier.covered(&headers, self.at).await;
        let covered = covered.map_err(|_| Refusal::Unavailable("the DKIM key could not be looked up"))?;
        for (_, finding) in unverified.into_iter().filter(|(address, _)| covered.contains(address)) {
            finding.evidence = Evidence::Dkim;
        }
        Ok(())
    }
}
