//! Finds whose mailbox or domain it is that a text calls missing or closed.
//!
//! Anything can "not exist", and no list of such things is complete. So this works from the other end. A *statement* is
//! the phrase that a rule found, with the rest of its clause. It can be about the recipient only if it is *plain*: each
//! of its words is in `vocabulary.toml`, which has the words that servers use of recipients. "Signing domain does not
//! exist" is not plain, and nothing needs to know what a signing domain is. A plain statement still needs a [`Link`].

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use crate::model::{Link, Status};
use crate::phrase::{Found, Phrases, Word};

/// A link that rests on a code alone, or on a stock sentence alone, bears this many other words that are not in the
/// vocabulary, such as a server's name. More are a sentence that may say anything.
const MOST_STRANGE_WORDS: usize = 3;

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

/// What dead-sounding words are about, if it is not shown to be the recipient.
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

/// `vocabulary.toml` says what each one means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Usage {
    Noun,
    Recipient,
    Plain,
    Preamble,
    Conjunction,
    Sequel,
    SendingSide,
    Passing,
    Advice,
    Instruction,
    Aside,
}

impl Usage {
    fn bit(self) -> u16 {
        1 << self as u8
    }
}

#[derive(Debug)]
pub struct Vocabulary(Phrases<Usage>);

impl Vocabulary {
    /// It uses the word lists of the rules.
    pub fn new<T>(rules: &Phrases<T>) -> Self {
        let file: BTreeMap<Usage, Vec<String>> =
            toml::from_str(include_str!("vocabulary.toml")).expect("vocabulary.toml is well formed");
        let mut phrases = Phrases::with_lists_of(rules);
        for (&usage, phrase) in file.iter().flat_map(|(usage, list)| list.iter().map(move |phrase| (usage, phrase))) {
            phrases.add(phrase, usage).expect("the phrases of vocabulary.toml are well formed");
        }
        Self(phrases)
    }
}

/// What is known of a text, besides its words.
#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    pub status: Option<Status>,
    /// The reporting server wrote it about this recipient, and it quotes no other server.
    pub is_notice: bool,
    /// It is one reply to a message that had several recipients.
    pub is_shared: bool,
    /// The words of the recipient's address.
    pub own_words: &'a [Word],
}

/// A text, with the usage of each of its words.
pub struct Wording<'a> {
    row: &'a [Word],
    usages: Vec<u16>,
    circumstances: Circumstances<'a>,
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
}

impl<'a> Wording<'a> {
    pub fn new(vocabulary: &Vocabulary, row: &'a [Word], circumstances: Circumstances<'a>) -> Self {
        let is_plain = |word: &Word| word.is_id() || word.is_character() || circumstances.own_words.contains(word);
        let mut usages: Vec<u16> = row.iter().map(|word| u16::from(is_plain(word)) * Usage::Plain.bit()).collect();
        vocabulary.0.find(row, |usage, found| usages[found.range()].iter_mut().for_each(|all| *all |= usage.bit()));
        // These run from the start of their clause to the end of their sentence.
        let (mut clause, mut running) = (0, 0);
        for (index, &word) in row.iter().enumerate() {
            clause = if word.opens_clause() || word == Word::STOP { index } else { clause };
            let begun = usages[index] & (Usage::Advice.bit() | Usage::Instruction.bit());
            running = if word == Word::STOP { 0 } else { running | begun };
            if running != 0 {
                usages[clause..=index].iter_mut().for_each(|all| *all |= running);
                clause = index;
            }
        }
        Self { row, usages, circumstances }
    }

    /// Whose it is that `statements` call dead. Without any, only the status code says so.
    pub fn whose(&self, statements: &[Found], needs: Needs, is_domain: bool) -> Result<Linked, Unlinked> {
        if statements.is_empty() {
            return self.whose_status(is_domain);
        }
        let each: Vec<_> = statements.iter().map(|&found| self.whose_statement(found, needs, is_domain)).collect();
        // One reply can speak of several addresses or hosts. Then only the recipient's own name is a link.
        let other = each.iter().filter_map(|whose| whose.err()).max().unwrap_or(Unlinked::Unclear);
        let own_name = if is_domain { Link::Domain } else { Link::Address };
        let counts = |linked: &Linked| other < Unlinked::AnotherAddress || linked.link == own_name;
        let linked = each.into_iter().flatten().filter(counts);
        linked.min_by_key(|linked| linked.footer.is_none()).ok_or(other)
    }

    pub fn is_advice(&self, index: usize) -> bool {
        self.is(index, Usage::Advice)
    }

    fn whose_status(&self, is_domain: bool) -> Result<Linked, Unlinked> {
        let all = 0..self.row.len();
        for (name, other) in names(is_domain) {
            let mut named = self.names_in(all.clone(), name).peekable();
            if named.peek().is_some() && !named.any(|index| self.row[index].is_own()) {
                return Err(other);
            }
        }
        self.contradiction(all.clone(), None)?;
        let is_named = self.names_in(all.clone(), Word::ADDRESS).next().is_some();
        let holds = (is_named || !self.circumstances.is_shared) && self.strange_words(all) <= MOST_STRANGE_WORDS;
        holds.then_some(Linked { link: Link::Status, footer: None }).ok_or(Unlinked::Unclear)
    }

    fn whose_statement(&self, found: Found, needs: Needs, is_domain: bool) -> Result<Linked, Unlinked> {
        let Circumstances { status, is_notice, is_shared, .. } = self.circumstances;
        let (phrase, sentence) = (found.range(), self.sentence(found.range()));
        let clause = self.clause(phrase.clone());
        let mut named = None;
        for (name, other) in names(is_domain) {
            match self.nearest(name, &clause, &sentence) {
                Some(index) if !self.row[index].is_own() => return Err(other),
                nearest => named = named.or(nearest),
            }
        }
        let is_plain = |index| found.spells(index) || self.is(index, Usage::Plain);
        let is_familiar = |index| found.spells(index) || self.is_familiar(index);
        let has_noun = phrase.clone().any(|index| self.is(index, Usage::Noun) || self.row[index].is_character());
        if !has_noun && !clause.clone().all(is_plain) {
            return Err(Unlinked::SomethingElse);
        }
        // The words around the noun say which thing is meant. Those further on can only add where it was looked for.
        let has_plain_subject = (clause.start..phrase.start).all(is_familiar)
            && phrase.clone().all(is_plain)
            && (phrase.end >= clause.end || is_plain(phrase.end) || self.is(phrase.end, Usage::Sequel));
        let is_all_plain = has_plain_subject && (phrase.end..clause.end).all(is_plain);

        let lead_in = sentence.start..clause.start;
        let by_name = named.filter(|&index| {
            let name = self.clause(index..index + 1);
            is_all_plain && (name.start.min(clause.start)..clause.end.max(name.end)).all(is_familiar)
        });
        let by_status = status.is_some_and(|status| match (status.subject, status.detail) {
            // A disabled mailbox, and a domain that cannot be routed to. Other faults have these codes too.
            (2, 1) => is_all_plain && !is_domain && needs != Needs::Status,
            (4, 4) => is_all_plain && is_domain,
            _ => status.is_about_recipient() && has_plain_subject && self.strange_words(lead_in.clone()) <= 1,
        });
        let says_recipient = clause.clone().any(|index| self.is(index, Usage::Recipient));
        let is_stock =
            (needs == Needs::PlainWords || says_recipient) && is_all_plain && lead_in.clone().all(is_familiar);
        let strange_in_subject = || (clause.start..phrase.end).filter(|&index| !is_familiar(index)).count();
        let strange_elsewhere = || self.strange_words(0..clause.start) + self.strange_words(clause.end..self.row.len());

        let is_clear = is_stock && (by_status || by_name.is_some() || says_recipient);
        let footer = is_clear.then_some(Footer { next_clause: clause.end, next_sentence: sentence.end });
        self.contradiction(if is_notice { sentence } else { 0..self.row.len() }, footer)?;
        let link = match by_name {
            _ if needs == Needs::Status => by_status.then_some(Link::Status),
            Some(index) if self.row[index] == Word::HOST => Some(Link::Domain),
            Some(_) => Some(Link::Address),
            None if is_shared && named.is_none() => None,
            None if by_status => Some(Link::Status),
            None if is_clear || (is_stock && strange_elsewhere() <= MOST_STRANGE_WORDS) => Some(Link::StockSentence),
            // A notice is prose, and speaks of no account but the recipient's.
            None if is_notice && strange_in_subject() <= MOST_STRANGE_WORDS => Some(Link::Notice),
            None => None,
        };
        link.map(|link| Linked { link, footer }).ok_or(Unlinked::Unclear)
    }

    /// Words elsewhere can still turn a statement on the sender, or make it temporary. Advice in a footer cannot.
    fn contradiction(&self, heard: Range<usize>, footer: Option<Footer>) -> Result<(), Unlinked> {
        let has = |usage| {
            let mut words = heard.clone().filter(|&index| self.is(index, usage) && !self.is(index, Usage::Aside));
            words.any(|index| footer.is_none_or(|footer| index < footer.next_clause) || !self.is_advice(index))
        };
        match () {
            () if has(Usage::SendingSide) => Err(Unlinked::SendingSide),
            () if has(Usage::Passing) => Err(Unlinked::Unclear),
            () => Ok(()),
        }
    }

    /// The address or host that a clause is about: one in it, else the last before it, else the next in its sentence.
    fn nearest(&self, name: Word, clause: &Range<usize>, sentence: &Range<usize>) -> Option<usize> {
        let inside = self.names_in(clause.clone(), name).min_by_key(|&index| self.row[index].is_own());
        // A notice is long, and names many in passing.
        let earliest = if self.circumstances.is_notice { sentence.start } else { 0 };
        let before = || self.names_in(earliest..clause.start, name).next_back();
        inside.or_else(before).or_else(|| self.names_in(clause.end..sentence.end, name).next())
    }

    fn names_in(&self, range: Range<usize>, name: Word) -> impl DoubleEndedIterator<Item = usize> {
        range.filter(move |&index| {
            self.row[index] == name && (self.row[index].is_own() || !self.is(index, Usage::Aside))
        })
    }

    fn clause(&self, words: Range<usize>) -> Range<usize> {
        let sentence = self.sentence(words.clone());
        let opens = |&index: &usize| self.row[index].opens_clause() || self.is(index - 1, Usage::Conjunction);
        let start = (sentence.start + 1..=words.start).rfind(opens).unwrap_or(sentence.start);
        start..(words.end..sentence.end).find(|&index| self.row[index].opens_clause()).unwrap_or(sentence.end)
    }

    fn sentence(&self, words: Range<usize>) -> Range<usize> {
        let is_stop = |&index: &usize| self.row[index] == Word::STOP;
        let start = (0..=words.start).rfind(is_stop).map_or(0, |stop| stop + 1);
        start..(words.end.saturating_sub(1).max(start)..self.row.len()).find(is_stop).unwrap_or(self.row.len())
    }

    fn strange_words(&self, range: Range<usize>) -> usize {
        let is_known =
            |index| self.is_familiar(index) || self.is_any(index, [Usage::Advice, Usage::Instruction, Usage::Aside]);
        range.filter(|&index| !is_known(index)).count()
    }

    fn is_familiar(&self, index: usize) -> bool {
        self.is_any(index, [Usage::Plain, Usage::Preamble, Usage::Conjunction]) || self.row[index] == Word::STOP
    }

    fn is_any(&self, index: usize, usages: [Usage; 3]) -> bool {
        usages.into_iter().any(|usage| self.is(index, usage))
    }

    fn is(&self, index: usize, usage: Usage) -> bool {
        self.usages[index] & usage.bit() != 0
    }
}

/// The names that can show a statement to be about somebody else.
fn names(is_domain: bool) -> impl Iterator<Item = (Word, Unlinked)> {
    let host = is_domain.then_some((Word::HOST, Unlinked::AnotherHost));
    host.into_iter().chain([(Word::ADDRESS, Unlinked::AnotherAddress)])
}
