//! The rules that name a cause of failure: which of them apply to a text.
//!
//! The first rule that applies wins. All phrases are found in one pass over a text, and a built-in regular expression
//! is compiled only when the rule's other conditions are first met.

use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

use crate::model::{Reason, Status};
use crate::parse::notice::reply::Stage;
use crate::phrase::{Phrases, Word};

#[derive(Debug)]
pub struct Rules {
    pub(super) rules: Vec<Rule>,
    /// Each phrase with the index of its rule.
    pub(super) phrases: Phrases<(usize, PhraseRole)>,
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
    pub stage: Option<Stage>,
}

/// One text of a report, as rules see it.
pub(super) struct RuleInput<'a> {
    pub text: &'a str,

    pub status: Option<Status>,
    /// Worked out only if a rule asks.
    pub stage: &'a dyn Fn() -> Option<Stage>,
}

impl Rules {
    /// The rules whose phrases allow them for these words, in their order of precedence.
    pub(super) fn candidates(&self, words: &[Word]) -> Vec<&Rule> {
        let mut roles = vec![PhraseRole::Absent; self.rules.len()];
        self.phrases.find(words, |(rule, role), _| roles[rule] = roles[rule].max(role));
        let is_allowed =
            |rule: &Rule, role| role == if rule.has_phrases { PhraseRole::Supports } else { PhraseRole::Absent };
        self.rules.iter().zip(roles).filter_map(|(rule, role)| is_allowed(rule, role).then_some(rule)).collect()
    }
}

impl Rule {
    /// Whether the conditions other than phrases hold.
    pub fn holds(&self, input: &RuleInput) -> bool {
        let has_status = |status: Status| {
            self.statuses.iter().any(|&(subject, detail)| {
                subject == status.subject && detail.is_none_or(|detail| detail == status.detail)
            })
        };
        (self.statuses.is_empty() || input.status.is_some_and(has_status))
            && (self.stage.is_none() || self.stage == (input.stage)())
            && self.pattern.as_ref().is_none_or(|(source, compiled)| {
                compiled.get_or_init(|| compile(source).ok()).as_ref().is_some_and(|regex| regex.is_match(input.text))
            })
    }
}

pub(super) fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).case_insensitive(true).build()
}
