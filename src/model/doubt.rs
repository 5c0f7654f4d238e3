//! Why a report is held, in words for the postmaster: what was missing, and the one step that would supply it.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::address::Domain;

/// For a held report that has no [`Doubt`] of its own, and for held reports in general.
pub const HOW_TO_VERIFY: &str = "list your own mail servers in trust.networks, name your signing domain in \
    trust.dkim_domains, or send with `bouncebox return-path`";
const SIGN: &str = "send with `bouncebox return-path`";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doubt {
    /// Neither the trusted networks nor a signature vouch for it. Without a fault, there was no signature.
    NoEvidence(NetworkFault, Option<SignatureFault>),
    /// It has evidence, but its address has used up the day's allowance of reports from outside.
    PastAllowance,
}

/// Why the trusted networks do not vouch for a report.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NetworkFault {
    #[error("it was delivered by {0}, which is outside trust.networks")]
    Client(IpAddr),
    /// By its own `Received` headers.
    #[error("it {0}")]
    Report(Hop),
    /// By those of the report that it wraps.
    #[error("it wraps a report that {0}")]
    Wrapped(Hop),
    /// By those of the returned message, on whose sender's word the address rests.
    #[error("the address is taken from a returned message that {0}")]
    Returned(Hop),
    #[error("it is not marked as a mail system's report, so it may quote a stranger")]
    NotFromMailSystem,
    #[error("it names the address only where it may be quoting a stranger")]
    Quoted,
}

/// Why a message's `Received` headers do not show that it stayed inside.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Hop {
    #[error("came through {0}, which is outside trust.networks")]
    Outside(IpAddr),
    /// The start of a header that names a client without a readable address.
    #[error("has a hop whose client's address cannot be read (Received: {0})")]
    Unreadable(String),
    #[error("has no Received header to show where it began")]
    Missing,
}

/// Why a signed return path or a DKIM signature is no evidence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum SignatureFault {
    #[error("its signed return path has expired")]
    PathExpired,
    #[error("its return path was not signed for this address with a current key")]
    PathInvalid,
    #[error("its return path was signed for another address")]
    PathForAnother,
    #[error("the DKIM signature is by {0}, which is not one of your domains")]
    DkimNotOurs(Domain),
    #[error("the DKIM signature or its headers are malformed or too long")]
    DkimUnreadable,
    #[error("the DKIM signature uses SHA-1")]
    DkimSha1,
    #[error("the DKIM signature covers no From header")]
    DkimWithoutFrom,
    #[error("the DKIM signature has no t= and covers no Date header")]
    DkimUndated,
    #[error("the DKIM signature is older than dkim.max_age")]
    DkimTooOld,
    #[error("the DKIM signature is dated in the future")]
    DkimAhead,
    #[error("the DKIM signature covers several To and Cc addresses, so any of them could have written it")]
    DkimForSeveral,
    #[error("the DKIM signature covers no To or Cc with this address")]
    DkimForAnother,
    #[error("the DKIM key {0} is missing or revoked")]
    DkimKeyMissing(Domain),
    #[error("the returned headers do not match the DKIM signature under {0}")]
    DkimAltered(Domain),
}

impl Doubt {
    /// The step that would verify the next such report. A signature that almost held is the nearest to working.
    pub fn remedy(&self) -> String {
        match self {
            Self::NoEvidence(_, Some(signature)) => signature.remedy(),
            Self::NoEvidence(network, None) => network.remedy(),
            Self::PastAllowance => "if you really send this address that much mail, `approve` the report".into(),
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoEvidence(network, Some(signature)) => write!(f, "{network}, and {signature}"),
            Self::NoEvidence(network, None) => write!(f, "{network}, and it has no signature of yours"),
            Self::PastAllowance => write!(f, "too many reports on this address came from outside in one day"),
        }
    }
}

impl NetworkFault {
    /// The host outside that the report came from, if one is known.
    pub fn stranger(&self) -> Option<IpAddr> {
        match self {
            Self::Client(host) => Some(*host),
            Self::Report(hop) | Self::Wrapped(hop) | Self::Returned(hop) => match hop {
                Hop::Outside(host) => Some(*host),
                _ => None,
            },
            Self::NotFromMailSystem | Self::Quoted => None,
        }
    }

    fn remedy(&self) -> String {
        match (self, self.stranger()) {
            (_, Some(host)) => format!("if {host} is your own, add it to trust.networks; if not, {SIGN}"),
            (Self::Report(_) | Self::Wrapped(Hop::Unreadable(_)) | Self::Returned(Hop::Unreadable(_)), _) => {
                format!("if that server is your own, have it record its client's address; if not, {SIGN}")
            }
            _ => SIGN.into(),
        }
    }
}

impl SignatureFault {
    fn remedy(&self) -> String {
        match self {
            Self::PathExpired => "make a new return path for each message, or raise trust.return_path_lifetime".into(),
            Self::PathInvalid => "sign with the last key of `bouncebox return-path --keys`".into(),
            Self::PathForAnother => "send each recipient a message of their own, with their own return path".into(),
            Self::DkimNotOurs(domain) => {
                format!("if only you sign for {domain}, add it to trust.dkim_domains; if not, {SIGN}")
            }
            Self::DkimSha1 => "sign with rsa-sha256".into(),
            Self::DkimWithoutFrom => "sign the From header".into(),
            Self::DkimUndated => "sign the Date header".into(),
            Self::DkimTooOld => "raise dkim.max_age".into(),
            Self::DkimAhead => "correct the clock of this host, or of the one that signs".into(),
            Self::DkimForSeveral | Self::DkimForAnother => {
                "send each recipient a message of their own, with their address in a signed To".into()
            }
            Self::DkimKeyMissing(name) => format!("publish the key {name}, or add it to dkim.keys"),
            Self::DkimUnreadable | Self::DkimAltered(_) => SIGN.into(),
        }
    }
}
