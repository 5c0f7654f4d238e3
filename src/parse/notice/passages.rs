//! Divides a notice among its recipients, so that one's failure is never read as another's.
//!
//! A line belongs to the recipient that it names, or else to the one named last. Headings end that. In a transcript
//! the server's replies come before the line that names whom they were for. The rest is about everybody.

use std::collections::HashMap;

use super::quotation::Entries;
use super::sendmail;
use crate::model::{Address, clip, paragraphs, text_lines};
use crate::parse::cues::{Cue, Section};
use crate::parse::mail::addresses::find_all;
use crate::parse::{Action, Delivery, LONGEST_PASSAGE};

/// Shared words are judged once for each recipient, which a small message with a long list could make costly.
const JUDGED_IN_ALL: usize = 512 * 1024;

/// Adds to each delivery's passage, and returns the text that is about nobody in particular.
pub fn divide(notice: &str, deliveries: &mut [Delivery]) -> String {
    let mut owners = HashMap::new();
    for (index, delivery) in deliveries.iter().enumerate() {
        for address in delivery.recipient.iter().map(|(address, _)| address).chain(&delivery.forwarded_to) {
            owners.entry(address.clone()).or_insert(index);
        }
    }
    let mut division = Division { deliveries, ..Division::default() };
    for paragraph in paragraphs(notice) {
        let mut entries = Entries::default();
        let read = |line| match (entries.is_explanation(line), Naming::in_line(line, &owners)) {
            (true, naming) => (line, Role::Explanation(naming)),
            (false, naming) => (line, naming.map_or(Role::Other, Role::Names)),
        };
        let lines: Vec<_> = text_lines(paragraph).map(read).collect();
        // Lotus Notes gives the cause first, and the address under it.
        if let [cause @ .., (_, Role::Names(naming)), ("\n", _)] = lines.as_slice()
            && naming.is_bare
            && cause.iter().all(|(line, role)| matches!(role, Role::Other) && !line.trim_end().ends_with(':'))
            && !cause.is_empty()
        {
            division.current = vec![naming.owner];
        }
        lines.into_iter().for_each(|(line, role)| division.assign(line, role));
    }
    push(&mut division.shared, &division.transcript);
    let allowance = JUDGED_IN_ALL / division.deliveries.len().max(1);
    for text in division.deliveries.iter_mut().map(|delivery| &mut delivery.passage).chain([&mut division.shared]) {
        text.truncate(clip(text, allowance).len());
    }
    division.shared
}

enum Role {
    Names(Naming),
    /// It may quote a remote server, so it can choose among the recipients above it but not turn to another.
    Explanation(Option<Naming>),
    Other,
}

/// A line's mention of a recipient.
#[derive(Clone, Copy)]
struct Naming {
    owner: usize,
    /// The line says nothing else.
    is_bare: bool,
}

impl Naming {
    fn in_line(line: &str, owners: &HashMap<Address, usize>) -> Option<Self> {
        const BRACKETS_AND_BULLET: usize = 4;
        find_all(line).find_map(|(range, address)| {
            Some(Self {
                owner: *owners.get(&address)?,
                is_bare: line.trim().len() <= range.len() + BRACKETS_AND_BULLET,
            })
        })
    }
}

#[derive(Default)]
struct Division<'a> {
    deliveries: &'a mut [Delivery],
    shared: String,
    /// Commands and replies whose recipient is yet to be named.
    transcript: String,
    /// Whom the next line is about. Recipients listed one under the other share what follows.
    current: Vec<usize>,
    is_in_bare_list: bool,
    is_after_rcpt: bool,
    is_under_delay_heading: bool,
}

impl Division<'_> {
    fn assign(&mut self, line: &str, role: Role) {
        let content = line.trim();
        let naming = match role {
            Role::Explanation(naming) if !self.current.is_empty() => {
                if let Some(Naming { owner, .. }) = naming.filter(|naming| self.current.contains(&naming.owner)) {
                    self.current = vec![owner];
                }
                self.is_in_bare_list = false;
                return self.add_to_current(line);
            }
            Role::Names(naming) if !content.starts_with("<<<") => Some(naming),
            _ => None,
        };
        let is_command = sendmail::is_command(content);
        if is_command {
            self.is_after_rcpt = naming.is_some();
        }
        if let Some(naming) = naming {
            return self.assign_named(line, naming);
        }
        self.is_in_bare_list &= content.is_empty();
        let is_unowned_exchange = (is_command || content.starts_with("<<<")) && !self.is_after_rcpt;
        if is_heading(content) {
            self.is_under_delay_heading = self.deliveries.len() > 1 && Section::Notice.cues(content).has(Cue::Delay);
        }
        if is_unowned_exchange || is_heading(content) || opens_with_other_host(content, &self.current, self.deliveries)
        {
            self.current.clear();
        }
        if self.current.is_empty() {
            push(
                if is_unowned_exchange || !self.transcript.is_empty() {
                    &mut self.transcript
                } else {
                    &mut self.shared
                },
                line,
            );
        }
        self.add_to_current(line);
    }

    fn add_to_current(&mut self, line: &str) {
        self.current.iter().for_each(|&owner| push(&mut self.deliveries[owner].passage, line));
        // Keeps a long list above a long text from costing their product.
        if self
            .current
            .first()
            .is_some_and(|&owner| self.deliveries[owner].passage.len() + line.len() >= LONGEST_PASSAGE)
        {
            self.current.truncate(1);
        }
    }

    fn assign_named(&mut self, line: &str, Naming { owner, is_bare }: Naming) {
        if !(is_bare && self.is_in_bare_list) {
            self.current.clear();
        }
        if !self.current.contains(&owner) {
            self.current.push(owner);
        }
        self.is_in_bare_list = is_bare;
        let delivery = &mut self.deliveries[owner];
        if self.is_under_delay_heading && delivery.status.is_none() {
            delivery.action = Some(Action::Delayed);
        }
        push(&mut delivery.passage, &std::mem::take(&mut self.transcript));
        push(&mut delivery.passage, line);
    }
}

fn is_heading(line: &str) -> bool {
    line.trim_start_matches('|').starts_with("---") && line.contains(char::is_alphabetic)
}

/// Whether a line reports on a host that is not the last recipient's.
fn opens_with_other_host(line: &str, current: &[usize], deliveries: &[Delivery]) -> bool {
    let is_theirs = |index: &usize| {
        deliveries[*index].recipient.as_ref().is_some_and(|(address, _)| line.contains(address.domain()))
    };
    line.len() < LONGEST_PASSAGE && sendmail::is_about_host(line) && !current.iter().any(is_theirs)
}

fn push(passage: &mut String, text: &str) {
    passage.push_str(clip(text, LONGEST_PASSAGE.saturating_sub(passage.len())));
}
