//! DKIM (RFC 6376) as evidence: which addresses do the headers returned in a report prove that we wrote to?
//!
//! Only the header signature is checked, since reports cut bodies. A signature that is not ours, not valid or not
//! fresh proves nothing. When DNS fails the answer is not known, which is an error and not a no.

mod keys;
mod signature;

use mail_auth::AuthenticatedMessage;

pub use self::keys::DnsUnavailable;
use self::keys::Keys;
use self::signature::Signed;
use crate::address::{Address, Domain};
use crate::config::Config;
use crate::time::Time;

/// A forger chooses the headers, so the work and the DNS queries that they cause are bounded.
const MOST_SIGNATURES: usize = 4;
const MOST_HEADER_BYTES: usize = 128 * 1024;
const MOST_HEADERS: usize = 1000;

pub struct Verifier {
    ours: Ours,
    keys: Keys,
    max_age: std::time::Duration,
}

enum Ours {
    Listed(Vec<Domain>),
    /// Every name under these organizational domains (RFC 7489 §3.1.1).
    AlignedWith(Vec<String>),
}

impl Ours {
    fn is_empty(&self) -> bool {
        match self {
            Self::Listed(domains) => domains.is_empty(),
            Self::AlignedWith(organizations) => organizations.is_empty(),
        }
    }

    fn contains(&self, domain: &Domain) -> bool {
        match self {
            Self::Listed(domains) => domains.contains(domain),
            Self::AlignedWith(organizations) => organizations.iter().any(|ours| ours == organization(domain)),
        }
    }
}

fn organization(domain: &Domain) -> &str {
    psl::domain_str(domain.as_str()).unwrap_or(domain.as_str())
}

impl Verifier {
    /// Fails on a configured key that cannot be used. DNS is not touched until a key is needed.
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let ours = match &config.trust.dkim_domains {
            Some(domains) => Ours::Listed(domains.clone()),
            None => Ours::AlignedWith(config.domains.iter().map(|domain| organization(domain).to_owned()).collect()),
        };
        Ok(Self { ours, keys: Keys::new(&config.dkim)?, max_age: config.dkim.max_age })
    }

    /// The signed `To` and `Cc` addresses of our valid, fresh signatures in a block of headers, sorted.
    pub async fn covered(&self, signed_headers: &[u8], now: Time) -> Result<Vec<Address>, DnsUnavailable> {
        if self.ours.is_empty() || signed_headers.len() > MOST_HEADER_BYTES {
            return Ok(Vec::new());
        }
        let block = with_crlf(signed_headers);
        // Not strict: a body length tag is harmless when the body is not relied on.
        let message = AuthenticatedMessage::parse_with_opts(&block, None, false);
        let Some(message) = message.filter(|message| message.headers.len() <= MOST_HEADERS) else {
            return Ok(Vec::new());
        };
        let candidates: Vec<_> = (message.dkim_headers.iter())
            .filter(|header| header.header.d.parse().is_ok_and(|domain| self.ours.contains(&domain)))
            .take(MOST_SIGNATURES)
            .filter_map(|header| Signed::read(&message, header))
            .filter(|signed| signed.is_fresh(now, self.max_age))
            .collect();

        let mut covered = Vec::new();
        let mut undecided = Vec::new();
        let adds_to = |covered: &[Address], signed: &Signed| {
            signed.addresses.iter().any(|address| covered.binary_search(address).is_err())
        };
        for signed in candidates {
            if !adds_to(&covered, &signed) {
                continue;
            }
            match self.keys.find(&signed.key_name).await {
                Ok(Some(key)) if signed.is_made_with(&key) => {
                    covered.extend(signed.addresses);
                    covered.sort();
                    covered.dedup();
                }
                Ok(_) => tracing::debug!(key = %signed.key_name, "a DKIM signature does not verify"),
                Err(error) => {
                    tracing::warn!("{error}");
                    undecided.push((signed, error));
                }
            }
        }
        match undecided.into_iter().find(|(signed, _)| adds_to(&covered, signed)) {
            Some((_, error)) => Err(error),
            None => Ok(covered),
        }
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
