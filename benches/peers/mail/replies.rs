//! What remote servers say. Most replies carry an address, a host or a trace id, so few are the same twice.

use fastrand::Rng;

use super::{Class, Facts, pick};

/// The reply code, the status, and the text. `{status}` is left out where a server would not send one.
type Wording = (u16, &'static str, &'static str);

const HARD: &[Wording] = &[
    (550, "5.1.1", "{status} <{address}>: Recipient address rejected: User unknown in virtual mailbox table"),
    (550, "5.1.1", "{status} The account that you tried to reach does not exist. Check it for typing errors. {id}"),
    (550, "5.1.1", "{status} <{address}>... User unknown"),
    (550, "5.0.0", "No such user here ({id})"),
    (550, "5.0.0", "<{address}> unknown user"),
    (550, "5.1.1", "{status} Mailbox <{address}> does not exist [{host} {id}]"),
    (550, "5.2.1", "{status} This account has been disabled. {id}"),
    (553, "5.1.1", "{status} Invalid recipient <{address}>"),
    (550, "5.1.1", "{status} Recipient not found at {host}"),
    (554, "5.0.0", "Delivery error: this user does not exist ({address}) - {host}"),
];

const SOFT: &[Wording] = &[
    (452, "4.2.2", "{status} The mailbox of <{address}> is full. {id}"),
    (552, "5.2.2", "{status} <{address}>: Mailbox full, user is over quota"),
    (552, "5.0.0", "Quota exceeded for {address} ({id})"),
    (450, "4.2.0", "{status} <{address}>: Recipient address rejected: Greylisted, try again later"),
    (421, "4.7.0", "{status} Too many messages from your network, rate limit exceeded. {id}"),
    (451, "4.3.0", "{status} Temporary local problem at {host}, please try again later"),
];

const BLOCK: &[Wording] = &[
    (554, "5.7.1", "{status} Message rejected as spam by content filtering. {id}"),
    (554, "5.7.1", "{status} Service unavailable; client host [192.0.2.25] blocked using dnsbl.example.net"),
    (550, "5.7.26", "{status} Unauthenticated mail is not accepted due to the domain's DMARC policy. {id}"),
    (550, "5.7.23", "{status} SPF validation failed for example.com at {host}"),
    (552, "5.3.4", "{status} Message size exceeds the limit of {host}"),
    (550, "5.0.0", "Your IP address is on our blocklist, see https://postmaster.example.net/{id}"),
];

pub struct Reply {
    pub status: &'static str,
    /// From its reply code on.
    pub text: String,
}

pub fn choose(rng: &mut Rng, facts: &Facts, class: Class) -> Reply {
    let (code, status, text) = match class {
        Class::Hard => pick(rng, HARD),
        Class::Soft => pick(rng, SOFT),
        Class::Delayed => pick(rng, &SOFT[3..]),
        Class::Block | Class::Complaint => pick(rng, BLOCK),
    };
    let text = text
        .replace("{status}", status)
        .replace("{address}", &facts.address)
        .replace("{host}", &facts.remote_host)
        .replace("{id}", &format!("id-{:016x}", rng.u64(..)));
    Reply { status, text: format!("{code} {text}") }
}
