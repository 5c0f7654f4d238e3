//! Finds many phrases at once in a row of [`words`]. Building a set is cheap enough to do at every start.
//!
//! | In a phrase | Matches |
//! | --- | --- |
//! | `user\|mail-box` | either; a hyphen joins words |
//! | `exist*` | a word that begins so |
//! | `the?` | the word, or nothing |
//! | `..` and `...` | up to 4, and up to 12, other words of the sentence |
//! | `.` | the beginning or end of a sentence |
//! | `<address>`, `<host>`, `<ip>`, `<link>`, `<number>` | one of these |
//! | `$name` | any word of a named list |

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::words::{LETTERS, Word, words};

/// Named lists of words, each written as `one|another`.
pub type WordLists = BTreeMap<String, String>;

const BUCKETS: usize = 1024;
const LONGEST_PHRASE: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum BadPhrase {
    #[error("there is no word list ${0}")]
    UnknownList(String),
    #[error("{0:?} is not a word (codes go in `status` or `pattern`)")]
    NotAWord(String),
    #[error("{0:?} needs three letters before the *")]
    ShortStem(String),
    #[error("a phrase begins with a word that is not optional")]
    LooseStart,
    #[error("a phrase has at most {LONGEST_PHRASE} parts")]
    TooLong,
}

/// One word, or with a shorter mask its stem.
#[derive(Debug, Clone, Copy)]
struct Term {
    bits: u128,
    mask: u128,
}

impl Term {
    fn matches(self, word: Word) -> bool {
        word.0 & self.mask == self.bits
    }

    fn bucket(self) -> usize {
        buckets_of(Word(self.bits))[usize::from(self.mask != LETTERS)]
    }
}

/// One of a slot's alternatives: mostly a single word.
#[derive(Debug, Clone)]
struct Choice {
    first: Term,
    rest: Vec<Term>,
}

impl Choice {
    fn parse(text: &str) -> Result<Self, BadPhrase> {
        if let Some(word) = Word::written_as(text) {
            return Ok(Self { first: Term { bits: word.0, mask: LETTERS }, rest: Vec::new() });
        }
        let stem = text.strip_suffix('*');
        let mut row = words(stem.unwrap_or(text));
        row.retain(|&word| word != Word::STOP);
        let mut terms = row.iter().enumerate().map(|(index, word)| {
            let is_stem = stem.is_some() && index + 1 == row.len();
            let bits = word.0 & LETTERS;
            Term { bits, mask: LETTERS & if is_stem { u128::MAX >> (bits.leading_zeros() / 8 * 8) } else { u128::MAX } }
        });
        let first = terms.next().ok_or_else(|| BadPhrase::NotAWord(text.to_owned()))?;
        if first.mask < 0xff_ffff {
            return Err(BadPhrase::ShortStem(text.to_owned()));
        }
        Ok(Self { first, rest: terms.collect() })
    }

    /// The words that are spelled out, if the rest of this choice and then `slots` follow the first word of `row`.
    fn then(&self, row: &[Word], slots: &[Slot]) -> Option<u64> {
        let (own, rest) = row.get(1..)?.split_at_checked(self.rest.len())?;
        let is_whole = self.rest.iter().zip(own).all(|(term, &word)| term.matches(word));
        let later = is_whole.then(|| begins_with(rest, slots))??;
        Some(!(!later).unbounded_shl(1 + own.len() as u32))
    }
}

/// Finds, among many choices, the few that can begin with a given word.
#[derive(Debug)]
struct Index<T> {
    /// Whole words hash by all their letters. Stems hash by their first three, since the rest is open.
    buckets: Vec<Vec<(Term, T)>>,
}

impl<T: Copy> Index<T> {
    fn new() -> Self {
        Self { buckets: vec![Vec::new(); 2 * BUCKETS] }
    }

    fn insert(&mut self, term: Term, value: T) {
        self.buckets[term.bucket()].push((term, value));
    }

    fn for_each(&self, word: Word, mut found: impl FnMut(T)) {
        for bucket in buckets_of(word) {
            self.buckets[bucket].iter().filter(|(term, _)| term.matches(word)).for_each(|&(_, value)| found(value));
        }
    }
}

/// Which first letters some words have, so that most others are turned away without a look at each.
#[derive(Debug, Default, Clone)]
struct Sieve([u64; 16]);

impl Sieve {
    fn of(words: impl Iterator<Item = Word>) -> Self {
        let mut sieve = Self::default();
        for (index, bit) in words.map(Self::hole) {
            sieve.0[index] |= bit;
        }
        sieve
    }

    fn passes(&self, word: Word) -> bool {
        let (index, bit) = Self::hole(word);
        self.0[index] & bit != 0
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(0, |both, (own, other)| both | (own & other)) != 0
    }

    fn hole(word: Word) -> (usize, u64) {
        let [_, bucket] = buckets_of(word);
        (bucket / 64 % 16, 1 << (bucket % 64))
    }
}

#[derive(Debug)]
enum Slot {
    OneOf { choices: Arc<[Choice]>, sieve: Box<Sieve>, optional: bool },
    Gap(usize),
}

#[derive(Debug)]
struct Phrase<T> {
    slots: Vec<Slot>,
    /// That of its last slot that is not optional. In most texts no word passes it.
    ending: Sieve,
    meaning: T,
}

/// Where a phrase occurs in a row of words.
#[derive(Debug, Clone, Copy)]
pub struct Found {
    pub start: usize,
    /// A bit for each of the 64 words from `start` on. It is clear for those that a gap skipped.
    spelled: u64,
}

impl Found {
    pub fn range(self) -> Range<usize> {
        self.start..self.start + (u64::BITS - self.spelled.leading_zeros()) as usize
    }

    /// Whether the phrase spells out the word at `index`.
    pub fn spells(self, index: usize) -> bool {
        self.range().contains(&index) && self.spelled >> (index - self.start) & 1 == 1
    }
}

/// Phrases, each with a meaning.
#[derive(Debug)]
pub struct Phrases<T> {
    lists: BTreeMap<String, Arc<[Choice]>>,
    phrases: Vec<Phrase<T>>,
    /// For each opening word: its phrase, and which of that phrase's first choices it is.
    openings: Index<(u32, u32)>,
}

impl<T> Default for Phrases<T> {
    fn default() -> Self {
        Self { lists: BTreeMap::new(), phrases: Vec::new(), openings: Index::new() }
    }
}

impl<T: Copy> Phrases<T> {
    /// An empty set that has the word lists of `other`.
    pub fn with_lists_of<U>(other: &Phrases<U>) -> Self {
        Self { lists: other.lists.clone(), ..Self::default() }
    }

    /// Makes `$name` available to the phrases added afterwards.
    pub fn define(&mut self, name: &str, choices: &str) -> Result<(), BadPhrase> {
        let choices = self.parse_choices(choices)?;
        self.lists.insert(name.to_owned(), choices);
        Ok(())
    }

    pub fn add(&mut self, phrase: &str, meaning: T) -> Result<(), BadPhrase> {
        // A long row of choices can go on in the next line.
        let joined =
            phrase.contains('\n').then(|| phrase.split("|\n").map(str::trim_start).collect::<Vec<_>>().join("|"));
        let phrase = joined.as_deref().unwrap_or(phrase);
        let slots = phrase.split_whitespace().map(|slot| self.parse_slot(slot)).collect::<Result<Vec<_>, _>>()?;
        if slots.len() > LONGEST_PHRASE {
            return Err(BadPhrase::TooLong);
        }
        let Some(Slot::OneOf { choices, optional: false, .. }) = slots.first() else {
            return Err(BadPhrase::LooseStart);
        };
        for (index, choice) in choices.iter().enumerate() {
            self.openings.insert(choice.first, (self.phrases.len() as u32, index as u32));
        }
        let ending = slots.iter().rev().find_map(|slot| match slot {
            Slot::OneOf { sieve, optional: false, .. } => Some(Sieve::clone(sieve)),
            _ => None,
        });
        self.phrases.push(Phrase { slots, ending: ending.unwrap_or_default(), meaning });
        Ok(())
    }

    /// Calls `found` with the meaning and the place of every phrase in `row`, from left to right.
    pub fn find(&self, row: &[Word], mut found: impl FnMut(T, Found)) {
        let present = Sieve::of(row.iter().copied());
        for (start, &word) in row.iter().enumerate() {
            self.openings.for_each(word, |(phrase, choice)| {
                let Phrase { slots, ending, meaning } = &self.phrases[phrase as usize];
                if ending.overlaps(&present)
                    && let [Slot::OneOf { choices, .. }, slots @ ..] = slots.as_slice()
                    && let Some(spelled) = choices[choice as usize].then(&row[start..], slots)
                {
                    found(*meaning, Found { start, spelled });
                }
            });
        }
    }

    fn parse_slot(&self, text: &str) -> Result<Slot, BadPhrase> {
        Ok(match text {
            ".." => Slot::Gap(4),
            "..." => Slot::Gap(12),
            _ => {
                let choices = self.parse_choices(text.trim_end_matches('?'))?;
                Slot::OneOf {
                    sieve: Sieve::of(choices.iter().map(|choice| Word(choice.first.bits))).into(),
                    choices,
                    optional: text.ends_with('?'),
                }
            }
        })
    }

    fn parse_choices(&self, text: &str) -> Result<Arc<[Choice]>, BadPhrase> {
        if let Some(list) = text.strip_prefix('$').and_then(|name| self.lists.get(name)) {
            return Ok(Arc::clone(list));
        }
        let mut choices = Vec::new();
        for choice in text.split('|').map(str::trim) {
            match choice.strip_prefix('$') {
                Some(name) => choices
                    .extend_from_slice(self.lists.get(name).ok_or_else(|| BadPhrase::UnknownList(name.to_owned()))?),
                None => choices.push(Choice::parse(choice)?),
            }
        }
        Ok(choices.into())
    }
}

/// The bucket of the whole word, and that of its stem.
fn buckets_of(word: Word) -> [usize; 2] {
    let hash = |letters: u64| (letters.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize % BUCKETS;
    [hash(word.0 as u64), BUCKETS + hash(word.0 as u64 & 0xff_ffff)]
}

/// The words that are spelled out, if `row` begins with `slots`.
fn begins_with(row: &[Word], slots: &[Slot]) -> Option<u64> {
    match slots {
        [] => Some(0),
        [Slot::Gap(most), slots @ ..] => {
            let skippable = row.iter().take(*most).take_while(|&&word| word != Word::STOP).count();
            let may_begin = |&skipped: &usize| match (slots.first(), row.get(skipped)) {
                (Some(Slot::OneOf { sieve, optional: false, .. }), Some(&word)) => sieve.passes(word),
                _ => true,
            };
            (0..=skippable).filter(may_begin).find_map(|skipped| Some(begins_with(&row[skipped..], slots)? << skipped))
        }
        [Slot::OneOf { choices, sieve, optional }, slots @ ..] => {
            let word = row.first().filter(|&&word| sieve.passes(word));
            let chosen = word.and_then(|&word| {
                choices.iter().filter(|choice| choice.first.matches(word)).find_map(|choice| choice.then(row, slots))
            });
            chosen.or_else(|| optional.then(|| begins_with(row, slots))?)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_matches_what_it_says() {
        for (phrase, text, expected) in [
            ("user|mail-box unknown", "Mail box unknown", true),
            ("user unknown", "superuser unknown", false),
            ("not exist*", "not existing", true),
            ("user is? gone", "user gone", true),
            ("user .. gone", "user a b c d gone", true),
            ("user .. gone", "user a b c d e gone", false),
            ("user .. gone", "user ok. Gone", false),
            (". blocked .", "550 Blocked", true),
            ("to <address>", "to <a@example.com>", true),
            ("用户 .. 不存在", "该用户名不存在", true),
        ] {
            let (mut phrases, mut found) = (Phrases::default(), false);
            phrases.add(phrase, ()).unwrap();
            phrases.find(&words(text), |(), _| found = true);
            assert_eq!(found, expected, "{phrase} in {text}");
        }
    }

    #[test]
    fn a_find_tells_its_own_words_from_those_in_a_gap() {
        let (mut phrases, mut spelled) = (Phrases::default(), Vec::new());
        phrases.add("user .. not-found", ()).unwrap();
        phrases.find(&words("the user key not found here"), |(), found| {
            spelled.extend((0..8).filter(|&index| found.spells(index)));
            assert_eq!(found.range(), 2..6);
        });
        assert_eq!(spelled, [2, 4, 5]);
    }
}
