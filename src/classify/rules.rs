//! The rules that name a cause of failure: which of them apply to a text.
//!
//! All phrases are found in one pass over a text. A built-in regular expression is compiled only when the rule's other
//! conditions are first met.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

use super::link::{Needs, Unlinked};
use super::wording::Vocabulary;
use crate::model::{Reason, Status};
use crate::parse::notice::reply::Stage;
use crate::phrase::{Found, Phrases, Word};

#[derive(Debug)]
pub struct Rules {
    pub(super) rules: Vec<Rule>,
    /// Each phrase with the index of its rule.
    pub(super) phrases: Phrases<(usize, PhraseRole)>,
    pub(super) vocabulary: Vocabulary,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PhraseRole {
    Absent,
    Supports,
    Vetoes,
}

#[derive(Debug)]
pub(super) struct Rule {
    pub id: String,
    pub reason: Reason,
    pub weak: bool,
    pub permanent: bool,
    pub has_phrases: bool,
    pub pattern: Option<(String, OnceLock<Option<Regex>>)>,
    /// Subject and detail; no detail stands for all.
    pub statuses: Vec<(u16, Option<u16>)>,
    pub codes: Vec<RangeInclusive<u16>>,
    pub stage: Option<Stage>,
    pub about: Option<Unlinked>,
    pub needs: Needs,
}

/// One of a rule's phrases, found in a text.
#[derive(Clone, Copy)]
pub(super) struct Hit {
    pub rule: usize,
    pub role: PhraseRole,
    pub found: Found,
}

/// One text of a report, as rules see it.
pub(super) struct RuleInput<'a> {
    pub text: &'a str,
    pub status: Option<Status>,
    /// Only a reply has one.
    pub code: Option<u16>,
    /// Worked out only if a rule asks.
    pub stage: &'a dyn Fn() -> Option<Stage>,
}

impl Rules {
    pub(super) fn hits(&self, words: &[Word]) -> Vec<Hit> {
        let mut hits = Vec::new();
        self.phrases.find(words, |(rule, role), found| hits.push(Hit { rule, role, found }));
        hits
    }

    /// The rules whose phrases allow them, each with its index, in their order of precedence.
    pub(super) fn candidates(&self, hits: &[Hit]) -> Vec<(usize, &Rule)> {
        let mut roles = vec![PhraseRole::Absent; self.rules.len()];
        hits.iter().for_each(|hit| roles[hit.rule] = roles[hit.rule].max(hit.role));
        let is_allowed = |&(index, rule): &(usize, &Rule)| {
            roles[index] == if rule.has_phrases { PhraseRole::Supports } else { PhraseRole::Absent }
        };
        self.rules.iter().enumerate().filter(is_allowed).collect()
    }
}

impl Rule {
    /// Whether the conditions other than phrases, `about` and `needs` hold.
    pub fn holds(&self, input: &RuleInput) -> bool {
        let has_status = |status: Status| {
            self.statuses.iter().any(|&(subject, detail)| {
                subject == status.subject && detail.is_none_or(|detail| detail == status.detail)
            })
        };
        let has_code = |code| self.codes.iter().any(|codes| codes.contains(&code));
        (self.statuses.is_empty() || input.status.is_some_and(has_status))
            && (self.codes.is_empty() || input.code.is_some_and(has_code))
            && (self.stage.is_none() || self.stage == (input.stage)())
            && self.pattern.as_ref().is_none_or(|(source, compiled)| {
                compiled.get_or_init(|| compile(source).ok()).as_ref().is_some_and(|regex| regex.is_match(input.text))
            })
    }
}

pub(super) fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).case_insensitive(true).build()
}
