//! A text as clauses and sentences, with what `vocabulary.toml` says of each word.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use crate::phrase::{Phrases, Word};

/// `vocabulary.toml` says what each one means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Usage {
    Noun,
    Recipient,
    Plain,
    Preamble,
    Conjunction,
    Preposition,
    BeforeHost,
    Sender,
    SendingSide,
    Passing,
    Advice,
    Instruction,
    Aside,
}

impl Usage {
    fn bit(self) -> u16 {
        1 << self as u16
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

/// Words are named by their index in `row`.
pub struct Wording<'a> {
    pub row: &'a [Word],
    usages: Vec<u16>,
}

impl<'a> Wording<'a> {
    /// `own_words` are those of the recipient's address.
    pub fn new(vocabulary: &Vocabulary, row: &'a [Word], own_words: &[Word]) -> Self {
        let is_plain = |word: &Word| word.is_name_or_id() || own_words.contains(word);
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
        Self { row, usages }
    }

    pub fn is(&self, index: usize, usage: Usage) -> bool {
        self.usages[index] & usage.bit() != 0
    }

    /// Whether the word may stand before a statement.
    pub fn is_familiar(&self, index: usize) -> bool {
        [Usage::Plain, Usage::Preamble, Usage::Conjunction].into_iter().any(|usage| self.is(index, usage))
            || self.row[index] == Word::STOP
    }

    /// Whether the word may say something that the vocabulary cannot tell.
    pub fn is_strange(&self, index: usize) -> bool {
        let harmless = [Usage::Preposition, Usage::Advice, Usage::Instruction, Usage::Aside];
        // A character is only a part of a word, so a count of them says nothing.
        let is_piece = self.row[index].is_in_tag() || self.row[index].is_character();
        !self.is_familiar(index) && !is_piece && !harmless.into_iter().any(|usage| self.is(index, usage))
    }

    /// The addresses or the hosts in `range`, but for those of help desks and servers.
    pub fn names(&self, range: Range<usize>, name: Word) -> impl DoubleEndedIterator<Item = usize> {
        let counts = move |index: usize| self.row[index].is_own() || !self.is(index, Usage::Aside);
        range.filter(move |&index| self.row[index] == name && counts(index))
    }

    pub fn all(&self) -> Range<usize> {
        0..self.row.len()
    }

    /// The clauses that `words` are in.
    pub fn clause(&self, words: Range<usize>) -> Range<usize> {
        let is_stop = |index: usize| self.row[index] == Word::STOP;
        let opens = |&index: &usize| {
            self.row[index].opens_clause() || is_stop(index - 1) || self.is(index - 1, Usage::Conjunction)
        };
        let end = (words.end..self.row.len()).find(|&index| self.row[index].opens_clause() || is_stop(index));
        (1..=words.start).rfind(opens).unwrap_or(words.start)..end.unwrap_or(words.end)
    }

    /// The sentences that `words` are in.
    pub fn sentence(&self, words: Range<usize>) -> Range<usize> {
        let is_stop = |&index: &usize| self.row[index] == Word::STOP;
        let start = (0..=words.start).rfind(is_stop).map_or(0, |stop| stop + 1);
        start..(words.end.saturating_sub(1).max(start)..self.row.len()).find(is_stop).unwrap_or(self.row.len())
    }
}
