//! Why a report is held, in words for the postmaster: what was missing, and the one step that would supply it.
//!
//! These types are stored, and change only as `history` describes.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::address::Domain;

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
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum NetworkFault {
    /// The client that delivered it is outside.
    Client(IpAddr),
    /// By its own `Received` headers.
    Report(Hop),
    /// By those of the report that it wraps.
    Wrapped(Hop),
    /// By those of the returned message, on whose sender's word the address rests.
    Returned(Hop),
    NotFromMailSystem,
    /// The address stands only in text that may be quoted.
    Quoted,
}

/// Why a message's `Received` headers do not show that it stayed inside.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hop {
    Outside(IpAddr),
    /// The start of a header that names a client without a readable address.
    Unreadable(String),
    Missing,
}

/// Why a signed return path or a DKIM signature is no evidence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum SignatureFault {
    PathExpired,
    PathInvalid,
    PathForAnother,
    DkimNotOurs(Domain),
    DkimUnreadable,
    DkimSha1,
    DkimWithoutFrom,
    DkimUndated,
    DkimTooOld,
    DkimAhead,
    DkimForSeveral,
    DkimForAnother,
    DkimKeyMissing(Domain),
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

impl fmt::Display for NetworkFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Client(host) => write!(f, "it was delivered by {host}, which is outside trust.networks"),
            Self::Report(hop) => write!(f, "it {hop}"),
            Self::Wrapped(hop) => write!(f, "it wraps a report that {hop}"),
            Self::Returned(hop) => write!(f, "the address is taken from a returned message that {hop}"),
            Self::NotFromMailSystem => {
                write!(f, "it is not marked as a mail system's report, so it may quote a stranger")
            }
            Self::Quoted => write!(f, "it names the address only where it may be quoting a stranger"),
        }
    }
}

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outside(host) => write!(f, "came through {host}, which is outside trust.networks"),
            Self::Unreadable(header) => {
                write!(f, "has a hop whose client's address cannot be read (Received: {header})")
            }
            Self::Missing => write!(f, "has no Received header to show where it began"),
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

impl fmt::Display for SignatureFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PathExpired => write!(f, "its signed return path has expired"),
            Self::PathInvalid => write!(f, "its return path was not signed for this address with a current key"),
            Self::PathForAnother => write!(f, "its return path was signed for another address"),
            Self::DkimNotOurs(domain) => {
                write!(f, "the DKIM signature is by {domain}, which is not one of your domains")
            }
            Self::DkimUnreadable => write!(f, "the DKIM signature or its headers are malformed or too long"),
            Self::DkimSha1 => write!(f, "the DKIM signature uses SHA-1"),
            Self::DkimWithoutFrom => write!(f, "the DKIM signature covers no From header"),
            Self::DkimUndated => write!(f, "the DKIM signature has no t= and covers no Date header"),
            Self::DkimTooOld => write!(f, "the DKIM signature is older than dkim.max_age"),
            Self::DkimAhead => write!(f, "the DKIM signature is dated in the future"),
            Self::DkimForSeveral => {
                write!(f, "the DKIM signature covers several To and Cc addresses, so any of them could have written it")
            }
            Self::DkimForAnother => write!(f, "the DKIM signature covers no To or Cc with this address"),
            Self::DkimKeyMissing(name) => write!(f, "the DKIM key {name} is missing or revoked"),
            Self::DkimAltered(name) => write!(f, "the returned headers do not match the DKIM signature under {name}"),
        }
    }
}
