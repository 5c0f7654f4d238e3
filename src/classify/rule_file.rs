//! The format of a rule file, for the built-in rules and the operator's alike. Every fault names its line.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use serde::Deserialize;
use toml::Spanned;

use super::link::{Needs, Unlinked};
use crate::model::Reason;
use crate::parse::notice::reply::Stage;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct BadRule {
    line: usize,
    cause: String,
}

impl BadRule {
    pub(super) fn at(file: &str, span: Range<usize>, cause: impl Display) -> Self {
        let line = 1 + file.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        Self { line, cause: cause.to_string() }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleFile {
    /// The ids of built-in rules to leave out.
    pub disable: Vec<Spanned<String>>,
    pub words: BTreeMap<String, Spanned<String>>,
    #[serde(rename = "rule")]
    pub rules: Vec<WrittenRule>,
}

/// A rule applies when all the conditions that it has hold.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct WrittenRule {
    pub id: Spanned<String>,
    pub reason: Reason,
    /// Any of these occurs.
    #[serde(default)]
    pub phrases: Vec<Spanned<String>>,
    /// None of these occurs.
    #[serde(default)]
    pub unless: Vec<Spanned<String>>,
    /// This regular expression matches.
    pub pattern: Option<Spanned<String>>,
    /// The status code is any of these.
    #[serde(default)]
    pub status: Vec<Spanned<String>>,
    /// The reply code is any of these.
    #[serde(default)]
    pub code: Vec<Spanned<String>>,
    pub stage: Option<Stage>,
    /// An earlier rule found dead-sounding words, and they were about this.
    pub about: Option<Unlinked>,
    /// What must tie the words to the recipient. Only for the reasons of a hard bounce.
    #[serde(default)]
    pub needs: Needs,
    /// It decides only when no other text of the report gives a cause.
    #[serde(default)]
    pub weak: bool,
    /// It holds even under a temporary `Status` field.
    #[serde(default)]
    pub permanent: bool,
    #[serde(default)]
    pub examples: Vec<Spanned<String>>,
    #[serde(default)]
    pub counter_examples: Vec<Spanned<String>>,
}

impl RuleFile {
    pub fn parse(text: &str) -> Result<Self, BadRule> {
        toml::from_str(text).map_err(|error| BadRule::at(text, error.span().unwrap_or_default(), error.message()))
    }
}
