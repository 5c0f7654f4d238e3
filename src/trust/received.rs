//! Reads `Received` headers (RFC 5321 §4.4) for one thing: did the message stay inside the trusted networks?
//!
//! A header that names a client must give that client's address, readable and inside. The client chooses its greeting,
//! and can make it look like an address or like the rest of a header. So a greeting proves nothing, and all that stands
//! before the last `by` is taken to be about the client.

use std::net::IpAddr;

use crate::config::Trust;
use crate::model::{Hop, clip, is_one_of, strip_prefix_ignoring_case};

/// No honest header is this long, and a server may have cut or split one that is.
const LONGEST_HEADER: usize = 1500;
const LONGEST_EXCERPT: usize = 80;
/// What OpenSMTPD, Cyrus and Sendmail write in brackets for a client on the same host.
const LOCAL_SOCKETS: &[&str] = &["local", "unix socket", "UNIX: localhost"];
/// What servers and filters write after `with` for a message from a pipe or a socket.
const LOCAL_PROTOCOLS: &[&str] = &["local", "lmtp", "spam-scanned", "scanned-ok", "SpamAssassin"];

/// The newest hop that is not shown to be inside. Each header is one line, with single spaces.
pub fn first_doubtful_hop(headers: &[String], trust: &Trust) -> Option<Hop> {
    headers.iter().find_map(|header| doubt(header, trust))
}

/// The clients that a header names, if they came over SMTP without logging in (RFC 3848). It is one line too.
pub fn anonymous_clients(text: &str) -> Vec<IpAddr> {
    let header = Header::split(text);
    let is_anonymous = |pair: &[&str]| {
        let protocol = pair[1].trim_end_matches(';');
        pair[0] == "with" && is_one_of(protocol, &["SMTP", "ESMTP", "ESMTPS", "UTF8SMTP", "UTF8SMTPS"])
    };
    if header.server.windows(2).any(is_anonymous) { header.client_hosts().1 } else { Vec::new() }
}

fn doubt(text: &str, trust: &Trust) -> Option<Hop> {
    let header = Header::split(text);
    let is_inside = |host: &IpAddr| trust.is_inside(*host) || is_link_local(*host);
    let (greetings, clients) = header.client_hosts();
    let mut hosts = clients.iter().chain(&greetings).copied().chain(header.server_hosts());
    if let Some(host) = hosts.find(|host| !is_inside(host)) {
        return Some(Hop::Outside(host));
    }
    let has_address = !clients.is_empty() || (!greetings.is_empty() && header.is_by_exim());
    let is_proven = !header.names_client() || (!header.has_broken_address() && (has_address || header.is_local()));
    (!is_proven || text.len() > LONGEST_HEADER).then(|| Hop::Unreadable(clip(text, LONGEST_EXCERPT).into()))
}

/// Such an address cannot be reached from another network.
fn is_link_local(host: IpAddr) -> bool {
    match host.to_canonical() {
        IpAddr::V4(host) => host.is_link_local(),
        IpAddr::V6(host) => host.is_unicast_link_local(),
    }
}

/// The words before and after the last `by`.
struct Header<'a> {
    client: Vec<&'a str>,
    server: Vec<&'a str>,
}

impl<'a> Header<'a> {
    fn split(text: &'a str) -> Self {
        let mut client: Vec<&str> = text.split(' ').collect();
        let by = client.iter().rposition(|word| word.eq_ignore_ascii_case("by"));
        let server = by.map_or(Vec::new(), |by| client.drain(by..).skip(1).collect());
        Self { client, server }
    }

    /// In a comment, as in "(qmail 7 invoked from network)" or "(Postfix, from userid 0)", `from` opens no clause.
    fn names_client(&self) -> bool {
        let mut depth = 0_usize;
        self.client.iter().chain(&self.server).any(|word| {
            let opens_clause = depth == 0 && word.eq_ignore_ascii_case("from");
            depth = (depth + word.matches('(').count()).saturating_sub(word.matches(')').count());
            opens_clause
        })
    }

    /// Each word about the client, and whether it stands where servers write the greeting.
    fn client_words(&self) -> impl Iterator<Item = (&'a str, bool)> {
        let before = std::iter::once(&"").chain(&self.client);
        self.client.iter().zip(before).map(|(word, before)| {
            let is_announced = is_one_of(before.trim_start_matches(['(', '"']), &["from", "helo", "ehlo", "lhlo"]);
            (*word, is_announced || word.contains('='))
        })
    }

    /// The addresses that may be greetings, and the others.
    fn client_hosts(&self) -> (Vec<IpAddr>, Vec<IpAddr>) {
        let (mut greetings, mut clients) = (Vec::new(), Vec::new());
        for (word, is_greeting) in self.client_words() {
            if is_greeting { &mut greetings } else { &mut clients }.extend(tokens(word).filter_map(parse_host));
        }
        (greetings, clients)
    }

    /// Here a bare number such as 8.17.1.9 is a version, unless it is the server's name.
    fn server_hosts(&self) -> impl Iterator<Item = IpAddr> {
        let words = self.server.iter().enumerate().filter(|(index, word)| *index == 0 || word.contains('['));
        words.flat_map(|(_, word)| tokens(word)).filter_map(parse_host)
    }

    /// Exim writes the address of a client that has no name where others write the greeting.
    fn is_by_exim(&self) -> bool {
        let has_address_first =
            self.client.get(1).is_some_and(|word| tokens(word).any(|token| parse_host(token).is_some()));
        let is_exims_comment = |word: &&str| ["(helo=", "(port="].iter().any(|label| word.starts_with(label));
        has_address_first && (self.server.contains(&"(Exim") || self.client.get(2).is_some_and(is_exims_comment))
    }

    /// What is in square brackets outside the greeting.
    fn literals(&self) -> Vec<String> {
        let words: Vec<&str> =
            self.client_words().filter(|(_, is_greeting)| !is_greeting).map(|(word, _)| word).collect();
        let literal = |rest: &str| rest.split_once(']').map_or("", |(literal, _)| literal).to_owned();
        words.join(" ").split('[').skip(1).map(literal).collect()
    }

    /// Whether an address was cut, folded in two, or left out.
    fn has_broken_address(&self) -> bool {
        let is_piece = |token: &str| {
            let is_numeric = token.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') && token.len() > 1;
            is_numeric && (token.starts_with('.') || token.matches('.').count() > 1) && parse_host(token).is_none()
        };
        self.literals().iter().any(|literal| parse_host(literal).is_none() && !is_one_of(literal, LOCAL_SOCKETS))
            || self.client_words().any(|(word, is_greeting)| !is_greeting && tokens(word).any(is_piece))
    }

    /// Whether the server says that it did not get the message over SMTP, so that there is no address to give.
    fn is_local(&self) -> bool {
        let with = self.server.iter().position(|word| word.eq_ignore_ascii_case("with"));
        let protocol = with.and_then(|with| self.server.get(with + 1));
        let is_local_protocol =
            |name: &&str| LOCAL_PROTOCOLS.iter().any(|local| strip_prefix_ignoring_case(name, local).is_some());
        let product = self.server.get(1).copied().unwrap_or_default();
        let is_own_process = match self.client[..] {
            [_, "localhost", "(localhost)"] => protocol.is_none(),
            // Sendmail would add the address of a client on the network.
            [_, "localhost", user] => user.ends_with("@localhost)") && product.starts_with("(8."),
            [_, name] => name.starts_with("process-") && product == "(Oracle" && protocol.is_none(),
            _ => false,
        };
        is_own_process
            || protocol.is_some_and(is_local_protocol)
            || product == "(DragonFly"
            || self.literals().iter().any(|literal| is_one_of(literal, LOCAL_SOCKETS))
    }
}

/// A version such as `8.17.1.9/8.17.1.9` stays in one piece.
fn tokens(word: &str) -> impl Iterator<Item = &str> {
    word.split(|c: char| !c.is_ascii_alphanumeric() && !".:%/-_".contains(c))
}

/// An address, which may have a tag before it and a zone or a port after it.
fn parse_host(token: &str) -> Option<IpAddr> {
    let token = strip_prefix_ignoring_case(token, "ipv6:").unwrap_or(token).split('%').next()?;
    token.parse().ok().or_else(|| token.rsplit_once(':')?.0.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(header: &str) -> Option<Hop> {
        doubt(header, &Trust::default())
    }

    #[test]
    fn hops_inside_and_on_the_same_host_raise_no_doubt() {
        for header in [
            "by mx.example.com (Postfix, from userid 0) id 4ABC; Thu, 15 Jan 2026 08:00:00 +0000",
            "from app (localhost [127.0.0.1]) (using TLSv1.3 with cipher X (256/256 bits)) by mx.example.com (Postfix)",
            "from [127.0.0.1] (localhost [IPv6:::1]) by mx.example.com (8.17.1.9/8.17.1.9) with ESMTP",
            "from localhost (localhost) by mx.example.com (8.17.1.9/8.17.1.9/Debian-2) id 604800aB",
            "(from root@localhost) by mx.example.com (8.17.1.9) id 604800aB",
            "from EX1 ([fe80::1c2d]) by EX1 ([fe80::1c2d%12]) with Microsoft SMTP Server id 15.2.154.4;",
            "from EX1 (169.254.1.7) by EX2 (10.0.0.2) with Microsoft SMTPSVC(6.0.37.46)",
            "from Debian-exim by mx.example.com with local (Exim 4.96) id 1xkgux",
            "from [127.0.0.1] (port=4711 helo=app) by mx.example.com with esmtp",
            "from [::1] by mx.example.com with esmtp (Exim 4.96)",
            "from mx.example.com (mx.example.com [local]) by mx.example.com (OpenSMTPD) with ESMTPA",
            "from mx.example.com by mx.example.com with LMTP id 7",
            "from Debian-exim by mx.example.com with spam-scanned (Exim 4.96) id 1x",
            "from localhost by mx.example.com with SpamAssassin (version 4.0.0)",
            "from localhost (root@localhost) by mx.example.com (8.17.1/8.17.1/Submit) with ESMTP id 1",
            "from process-daemon.mx.example.com by mx.example.com (Oracle Communications Messaging Server 7) id 1",
            "(qmail 7 invoked from network); 15 Jan 2026 08:00:00 -0000",
            "from unknown (HELO app) (user@127.0.0.1:25) by 0 with SMTP",
        ] {
            assert_eq!(judged(header), None, "{header}");
        }
    }

    #[test]
    fn an_outside_client_is_seen_whatever_its_greeting() {
        for header in [
            "from [127.0.0.1] (unknown [192.0.2.7]) by mx.example.com",
            "from [198.51.100.1] (unknown [192.0.2.7]:4711) by mx.example.com",
            "from [192.0.2.7] (port=4711 helo=[127.0.0.1]) by mx.example.com",
            "from unknown (HELO 127.0.0.1) (user@192.0.2.7) by 0 with SMTP",
            "from id (192.0.2.7) by mx.example.com with Microsoft SMTP Server id 14.3.123.4;",
            "from a (a [127.0.0.1]) by b with local id (unknown [192.0.2.7]) by mx.example.com",
            "from a (a [127.0.0.1]) by b ( (unknown [192.0.2.7]) id 7",
            "by 192.0.2.7 with SMTP",
        ] {
            assert_eq!(judged(header), Some(Hop::Outside("192.0.2.7".parse().unwrap())), "{header}");
        }
    }

    #[test]
    fn a_client_without_a_readable_address_is_not_inside() {
        let long = format!("from {} (unknown [127.0.0.1]) by mx.example.com", "a".repeat(2010));
        for header in [
            "from a.example",
            "from localhost (root@localhost) by mx.example.com with ESMTP",
            "from process-daemon.example by mx.example.com (Oracle Communications Messaging Server 7) with ESMTP",
            "from [127.0.0.1]",
            "from a.example by mx.example.com with ESMTP",
            "from [127.0.0.1] by mx.example.com with ESMTP",
            "from localhost (localhost) by mx.example.com with ESMTP",
            "from [127.0.0.1] (unknown [unknown]) by mx.example.com",
            "from [local] (unknown) by mx.example.com",
            "from a (a [127.0.0.1]) (unknown [192.0 .2.7]) by mx.example.com",
            "from a (a [127.0.0.1]) (unknown [192.0.2",
            "from unknown (HELO 127.0.0.1) by mx.example.com",
            "from a (127.0.0.1) (192.0 .2.7) by mx.example.com",
            "from a by b with local (unknown) by mx.example.com with SMTP",
            "from a.example (helo=[127.0.0.1]) by mx.example.com with esmtp (Exim 4.96)",
            &long,
        ] {
            assert!(matches!(judged(header), Some(Hop::Unreadable(_))), "{header}");
        }
    }
}
