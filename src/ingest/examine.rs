//! Reads a message and weighs its evidence, without the store.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::receipt::Refusal;
use crate::app::App;
use crate::model::{
    Address, DAY, Envelope, Evidence, Finding, Fingerprint, Kind, Marker, RawId, Recipient, Report, Time,
};
use crate::store::{self, Packed};
use crate::trust::{self, Weighing, dkim};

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
    pub(super) weighing: Weighing,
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

/// Recipients that will be held are cut down to [`MOST_HELD_SINGLY`] and a count.
pub fn examine(app: &App, raw: &[u8], origin: &Origin, now: Time) -> Result<Examined, Refusal> {
    let will_hold = !trust::is_believed(Evidence::Unverified, &app.config.trust);
    examine_up_to(if will_hold { MOST_HELD_SINGLY } else { usize::MAX }, app, raw, origin, now)
}

/// Reads a kept message again, with all its recipients, as of when it arrived. `None` if it is gone, or past a limit.
pub fn examine_kept(app: &App, raw_id: RawId, at: Time) -> store::Result<Option<Examined>> {
    let Some(kept) = app.store.message(raw_id)? else { return Ok(None) };
    let origin = kept.envelope.map_or(Origin::OperatorArchive, Origin::Network);
    Ok(examine_up_to(usize::MAX, app, &kept.raw, &origin, at).ok())
}

fn examine_up_to(
    most_unverified: usize,
    app: &App,
    raw: &[u8],
    origin: &Origin,
    now: Time,
) -> Result<Examined, Refusal> {
    let mut report = app.reader().read(raw);
    if let Some(limit) = report.exceeded {
        return Err(Refusal::PastLimit(limit.to_string()));
    }
    let envelope = if let Origin::Network(envelope) = origin { Some(envelope) } else { None };
    let weighing = Weighing::of(&mut report, envelope, &app.signing_keys(), &app.config.trust, now);

    let Report { kind, recipients, original, reporting_server, date, sent_at, provenance, .. } = report;
    let date = date.map(|date| date.min(now));
    let (at, written_at) = match origin {
        Origin::Network(_) => (now, date.filter(|&date| now.since(date) <= LONGEST_TRANSIT).unwrap_or(now)),
        Origin::OperatorAsNew => (now, now),
        // Archived mail without a date may be of any age, so it does not undo a release.
        Origin::OperatorArchive => (date.unwrap_or(now), date.unwrap_or_default()),
    };
    // What counts is how old the message was when it failed, even if the report's own date is not taken.
    let sent_at = sent_at.map(|sent_at| match date {
        Some(date) => written_at - date.since(sent_at),
        None => sent_at.min(at),
    });
    // A bounce goes to the envelope sender. A complaint goes to an address of its own, which says nothing of the scope.
    let sent_to = envelope.iter().flat_map(|envelope| &envelope.recipients).chain(&provenance.return_paths);
    let bounced_to = || sent_to.take(1).filter(|_| kind == Kind::Bounce).find_map(|path| path.parse().ok());
    let sender = provenance.envelope_sender.clone().or_else(bounced_to);
    let scope = app.config.scopes.of_message(provenance.scope.as_ref(), sender.as_ref(), original.sender.as_deref());
    let (mut claims, mut unverified, mut rest) = (Vec::new(), 0, 0);
    let is_long = recipients.len() > MOST_HELD_SINGLY;
    for recipient in recipients {
        let (evidence, doubt, outside) = weighing.evidence_for(&recipient);
        let Recipient { address, verdict, found_in, forwarded_to, .. } = recipient;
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
            sent_at,
            incident: None,
            scope: scope.clone(),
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
        packed: Packed::new(envelope, raw)
            .map_err(|_| Refusal::Unavailable("the message could not be stored".into()))?,
        at,
        weighing,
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
        let vouched = verifier.vouch(&headers, unverified, self.at).await;
        vouched.map_err(|_| Refusal::Unavailable("the DKIM key could not be looked up".into()))
    }
}
