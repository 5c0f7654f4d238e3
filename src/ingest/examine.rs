//! Reads a message and weighs its evidence, without the store.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::address::Address;
use crate::arrival::{Envelope, Refusal};
use crate::config::Unverified;
use crate::dkim::{self, Proof};
use crate::doubt::{Doubt, NetworkFault, SignatureFault};
use crate::entry::{Evidence, Finding, Marker, Outside};
use crate::report::{Fingerprint, Kind, Original, Recipient, Report};
use crate::service::Service;
use crate::store::Packed;
use crate::time::{DAY, Time};
use crate::trust::{self, Route};

/// The most recipients of one message that are held one by one. A few bytes name a recipient, and an entry in the log
/// takes thousands, so the rest are held together.
pub const MOST_HELD_SINGLY: usize = 10;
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
    /// The host that it came from, which the strangers' budget charges. Absent if an operator vouches for it.
    pub(super) sender: Option<IpAddr>,
    pub(super) stayed_inside: bool,
    /// Stands for the recipients that are held together, and says how many they are. Only a long report has it.
    pub(super) rest: Option<(Marker, u64)>,
    signed_headers: Option<Vec<u8>>,
}

/// One thing that a message says, which counts once.
pub struct Claim {
    pub marker: Marker,
    /// Absent for mail that reports on nobody.
    pub about: Option<(Address, Finding)>,
}

impl Claim {
    pub fn is_unverified(&self) -> bool {
        self.about.as_ref().is_some_and(|(_, finding)| finding.evidence == Evidence::Unverified)
    }
}

/// As [`examine_whole`], but recipients that will be held are cut down to [`MOST_HELD_SINGLY`] and a count.
pub fn examine(service: &Service, raw: &[u8], origin: &Origin, now: Time) -> Result<Examined, Refusal> {
    let will_hold = service.config.trust.unverified == Unverified::Hold;
    examine_up_to(if will_hold { MOST_HELD_SINGLY } else { usize::MAX }, service, raw, origin, now)
}

pub fn examine_whole(service: &Service, raw: &[u8], origin: &Origin, now: Time) -> Result<Examined, Refusal> {
    examine_up_to(usize::MAX, service, raw, origin, now)
}

fn examine_up_to(
    most_unverified: usize,
    service: &Service,
    raw: &[u8],
    origin: &Origin,
    now: Time,
) -> Result<Examined, Refusal> {
    let mut report = service.reader().read(raw);
    if let Some(limit) = report.exceeded {
        return Err(Refusal::PastLimit(limit.to_string()));
    }
    let envelope = if let Origin::Network(envelope) = origin { Some(envelope) } else { None };
    let sent_to = envelope.map_or(&[][..], |envelope| &envelope.recipients);
    let paths = trust::attribute(&mut report, sent_to, &service.signing_keys(), now);
    let route = envelope.map(|envelope| Route::of(&report, envelope.peer, &service.config.trust));
    let outside = route.as_ref().and_then(|route| route.outside.as_ref());

    let Report { kind, recipients, original, reporting_server, date, provenance, .. } = report;
    let date = date.map(|date| date.min(now));
    let (at, written_at) = match origin {
        Origin::Network(_) => (now, date.filter(|&date| now.since(date) <= LONGEST_TRANSIT).unwrap_or(now)),
        Origin::OperatorAsNew => (now, now),
        // Archived mail without a date may be of any age, so it does not undo a release.
        Origin::OperatorArchive => (date.unwrap_or(now), date.unwrap_or_default()),
    };
    let (mut claims, mut unverified, mut rest) = (Vec::new(), 0, 0);
    let is_long = recipients.len() > MOST_HELD_SINGLY;
    for recipient in recipients {
        let network = route.as_ref().map(|route| route.vouches_for(&recipient));
        let Recipient { address, verdict, found_in, forwarded_to, .. } = recipient;
        let (evidence, doubt, outside) = match (paths.proven.contains(&address), network) {
            (true, Some(Err(_))) => (Evidence::SignedReturnPath, None, Some(Outside::First)),
            (true, _) => (Evidence::SignedReturnPath, None, None),
            (false, None) => (Evidence::Operator, None, None),
            (false, Some(Ok(()))) => (Evidence::TrustedNetwork, None, None),
            (false, Some(Err(fault))) => {
                (Evidence::Unverified, Some(Doubt::NoEvidence(fault, paths.fault.clone())), None)
            }
        };
        // DKIM may yet vouch for the returned message's addressee.
        if evidence == Evidence::Unverified && provenance.addressees.first() != Some(&address) {
            unverified += 1;
            if unverified > most_unverified {
                rest += 1;
                continue;
            }
        }
        let finding = Finding {
            verdict,
            found_in,
            forwarded_to,
            original: original.clone(),
            reporting_server: reporting_server.clone(),
            evidence,
            written_at,
            replayed: matches!(origin, Origin::OperatorArchive),
            doubt,
            outside,
        };
        claims
            .push(Claim { marker: marker(&provenance.fingerprint, address.as_str()), about: Some((address, finding)) });
    }
    if claims.is_empty() {
        claims.push(Claim { marker: marker(&provenance.fingerprint, ""), about: None });
    }
    Ok(Examined {
        kind,
        claims,
        packed: Packed::new(envelope, raw).map_err(|_| Refusal::Unavailable("the message could not be stored"))?,
        at,
        sender: outside.and_then(NetworkFault::stranger).or(envelope.map(|envelope| envelope.peer)),
        stayed_inside: outside.is_none(),
        rest: is_long.then(|| (marker(&provenance.fingerprint, "the rest"), rest)),
        signed_headers: provenance.signed_headers,
    })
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
        let unverified = self.claims.iter_mut().filter(|claim| claim.is_unverified());
        let unverified: Vec<_> = unverified.filter_map(|claim| claim.about.as_mut()).collect();
        let Some(headers) = self.signed_headers.take().filter(|_| !unverified.is_empty()) else { return Ok(()) };
        let wanted: Vec<&Address> = unverified.iter().map(|(address, _)| address).collect();
        let proof = verifier.prove(&headers, &wanted, self.at).await;
        let proof = proof.map_err(|_| Refusal::Unavailable("the DKIM key could not be looked up"))?;
        for (address, finding) in unverified {
            match (&proof, &mut finding.doubt) {
                (Ok(proof), _) if proof.address == *address => vouch(finding, proof),
                (_, Some(Doubt::NoEvidence(_, fault @ None))) => {
                    *fault = Some(proof.as_ref().err().cloned().unwrap_or(SignatureFault::DkimForAnother));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// A retry tells the application which message to send again, so what identifies that message must be signed.
fn vouch(finding: &mut Finding, proof: &Proof) {
    let Original { message_id, subject, sender, .. } = proof.original.clone();
    finding.original = Original { message_id, subject, sender, ..std::mem::take(&mut finding.original) };
    (finding.evidence, finding.doubt, finding.outside) = (Evidence::Dkim, None, Some(Outside::First));
}
