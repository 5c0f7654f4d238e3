//! Picks the failed recipients out of the addresses that a notice mentions.
//!
//! Senders, help desks and message ids stand beside them, so each mention is ranked by its place on the line and the
//! words before it, and only the best rank counts.

use std::collections::HashSet;

use super::quotation::{Entries, is_only_marks};
use crate::model::{Address, Limit, clip, is_one_of, refusal_codes, text_lines};
use crate::parse::cues::{Cue, Cues, Section};
use crate::parse::mail::addresses::{find_all, local_to};
use crate::parse::mail::fields::indent;
use crate::phrase::{Word, words};

/// The words that introduce an address are this near to it.
const INTRODUCTION: usize = 100;

/// No more of a line is searched again for each address on it.
const LINE_START: usize = 300;

const ROLE_ACCOUNTS: &[&str] = &[
    "postmaster",
    "mailer-daemon",
    "abuse",
    "support",
    "helpdesk",
    "help",
    "admin",
    "administrator",
    "hostmaster",
    "noreply",
    "no-reply",
];

/// The names that advice gives to its made-up addresses, as in `user@domain.com`.
const STAND_IN_DOMAINS: &[&str] = &["domain", "domainname", "yourdomain", "mydomain", "company", "host", "hostname"];

/// Exchange writes a mailbox's directory name in the form of an address.
const EXCHANGE_INTERNAL: &str = "imceaex-";

/// Best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Opens a line, or follows words such as "could not be delivered to".
    Named,
    /// Stands in a server's reply or in a transcript.
    Quoted,
    /// Merely occurs, and the returned message was sent to it.
    Addressed,
    Incidental,
}

#[derive(Debug, PartialEq)]
pub struct Failed {
    pub address: Address,
    pub forwarded_to: Option<Address>,
    pub is_piped: bool,
    pub is_guess: bool,
}

/// The addresses known from headers.
pub struct Parties<'a> {
    /// Whoever sent the returned message or the report.
    pub senders: HashSet<&'a Address>,
    /// The returned message's `To` and `Cc`.
    pub addressees: HashSet<&'a Address>,
    pub message_id: Option<&'a str>,
}

pub fn failed_recipients(notice: &str, parties: &Parties) -> Result<Vec<Failed>, Limit> {
    let mut mentions: Vec<(Rank, Failed)> = Vec::new();
    let (mut paragraph, mut entries) = (Paragraph::default(), Entries::default());
    let (mut offset, mut last_mention_end) = (0, 0);
    for line in text_lines(notice) {
        let (margin, is_explanation) = (indent(line), entries.is_explanation(line));
        paragraph.advance(line, margin);
        for (range, address) in find_all(line.trim_end()) {
            let since_last = &notice[last_mention_end..offset + range.start];
            // Further on, words such as "expanded from" may be the remote server's.
            let follows_target =
                since_last.len() < INTRODUCTION / 2 && !since_last.contains(|c: char| c.is_ascii_digit() || c == ':');
            let may_be_origin = follows_target || !(paragraph.has_address || is_explanation);
            if is_explanation && !may_be_origin {
                continue;
            }
            let cues = introduction(&notice[..offset + range.start]);
            let mention = Mention { address, before: &line[..range.start], after: &line[range.end..], cues };
            if cues.has(Cue::Origin) {
                if !may_be_origin || paragraph.quotes_reply {
                    continue;
                }
                let target = mentions
                    .pop_if(|_| paragraph.has_address)
                    .map(|(_, target)| target.forwarded_to.unwrap_or(target.address));
                let bare_target = || local_to(&mention.address, mention.before.trim_start().split_once("> (")?.0);
                let target = target.or_else(bare_target);
                mentions.push((
                    Rank::Named,
                    Failed {
                        address: mention.address,
                        is_piped: target.is_none(),
                        forwarded_to: target,
                        is_guess: false,
                    },
                ));
                paragraph.has_address = true;
            } else if let Some(rank) = mention.rank(&paragraph, parties).filter(|_| !is_explanation) {
                if rank == Rank::Named {
                    paragraph.open(margin);
                }
                mentions.push((
                    rank,
                    Failed {
                        address: mention.address,
                        forwarded_to: None,
                        is_piped: false,
                        is_guess: rank == Rank::Incidental,
                    },
                ));
            } else {
                continue;
            }
            last_mention_end = offset + range.end;
        }
        paragraph.quotes_reply |= paragraph.has_address && refusal_codes(line).next().is_some();
        offset += line.len();
    }
    best_ranked(mentions)
}

/// The cues in the words that lead up to an address.
fn introduction(before: &str) -> Cues {
    let near = &before[before.ceil_char_boundary(before.len().saturating_sub(INTRODUCTION))..];
    let mut row = words(near);
    row.pop();
    row.push(Word::HERE);
    Section::BeforeAddress.cues_in(&row)
}

/// An address, with the rest of its line.
struct Mention<'a> {
    address: Address,
    before: &'a str,
    after: &'a str,
    cues: Cues,
}

impl Mention<'_> {
    /// None for an address that is certainly not a further recipient.
    fn rank(&self, paragraph: &Paragraph, parties: &Parties) -> Option<Rank> {
        let Self { address, before, after, cues } = self;
        let opens_line = before.len() < INTRODUCTION && is_only_marks(before);
        let is_addressee = parties.addressees.contains(address);
        let is_message_id = parties.message_id.is_some_and(|id| id.eq_ignore_ascii_case(address.as_str()));
        let is_introduced = cues.has(Cue::Recipient);
        let is_sender = parties.senders.contains(address);
        let is_stand_in = address.domain().split('.').next().is_some_and(|name| is_one_of(name, STAND_IN_DOMAINS));
        let is_insider = is_sender || is_stand_in || is_one_of(address.local_part(), ROLE_ACCOUNTS);
        // Mail to a postmaster, or to oneself, can fail too.
        let heads_paragraph = match after.trim_start_matches('>').trim() {
            ":" => opens_line,
            _ if is_sender => false,
            rest if rest.starts_with("...") => true,
            rest => opens_line && (rest.starts_with([':', '(']) || is_introduced || paragraph.is_list),
        };
        let is_in_quoted_mail = before.starts_with("> ") && !is_addressee && !parties.addressees.is_empty();
        let is_cut_short = before.ends_with('<') && after.trim_start_matches(['.', '-']).trim_start().is_empty();
        let is_heading = opens_line && after.starts_with(">:");
        if (cues.has(Cue::Bystander) && !is_heading)
            || is_message_id
            || is_cut_short
            || address.as_str().starts_with(EXCHANGE_INTERNAL)
            || is_in_quoted_mail
            || (is_insider && !is_addressee && !heads_paragraph)
        {
            return None;
        }
        let line_start = clip(before, LINE_START);
        let is_quoted =
            paragraph.quotes_reply || line_start.contains("<<<") || refusal_codes(line_start).next().is_some();
        let is_command = ["RCPT", "rcpt"].iter().any(|command| line_start.contains(command));
        // A list goes on after a comma, and may give a name before each address.
        let continues_list =
            paragraph.has_address && !is_quoted && before.trim_end_matches([' ', '<']).ends_with([',', ';']);
        let is_listed_by_name =
            paragraph.is_list && !is_quoted && before.ends_with(['<', '(']) && after.trim().len() <= 2;
        let is_named =
            opens_line || continues_list || is_listed_by_name || (is_introduced && !is_quoted && !is_command);
        if is_named && !paragraph.is_continued {
            Some(Rank::Named)
        } else if paragraph.has_address {
            None
        } else if is_quoted || is_introduced {
            Some(Rank::Quoted)
        } else {
            Some(if is_addressee { Rank::Addressed } else { Rank::Incidental })
        }
    }
}

fn best_ranked(mentions: Vec<(Rank, Failed)>) -> Result<Vec<Failed>, Limit> {
    let best = mentions.iter().map(|(rank, _)| *rank).min();
    let mut seen: HashSet<_> = mentions.iter().filter_map(|(_, failed)| failed.forwarded_to.clone()).collect();
    let mut failed: Vec<_> =
        mentions.into_iter().filter(|(rank, _)| Some(*rank) == best).map(|(_, failed)| failed).collect();
    failed.retain(|failed| failed.forwarded_to.is_some() || seen.insert(failed.address.clone()));
    match failed.len() {
        count if count > 1 && best == Some(Rank::Incidental) => Ok(Vec::new()),
        count if count > Limit::Recipients.most() => Err(Limit::Recipients),
        _ => Ok(failed),
    }
}

/// The paragraph about one recipient. Its wrapped lines can begin with any address, and name no further recipient.
#[derive(Default)]
struct Paragraph {
    indent: Option<usize>,
    has_address: bool,
    is_continued: bool,
    quotes_reply: bool,
    /// The last line named a recipient, so this one may name the next.
    is_list: bool,
    lines: usize,
}

impl Paragraph {
    fn advance(&mut self, line: &str, margin: usize) {
        // Exim lists a file or a pipe like a recipient, and names the address under it.
        if line.trim().is_empty()
            || (self.indent == Some(margin)
                && ["save to ", "pipe to "].iter().any(|target| line[margin..].starts_with(target)))
        {
            *self = Self::default();
        }
        self.lines += 1;
        self.is_list = self.has_address && self.lines == 1;
        self.is_continued = self.indent.is_some_and(|outer| margin > outer);
    }

    fn open(&mut self, margin: usize) {
        *self = Self { indent: Some(margin), has_address: true, ..Self::default() };
    }
}
