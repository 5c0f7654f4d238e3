//! Finds the rule that decides one text.
//!
//! The first rule that applies wins. A rule that calls an address dead applies only with a link to the recipient.

use std::cell::LazyCell;

use super::link::{Circumstances, Linked, Needs, Text, Unlinked};
use super::rules::{Hit, Rule, RuleInput, Rules};
use super::wording::{Usage, Wording};
use crate::model::{Class, Link, Reason};
use crate::parse::cues::{Cue, Section};
use crate::phrase::{Word, words_naming};

/// Bounds the work on a text that repeats one phrase.
const MOST_STATEMENTS: usize = 16;

#[derive(Default)]
pub struct TextVerdict<'a> {
    pub rule: Option<(&'a Rule, Option<Link>)>,
    /// What its dead-sounding words are about, if no rule could link them.
    pub unlinked: Option<Unlinked>,
    /// The text says that the queue ran out.
    pub has_expired: bool,
}

/// What the rules need to know of the recipient that a text may be about.
pub trait OwnNames {
    /// Whether an address is the recipient's, or a host name its domain.
    fn is_own(&self, name: &str) -> bool;
    /// The words of its address.
    fn own_words(&self) -> &[Word];
}

/// Without `may_suppress`, no rule for a hard bounce is heard.
pub fn find<'a>(
    rules: &'a Rules,
    input: &RuleInput,
    recipient: &impl OwnNames,
    circumstances: impl FnOnce() -> Circumstances,
    may_suppress: bool,
) -> TextVerdict<'a> {
    let row = words_naming(input.text, &|name| recipient.is_own(name));
    let mut hits = rules.hits(&row);
    let lists_causes = drop_speculation(&row, &mut hits);
    let applicable = |hits: &[Hit]| {
        let mut candidates = rules.candidates(hits);
        candidates.retain(|(_, rule)| (may_suppress && !lists_causes) || !rule.reason.class().suppresses());
        candidates
    };
    let mut candidates = applicable(&hits);
    let has_expired = candidates.iter().any(|(_, rule)| rule.reason == Reason::Expired && rule.holds(input));

    let wording = || Wording::new(&rules.vocabulary, &row, recipient.own_words());
    let text = LazyCell::new(|| Text { wording: wording(), circumstances: circumstances() });
    let dead = dead_address(&candidates, &hits, input, &text);
    // Footers give advice, and warn of spam and filters. A clear reply yields only to a whole phrase on a passing cause.
    if let Ok((_, Linked { footer: Some(footer), .. })) = dead {
        hits.retain(|&Hit { rule, found, .. }| {
            let is_stray = found.range().len() == 1 || rules.rules[rule].reason.class() == Class::Block;
            let is_advice = found.start >= footer.next_clause && text.wording.is(found.start, Usage::Advice);
            !(is_advice || (is_stray && found.start >= footer.next_sentence))
        });
        candidates = applicable(&hits);
    }
    let unlinked = dead.err().flatten();
    let rule = candidates.into_iter().find_map(|(index, rule)| match dead {
        Ok((linked_rule, Linked { link, .. })) if linked_rule == index => Some((rule, Some(link))),
        _ if rule.needs != Needs::Nothing || rule.about.is_some_and(|about| unlinked != Some(about)) => None,
        _ => rule.holds(input).then(|| (rule, rule.reason.class().suppresses().then_some(Link::Rule))),
    });
    TextVerdict { rule, unlinked, has_expired }
}

/// The first rule that finds a link. Failing that, what the dead-sounding words are about, if there are any.
fn dead_address<'a>(
    candidates: &[(usize, &Rule)],
    hits: &[Hit],
    input: &RuleInput,
    text: &LazyCell<Text<'a>, impl FnOnce() -> Text<'a>>,
) -> Result<(usize, Linked), Option<Unlinked>> {
    let mut unlinked = None;
    for &(index, rule) in candidates.iter().filter(|(_, rule)| rule.needs != Needs::Nothing && rule.holds(input)) {
        // Words about something else contradict a status code, and outweigh vaguer words.
        if unlinked.is_some_and(Unlinked::is_anothers) || (unlinked.is_some() && !rule.has_phrases) {
            break;
        }
        let statements = hits.iter().filter(|hit| hit.rule == index).map(|hit| hit.found);
        let statements: Vec<_> = statements.take(MOST_STATEMENTS).collect();
        match text.whose(&statements, rule.needs, rule.reason == Reason::NoSuchDomain) {
            Ok(linked) => return Ok((index, linked)),
            Err(about) => unlinked = unlinked.max(Some(about)),
        }
    }
    Err(unlinked)
}

/// Drops the phrases found in speculation and in gateways' wrappers. True if the text lists possible causes.
fn drop_speculation(row: &[Word], hits: &mut Vec<Hit>) -> bool {
    let (mut is_unheard, mut hedged_until, mut lists_causes) = (Vec::new(), 0, false);
    Section::Cause.find(row, |cue, found| {
        let words = match cue {
            Cue::Wrapper => found.range(),
            Cue::Hedge if found.start < hedged_until => return,
            Cue::Hedge => {
                hedged_until = (found.start..row.len()).find(|&index| row[index] == Word::STOP).unwrap_or(row.len());
                found.start..hedged_until
            }
            _ => return lists_causes = true,
        };
        is_unheard.resize(row.len(), false);
        words.for_each(|index| is_unheard[index] = row[index] != Word::LINK);
    });
    if !is_unheard.is_empty() {
        hits.retain(|Hit { found, .. }| !found.range().any(|index| is_unheard[index] && found.spells(index)));
    }
    lists_causes
}
