//! Finds whose mailbox or domain it is that a text calls missing or closed.
//!
//! Anything can "not exist", and no list of such things is complete. So this works from the other end. A *statement* is
//! the phrase that a rule found, with the rest of its clause. It is *plain* if each of its words is in `vocabulary.toml`,
//! which has the words that servers use of recipients. "Signing domain does not exist" is not plain, and nothing needs
//! to know what a signing domain is. A plain statement still needs a [`Link`] to the recipient.

use std::ops::Range;

use serde::Deserialize;

use super::wording::{Usage, Wording};
use crate::model::{Link, Status};
use crate::phrase::{Found, Word};

/// The most words outside the vocabulary that may stand around a statement, such as a server's name or an error's.
/// More are a remark that may say anything.
const MOST_STRANGE_WORDS: usize = 2;

/// "No such user" takes at most this many words in a language that the vocabulary lacks.
const LONGEST_FOREIGN_REPLY: usize = 4;

/// What a rule asks for before it calls an address dead.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Needs {
    #[default]
    Nothing,
    /// Its phrases are stock sentences, which are a link by themselves.
    PlainWords,
    /// The recipient's address, domain or status code.
    Link,
    /// The recipient's status code.
    Status,
}

/// What dead-sounding words are about, if it is not shown to be the recipient. A later one says more, and outranks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unlinked {
    /// Not a mailbox or a domain at all.
    SomethingElse,
    Unclear,
    /// The words go on to speak of the sender, or of a login.
    SendingSide,
    AnotherAddress,
    AnotherHost,
}

impl Unlinked {
    pub fn is_anothers(self) -> bool {
        matches!(self, Self::SendingSide | Self::AnotherAddress | Self::AnotherHost)
    }
}

/// A statement that is about the recipient.
#[derive(Clone, Copy)]
pub struct Linked {
    pub link: Link,
    /// Only a *clear* statement has one: a stock sentence that has a second link, or says "recipient" or "here".
    pub footer: Option<Footer>,
}

/// What follows a statement.
#[derive(Clone, Copy)]
pub struct Footer {
    pub next_clause: usize,
    pub next_sentence: usize,
    has_two_links: bool,
}

/// One text of a report.
pub struct Text<'a> {
    pub wording: Wording<'a>,
    pub circumstances: Circumstances,
}

#[derive(Clone, Copy)]
pub struct Circumstances {
    pub status: Option<Status>,
    /// The reporting server wrote it about this recipient, and it quotes no other server.
    pub is_notice: bool,
    /// It answers `DATA` for several recipients, of whom only one may be at fault.
    pub is_shared: bool,
}

impl Text<'_> {
    /// Whose it is that a rule's `phrases` call dead. Without any, only the status code says so.
    pub fn whose(&self, phrases: &[Found], needs: Needs, is_domain: bool) -> Result<Linked, Unlinked> {
        if is_domain && self.looked_up_another_host() {
            return Err(Unlinked::AnotherHost);
        }
        if phrases.is_empty() {
            return self.whose_status(is_domain);
        }
        let statements = phrases.iter().filter_map(|&found| Statement::new(self, found));
        let each: Vec<_> = statements.map(|statement| statement.whose(needs, is_domain)).collect();
        // One reply can speak of several addresses or hosts. Then only the recipient's own name is a link.
        let other = each.iter().filter_map(|whose| whose.err()).max().unwrap_or(Unlinked::Unclear);
        let own_name = if is_domain { Link::Domain } else { Link::Address };
        let counts = |linked: &Linked| other < Unlinked::AnotherAddress || linked.link == own_name;
        each.into_iter().flatten().filter(counts).min_by_key(|linked| linked.footer.is_none()).ok_or(other)
    }

    /// A relay's name can have any shape, and a mistyped one does not look like a host.
    fn looked_up_another_host(&self) -> bool {
        let Wording { row, .. } = self.wording;
        let is_cue = |index| self.wording.is(index, Usage::BeforeHost) && !self.wording.is(index, Usage::Aside);
        // A name of one dot is a null MX.
        let is_null = |index: usize| row[index] == Word::STOP && index + 1 < row.len();
        (1..row.len()).any(|index| is_cue(index - 1) && !is_cue(index) && !row[index].is_own() && !is_null(index))
    }

    /// A code holds beside a tag or a language that the vocabulary lacks, and not beside a remark that it half knows.
    fn whose_status(&self, is_domain: bool) -> Result<Linked, Unlinked> {
        let wording = &self.wording;
        for (name, other) in kinds_of_name(is_domain) {
            let mut named = wording.names(wording.all(), name).peekable();
            if named.peek().is_some() && !named.any(|index| wording.row[index].is_own()) {
                return Err(other);
            }
        }
        self.contradiction(wording.all(), None)?;
        let is_half_known = |index: usize| {
            let clause = wording.clause(index..index + 1);
            let is_known = |index: usize| wording.is_familiar(index) && !wording.row[index].is_name_or_id();
            let is_one_word_on_recipient = clause.clone().any(|index| wording.is(index, Usage::Recipient))
                && clause.clone().filter(|&index| wording.is_strange(index)).count() == 1;
            clause.clone().any(is_known) && !is_one_word_on_recipient
        };
        let strange: Vec<_> = wording.all().filter(|&index| wording.is_strange(index)).collect();
        let is_named = wording.names(wording.all(), Word::ADDRESS).next().is_some();
        let holds = (is_named || !self.circumstances.is_shared)
            && strange.len() <= LONGEST_FOREIGN_REPLY
            && !strange.into_iter().any(is_half_known);
        holds.then_some(Linked { link: Link::Status, footer: None }).ok_or(Unlinked::Unclear)
    }

    /// Words elsewhere can turn a statement on the sender, or make it temporary. In a footer only the plainest do.
    fn contradiction(&self, heard: Range<usize>, footer: Option<Footer>) -> Result<(), Unlinked> {
        let wording = &self.wording;
        let counts = |index: usize, usage| match footer {
            _ if !wording.is(index, usage) || wording.is(index, Usage::Aside) => false,
            Some(footer) if index >= footer.next_clause => {
                let is_stray =
                    wording.row[index].is_in_tag() || (index >= footer.next_sentence && usage != Usage::Sender);
                !(wording.is(index, Usage::Advice) || (is_stray && footer.has_two_links))
            }
            _ => true,
        };
        let has = |usage| heard.clone().any(|index| counts(index, usage));
        match () {
            () if has(Usage::Sender) || has(Usage::SendingSide) => Err(Unlinked::SendingSide),
            () if has(Usage::Passing) => Err(Unlinked::Unclear),
            () => Ok(()),
        }
    }
}

struct Statement<'a> {
    text: &'a Text<'a>,
    wording: &'a Wording<'a>,
    found: Found,
    phrase: Range<usize>,
    clause: Range<usize>,
    sentence: Range<usize>,
}

impl<'a> Statement<'a> {
    fn new(text: &'a Text, found: Found) -> Option<Self> {
        let wording = &text.wording;
        // A phrase can begin or end with the stop of a sentence.
        let mut words = found.range().filter(|&index| wording.row[index] != Word::STOP);
        let first = words.next()?;
        let phrase = first..words.next_back().unwrap_or(first) + 1;
        Some(Self {
            text,
            wording,
            found,
            clause: wording.clause(phrase.clone()),
            sentence: wording.sentence(phrase.clone()),
            phrase,
        })
    }

    fn whose(&self, needs: Needs, is_domain: bool) -> Result<Linked, Unlinked> {
        let Self { text, wording, clause, sentence, .. } = self;
        let own_name = self.own_name(is_domain)?;
        if !self.has_noun() && !self.are_plain(clause.clone()) {
            return Err(Unlinked::SomethingElse);
        }
        if !is_domain && self.ends_in_strange_name() {
            return Err(Unlinked::AnotherAddress);
        }
        let by_name = own_name.filter(|&name| self.is_plain() && self.is_led_to_from(name));
        let by_status = self.has_own_status(is_domain, needs);
        let says_recipient = clause.clone().any(|index| wording.is(index, Usage::Recipient));
        let is_stock =
            (needs == Needs::PlainWords || says_recipient) && self.is_plain() && self.are_familiar(self.lead_in());

        let has_two_links = is_stock && (by_status || by_name.is_some());
        let footer = Footer { next_clause: clause.end, next_sentence: self.line_end(), has_two_links };
        let footer = (has_two_links || (is_stock && says_recipient)).then_some(footer);
        let Circumstances { is_notice, is_shared, .. } = text.circumstances;
        text.contradiction(if is_notice { sentence.clone() } else { wording.all() }, footer)?;

        let link = match by_name {
            _ if needs == Needs::Status => by_status.then_some(Link::Status),
            Some(name) if wording.row[name] == Word::HOST => Some(Link::Domain),
            Some(_) => Some(Link::Address),
            None if is_shared && own_name.is_none() => None,
            None if by_status => Some(Link::Status),
            None if is_stock && (says_recipient || self.is_unremarked(wording.all())) => Some(Link::StockSentence),
            None if is_notice && self.is_plain_prose() => Some(Link::Notice),
            None => None,
        };
        link.map(|link| Linked { link, footer }).ok_or(Unlinked::Unclear)
    }

    /// A notice is prose, and speaks of no account but the recipient's. So its noun may have a few strange words
    /// around it. An address is no such noun: it only heads the entry.
    fn is_plain_prose(&self) -> bool {
        let opens_with_address = self.wording.row[self.phrase.start] == Word::ADDRESS;
        self.is_unremarked(self.clause.start..self.phrase.end)
            && self.has_plain_sequel()
            && (!opens_with_address || self.are_plain(self.phrase.clone()))
    }

    fn has_noun(&self) -> bool {
        self.phrase.clone().any(|index| self.wording.is(index, Usage::Noun) || self.wording.row[index].is_character())
    }

    /// As in "unknown user: vmail", and "mailbox does not exist: Archive".
    fn ends_in_strange_name(&self) -> bool {
        let (wording, next) = (self.wording, self.clause.end);
        let mut name = wording.clause(next..next + 1);
        wording.row.get(next).is_some_and(|word| word.is_after_colon())
            && name.len() <= MOST_STRANGE_WORDS
            && name.all(|index| wording.is_strange(index))
    }

    /// Whether its whole clause is plain, and no remark follows.
    fn is_plain(&self) -> bool {
        self.has_plain_subject()
            && self.are_plain(self.phrase.end..self.clause.end)
            && self.is_unremarked(self.phrase.end..self.line_end())
    }

    /// Where the text names the recipient, if the nearest name is not somebody else's.
    fn own_name(&self, is_domain: bool) -> Result<Option<usize>, Unlinked> {
        kinds_of_name(is_domain).try_fold(None, |own: Option<usize>, (name, other)| match self.nearest(name) {
            Some(index) if !self.wording.row[index].is_own() => Err(other),
            nearest => Ok(own.or(nearest)),
        })
    }

    /// An address or host in the clause, else the last before it, else the next in its sentence.
    fn nearest(&self, name: Word) -> Option<usize> {
        let Self { text, wording, clause, sentence, .. } = self;
        let inside = wording.names(clause.clone(), name).min_by_key(|&index| wording.row[index].is_own());
        // A notice is long, and names many in passing.
        let earliest = if text.circumstances.is_notice { sentence.start } else { 0 };
        let before = || wording.names(earliest..clause.start, name).next_back();
        inside.or_else(before).or_else(|| wording.names(clause.end..sentence.end, name).next())
    }

    /// The words next to the noun say which thing is meant. Those after a preposition only add where it was looked for.
    fn has_plain_subject(&self) -> bool {
        let Self { wording, phrase, clause, .. } = self;
        // As in "the message to this user has expired".
        let is_object = wording.is(phrase.start, Usage::Noun) && self.has_preposition(clause.start..phrase.start);
        !is_object
            && self.are_familiar(clause.start..phrase.start)
            && self.are_plain(phrase.clone())
            && self.has_plain_sequel()
    }

    fn has_plain_sequel(&self) -> bool {
        let next = self.phrase.end..self.clause.end.min(self.phrase.end + 1);
        self.are_plain(next.clone()) || self.has_preposition(next)
    }

    fn has_preposition(&self, mut words: Range<usize>) -> bool {
        words.any(|index| self.wording.is(index, Usage::Preposition))
    }

    /// Whether nothing that stands between the statement and the recipient's name can change the subject.
    fn is_led_to_from(&self, name: usize) -> bool {
        let other = self.wording.clause(name..name + 1);
        self.are_familiar(other.start.min(self.clause.start)..other.end.max(self.clause.end))
    }

    fn has_own_status(&self, is_domain: bool, needs: Needs) -> bool {
        self.text.circumstances.status.is_some_and(|status| match (status.subject, status.detail) {
            // A disabled mailbox, and a domain that cannot be routed to. Other faults have these codes too.
            (2, 1) => self.is_plain() && !is_domain && needs != Needs::Status,
            (4, 4) => self.is_plain() && is_domain,
            _ => {
                status.is_about_recipient()
                    && self.has_plain_subject()
                    && self.strange_words(self.lead_in()) <= 1
                    && self.is_unremarked(self.phrase.end..self.line_end())
            }
        })
    }

    /// The clauses before the statement. A quoted reply begins afresh.
    fn lead_in(&self) -> Range<usize> {
        let start = (self.sentence.start..=self.clause.start).rfind(|&index| self.wording.row[index].opens_line());
        start.unwrap_or(self.sentence.start)..self.clause.start
    }

    /// Replies often end a line without a full stop.
    fn line_end(&self) -> usize {
        (self.clause.end..self.sentence.end)
            .find(|&index| self.wording.row[index].opens_line())
            .unwrap_or(self.sentence.end)
    }

    fn are_plain(&self, mut words: Range<usize>) -> bool {
        words.all(|index| self.found.spells(index) || self.wording.is(index, Usage::Plain))
    }

    fn are_familiar(&self, mut words: Range<usize>) -> bool {
        words.all(|index| self.found.spells(index) || self.wording.is_familiar(index))
    }

    fn is_unremarked(&self, words: Range<usize>) -> bool {
        self.strange_words(words) <= MOST_STRANGE_WORDS
    }

    fn strange_words(&self, words: Range<usize>) -> usize {
        words.filter(|&index| !self.found.spells(index) && self.wording.is_strange(index)).count()
    }
}

/// The names that can show a statement to be about somebody else.
fn kinds_of_name(is_domain: bool) -> impl Iterator<Item = (Word, Unlinked)> {
    let host = is_domain.then_some((Word::HOST, Unlinked::AnotherHost));
    host.into_iter().chain([(Word::ADDRESS, Unlinked::AnotherAddress)])
}
