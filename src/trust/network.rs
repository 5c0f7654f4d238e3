//! The trusted networks as evidence: our own server wrote this report, and names this address in its own words.
//!
//! Our server also repeats what strangers wrote: their `ORCPT` and return path, their server's reply, their message.
//! An address from such text is believed only if the returned message began inside too.

use std::net::IpAddr;

use super::received::first_doubtful_hop;
use crate::config::Trust;
use crate::model::{Hop, NamedBy, NetworkFault, Recipient, Report};

/// The way that a report came, judged once for all its recipients.
pub struct Route {
    /// Why the message did not stay inside on its way here, if it did not.
    pub outside: Option<NetworkFault>,
    /// Why an inside mail system may not be its author.
    author: Option<NetworkFault>,
    returned: Option<Hop>,
    /// The report is on one address, and the returned message was addressed to that one alone.
    is_on_only_addressee: bool,
}

impl Route {
    pub fn of(report: &Report, peer: IpAddr, trust: &Trust) -> Self {
        let provenance = &report.provenance;
        // An enclosed message got at least one header from the server that took it.
        let of_enclosed = |received: &[String]| {
            if received.is_empty() { Some(Hop::Missing) } else { first_doubtful_hop(received, trust) }
        };
        let outside = match trust.is_inside(peer) {
            true => first_doubtful_hop(&provenance.received, trust).map(NetworkFault::Report),
            false => Some(NetworkFault::Client(peer)),
        };
        let wrapped = provenance.wrapped_received.iter().find_map(|received| of_enclosed(received));
        Self {
            outside,
            author: wrapped
                .map(NetworkFault::Wrapped)
                .or(provenance.may_be_echo.then_some(NetworkFault::NotFromMailSystem)),
            returned: of_enclosed(&provenance.returned_received),
            is_on_only_addressee: matches!(
                (&report.recipients[..], &provenance.addressees[..]),
                ([recipient], [addressee]) if recipient.address == *addressee
            ),
        }
    }

    pub fn vouches_for(&self, recipient: &Recipient) -> Result<(), NetworkFault> {
        let in_naming = || match recipient.named_by {
            NamedBy::Server => None,
            NamedBy::Anyone if !self.is_on_only_addressee => Some(NetworkFault::Quoted),
            NamedBy::Sender | NamedBy::Anyone => self.returned.clone().map(NetworkFault::Returned),
        };
        self.outside.clone().or_else(|| self.author.clone()).or_else(in_naming).map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::classify::Reader;

    const INSIDE: &str = "from app (app [127.0.0.1]) by mx.example.com";
    const OUTSIDE: &str = "from app (app [192.0.2.7]) by mx.example.com";

    fn judged(peer: &str, named_by: NamedBy, change: impl FnOnce(&mut Report)) -> Result<(), NetworkFault> {
        let mut report = Reader::default().read(include_bytes!("../../samples/hard-no-such-user.eml"));
        report.recipients[0].named_by = named_by;
        change(&mut report);
        Route::of(&report, peer.parse().unwrap(), &Trust::default()).vouches_for(&report.recipients[0])
    }

    fn hops(headers: &[&str]) -> Vec<String> {
        headers.iter().map(ToString::to_string).collect()
    }

    fn stranger() -> Hop {
        Hop::Outside("192.0.2.7".parse().unwrap())
    }

    #[test]
    fn the_servers_own_words_count_only_if_all_of_the_way_is_inside() {
        let own = |change: &dyn Fn(&mut Report)| judged("::1", NamedBy::Server, change);
        assert_eq!(own(&|report| report.provenance.returned_received = hops(&[OUTSIDE])), Ok(()));
        assert_eq!(own(&|report| report.provenance.wrapped_received = vec![hops(&[INSIDE])]), Ok(()));
        assert_eq!(
            own(&|report| report.provenance.received = hops(&[INSIDE, OUTSIDE])),
            Err(NetworkFault::Report(stranger()))
        );
        assert_eq!(
            own(&|report| report.provenance.wrapped_received = vec![hops(&[INSIDE]), hops(&[OUTSIDE])]),
            Err(NetworkFault::Wrapped(stranger()))
        );
        assert_eq!(
            own(&|report| report.provenance.wrapped_received = vec![hops(&[])]),
            Err(NetworkFault::Wrapped(Hop::Missing))
        );
        assert_eq!(own(&|report| report.provenance.may_be_echo = true), Err(NetworkFault::NotFromMailSystem));
        assert!(matches!(judged("192.0.2.1", NamedBy::Server, |_| ()), Err(NetworkFault::Client(_))));
    }

    #[test]
    fn other_words_need_a_returned_message_that_began_inside() {
        for named_by in [NamedBy::Sender, NamedBy::Anyone] {
            let returning =
                |headers| judged("::1", named_by, |report| report.provenance.returned_received = hops(headers));
            assert_eq!(returning(&[INSIDE]), Ok(()));
            assert_eq!(returning(&[INSIDE, OUTSIDE]), Err(NetworkFault::Returned(stranger())));
            assert_eq!(returning(&[]), Err(NetworkFault::Returned(Hop::Missing)));
        }
        let among_others = judged("::1", NamedBy::Anyone, |report| {
            report.provenance.returned_received = hops(&[INSIDE]);
            report.provenance.addressees.push("stranger@example.net".parse().unwrap());
        });
        assert_eq!(among_others, Err(NetworkFault::Quoted));
    }
}
