//! DKIM (RFC 6376) as evidence: which address do the headers returned in a report prove that we wrote to?
//!
//! Only the header signature is checked, since reports cut bodies. A signature that is not ours, not valid or not
//! fresh proves nothing. Nor does one over several recipients, since each of them holds a copy. When DNS fails the
//! answer is not known, which is an error and not a no.

mod keys;
mod rewrites;
mod signature;

use mail_auth::AuthenticatedMessage;

pub use self::keys::DnsUnavailable;
use self::keys::PublicKeys;
use self::signature::SignedHeaders;
use crate::config::Config;
use crate::model::{Address, Domain, Doubt, Evidence, Finding, Original, Outside, SignatureFault, Time};
use crate::parse;

/// A forger chooses the headers, so the work and the DNS queries that they cause are bounded.
const MOST_SIGNATURES: usize = 4;
const MOST_HEADER_BYTES: usize = 128 * 1024;
const MOST_HEADERS: usize = 1000;

/// We sent a message to this address alone.
struct Proof {
    address: Address,
    /// As far as the signed headers tell.
    original: Original,
}

pub struct Verifier {
    ours: Ours,
    keys: PublicKeys,
    max_age: std::time::Duration,
}

enum Ours {
    Listed(Vec<Domain>),
    /// Every name under these organizational domains (RFC 7489 §3.1.1).
    AlignedWith(Vec<String>),
}

impl Ours {
    fn contains(&self, domain: &Domain) -> bool {
        match self {
            Self::Listed(domains) => domains.contains(domain),
            Self::AlignedWith(organizations) => organizations.iter().any(|ours| ours == organization(domain)),
        }
    }
}

fn organization(domain: &Domain) -> &str {
    domain.registered().unwrap_or(domain.as_str())
}

impl Verifier {
    /// Fails on a configured key that cannot be used. DNS is not touched until a key is needed.
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let ours = match &config.trust.dkim_domains {
            Some(domains) => Ours::Listed(domains.clone()),
            None => Ours::AlignedWith(config.domains.iter().map(|domain| organization(domain).to_owned()).collect()),
        };
        Ok(Self { ours, keys: PublicKeys::new(&config.dkim)?, max_age: config.dkim.max_age })
    }

    /// Gives its evidence to the finding whose address the returned `headers` prove. The others get the reason why not.
    pub async fn vouch(
        &self,
        headers: &[u8],
        unverified: Vec<&mut (Address, Finding)>,
        now: Time,
    ) -> Result<(), DnsUnavailable> {
        let wanted: Vec<&Address> = unverified.iter().map(|(address, _)| address).collect();
        let proof = self.prove(headers, &wanted, now).await?;
        for (address, finding) in unverified {
            match (&proof, &mut finding.doubt) {
                (Ok(proof), _) if proof.address == *address => {
                    // A retry tells the application which message to send again, so what names it must be signed.
                    let Original { message_id, subject, sender, .. } = proof.original.clone();
                    finding.original =
                        Original { message_id, subject, sender, ..std::mem::take(&mut finding.original) };
                    (finding.evidence, finding.doubt, finding.outside) = (Evidence::Dkim, None, Some(Outside::First));
                }
                (_, Some(Doubt::NoEvidence(_, fault @ None))) => {
                    *fault = Some(proof.as_ref().err().cloned().unwrap_or(SignatureFault::DkimForAnother));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Looks in a block of headers for a signature of ours that covers one of `wanted`.
    async fn prove(
        &self,
        headers: &[u8],
        wanted: &[&Address],
        now: Time,
    ) -> Result<Result<Proof, SignatureFault>, DnsUnavailable> {
        let block = if headers.len() <= MOST_HEADER_BYTES { with_crlf(headers) } else { Vec::new() };
        // Not strict: a body length tag is harmless when the body is not relied on.
        let message = AuthenticatedMessage::parse_with_opts(&block, None, false);
        let Some(message) = message.filter(|message| message.headers.len() <= MOST_HEADERS) else {
            return Ok(Err(SignatureFault::DkimUnreadable));
        };
        let signers = || message.dkim_headers.iter().filter_map(|header| Some((header.header.d.parse().ok()?, header)));
        let (mut fault, mut outage) = (None, None);
        for (_, header) in signers().filter(|(domain, _)| self.ours.contains(domain)).take(MOST_SIGNATURES) {
            let signed =
                SignedHeaders::read(&message, header).and_then(|signed| signed.if_useful(wanted, now, self.max_age));
            let checked = match signed {
                Ok(signed) => self.check(signed).await,
                Err(fault) => Ok(Err(fault)),
            };
            match checked {
                Ok(Ok(proof)) => return Ok(Ok(proof)),
                Ok(Err(found)) => fault = fault.or(Some(found)),
                Err(error) => {
                    tracing::warn!("{error}");
                    outage = Some(error);
                }
            }
        }
        // Each server adds its signature at the top, so the last is the sender's.
        let foreign = || signers().next_back().map(|(domain, _)| SignatureFault::DkimNotOurs(domain));
        outage.map_or(Ok(Err(fault.or_else(foreign).unwrap_or(SignatureFault::DkimUnreadable))), Err)
    }

    async fn check(&self, signed: SignedHeaders<'_>) -> Result<Result<Proof, SignatureFault>, DnsUnavailable> {
        Ok(match self.keys.find(&signed.key_name).await? {
            Some(key) if signed.is_made_with(&key) => {
                Ok(Proof { original: parse::original_in(&signed.header_block()), address: signed.address })
            }
            Some(_) => Err(SignatureFault::DkimAltered(signed.key_name)),
            None => Err(SignatureFault::DkimKeyMissing(signed.key_name)),
        })
    }
}

/// The headers as they were signed (§5.3), whichever line ends they were stored with.
fn with_crlf(headers: &[u8]) -> Vec<u8> {
    let lines = headers.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let mut block = Vec::with_capacity(headers.len() + 64);
    for line in lines.skip_while(|line| line.is_empty()).take_while(|line| !line.is_empty()) {
        block.extend_from_slice(line);
        block.extend_from_slice(b"\r\n");
    }
    block
}
