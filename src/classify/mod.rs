//! Reads a message into a [`Report`]: [`crate::parse`] takes it apart, and the rules judge each delivery.
//!
//! Reading does no I/O and cannot fail. When in doubt it does not suppress.

mod cause;
mod judge;
mod link;
mod load;
mod rule_file;
mod rules;
mod wording;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

pub use self::rule_file::BadRule;
pub use self::rules::Rules;
use crate::model::{Address, Class, FoundIn, Link, Reason, Recipient, Report, Verdict};
use crate::parse::{self, Delivery, Parsed, Wanted};

#[derive(Debug, Default)]
pub struct Reader {
    rules: Rules,
    headers: Vec<String>,
}

impl Reader {
    /// `headers` are those of the returned message to extract, beyond the usual ones.
    pub fn new(rules: Rules, headers: Vec<String>) -> Self {
        Self { rules, headers }
    }

    /// The verdict on a server's reply that is known without its report.
    pub(crate) fn judge_reply(&self, reply: &str, recipient: &Address) -> Verdict {
        judge::judge_reply(&self.rules, reply, Some(recipient.clone()))
    }

    pub fn read(&self, raw: &[u8]) -> Report {
        self.report_of(parse::parse(raw, Wanted { headers: &self.headers, evidence: true }))
    }

    /// Faster, for a report that is only shown. It has no fingerprint and no hops, so it must not be weighed.
    pub(crate) fn read_without_evidence(&self, raw: &[u8]) -> Report {
        self.report_of(parse::parse(raw, Wanted { headers: &self.headers, evidence: false }))
    }

    fn report_of(&self, parsed: Parsed) -> Report {
        let verdicts: Vec<_> =
            parsed.deliveries.iter().map(|delivery| judge::judge(&self.rules, delivery, &parsed)).collect();
        let Parsed { mut report, deliveries, .. } = parsed;
        for (Delivery { recipient, forwarded_to, named_by, .. }, mut verdict) in deliveries.into_iter().zip(verdicts) {
            let Some((address, mut found_in)) = recipient else {
                report.unaddressed.get_or_insert(verdict);
                continue;
            };
            // A dead domain that is named takes every address in it along, so there is nothing left to guess.
            if found_in == FoundIn::Guess && verdict.link == Some(Link::Domain) {
                found_in = FoundIn::Text;
            }
            if found_in == FoundIn::Guess {
                report.unaddressed.get_or_insert_with(|| verdict.clone());
                if verdict.class.suppresses() {
                    verdict = Verdict {
                        class: Class::Unknown,
                        reason: Reason::Unknown,
                        rule: "guessed-recipient".to_owned(),
                        link: None,
                        ..verdict
                    };
                }
            }
            let forwarded_to = forwarded_to.filter(|target| *target != address);
            report.recipients.push(Recipient { address, verdict, found_in, forwarded_to, named_by });
        }
        if report.recipients.len() > 1 {
            report.recipients = once_each(report.recipients);
        }
        report
    }
}

/// An alias is reported once for each of its targets, and is not dead while any of them may be alive.
fn once_each(recipients: Vec<Recipient>) -> Vec<Recipient> {
    let mut kept: Vec<Recipient> = Vec::new();
    let mut positions = HashMap::new();
    for recipient in recipients {
        match positions.entry(recipient.address.clone()) {
            Entry::Vacant(slot) => {
                slot.insert(kept.len());
                kept.push(recipient);
            }
            Entry::Occupied(slot) => {
                let earlier = &mut kept[*slot.get()];
                if earlier.verdict.class.suppresses() && !recipient.verdict.class.suppresses() {
                    *earlier = recipient;
                }
            }
        }
    }
    kept
}
