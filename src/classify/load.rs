//! Loads `rules.toml`, with the operator's rules before or in place of the built-in ones, and checks their examples.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use toml::Spanned;

use super::judge;
use super::link::Needs;
use super::rule_file::{BadRule, RuleFile, WrittenRule};
use super::rules::{PhraseRole, Rule, Rules, compile};
use super::wording::Vocabulary;
use crate::model::{Class, reply_code};
use crate::phrase::Phrases;

const BUILT_IN: &str = include_str!("rules.toml");
/// Whom a rule's examples are taken to be about.
const EXAMPLE_RECIPIENT: &str = "a@example.com";

impl Default for Rules {
    fn default() -> Self {
        Self::load(None).expect("the built-in rules are well formed")
    }
}

impl Rules {
    /// The built-in rules, changed by the text of the operator's rule file. Its examples are checked too.
    pub fn load(operator_file: Option<&str>) -> Result<Self, BadRule> {
        let text = operator_file.unwrap_or_default();
        let (built_in, own) = (RuleFile::parse(BUILT_IN)?, RuleFile::parse(text)?);
        let is_built_in = |id: &Spanned<String>| built_in.rules.iter().any(|rule| rule.id == *id);
        if let Some(id) = own.disable.iter().find(|id| !is_built_in(id)) {
            return Err(BadRule::at(text, id.span(), format!("there is no built-in rule {:?}", id.get_ref())));
        }
        for (index, rule) in own.rules.iter().enumerate() {
            if own.rules[..index].iter().any(|earlier| earlier.id == rule.id) {
                return Err(BadRule::at(text, rule.id.span(), format!("the id {:?} is used twice", rule.id.get_ref())));
            }
            if let Some(pattern) = &rule.pattern {
                compile(pattern.get_ref()).map_err(|cause| BadRule::at(text, pattern.span(), cause))?;
            }
        }

        let mut phrases = Phrases::default();
        for (file, text) in [(&built_in, BUILT_IN), (&own, text)] {
            for (name, list) in &file.words {
                phrases.define(name, list.get_ref()).map_err(|cause| BadRule::at(text, list.span(), cause))?;
            }
        }
        let mut rules = Self { rules: Vec::new(), vocabulary: Vocabulary::new(&phrases), phrases };
        for rule in own.rules.iter().filter(|rule| !is_built_in(&rule.id)) {
            rules.add(rule, text)?;
        }
        for rule in built_in.rules.iter().filter(|rule| !own.disable.contains(&rule.id)) {
            match own.rules.iter().find(|replacement| replacement.id == rule.id) {
                Some(replacement) => rules.add(replacement, text)?,
                None => rules.add(rule, BUILT_IN)?,
            }
        }
        own.rules.iter().try_for_each(|rule| rules.misjudged_examples(rule, text).next().map_or(Ok(()), Err))?;
        Ok(rules)
    }

    fn add(&mut self, rule: &WrittenRule, file: &str) -> Result<(), BadRule> {
        if matches!(rule.reason.class(), Class::Delivered | Class::Complaint) {
            return Err(BadRule::at(file, rule.id.span(), format!("{} is not a cause of failure", rule.reason)));
        }
        let has_codes = !rule.status.is_empty() || !rule.code.is_empty();
        if rule.phrases.is_empty()
            && rule.pattern.is_none()
            && !has_codes
            && rule.stage.is_none()
            && rule.about.is_none()
        {
            let cause = "a rule needs `phrases`, `pattern`, `status`, `code`, `stage` or `about`";
            return Err(BadRule::at(file, rule.id.span(), cause));
        }
        if rule.needs != Needs::Nothing && rule.reason.class() != Class::Hard {
            return Err(BadRule::at(file, rule.id.span(), "`needs` is only for the reasons of a hard bounce"));
        }
        for (phrases, role) in [(&rule.phrases, PhraseRole::Supports), (&rule.unless, PhraseRole::Vetoes)] {
            for phrase in phrases {
                let added = self.phrases.add(phrase.get_ref(), (self.rules.len(), role));
                added.map_err(|cause| BadRule::at(file, phrase.span(), cause))?;
            }
        }
        let statuses = rule.status.iter().map(|status| {
            parse_status(status.get_ref()).ok_or_else(|| {
                BadRule::at(file, status.span(), "a rule's status looks like x.1.1, or x.7.* for all of x.7")
            })
        });
        let codes = rule.code.iter().map(|code| {
            parse_code(code.get_ref())
                .ok_or_else(|| BadRule::at(file, code.span(), "a rule's code looks like 550, or 5xx for all from 500"))
        });
        self.rules.push(Rule {
            id: rule.id.get_ref().clone(),
            reason: rule.reason,
            weak: rule.weak,
            permanent: rule.permanent,
            has_phrases: !rule.phrases.is_empty(),
            pattern: rule.pattern.as_ref().map(|pattern| (pattern.get_ref().clone(), OnceLock::new())),
            statuses: statuses.collect::<Result<_, _>>()?,
            codes: codes.collect::<Result<_, _>>()?,
            stage: rule.stage,
            about: rule.about,
            needs: rule.needs,
        });
        Ok(())
    }

    /// Judges a rule's examples by all rules, which shows if an earlier rule hides this one.
    fn misjudged_examples(&self, rule: &WrittenRule, file: &str) -> impl Iterator<Item = BadRule> {
        let examples = rule.examples.iter().map(|example| (example, true));
        examples.chain(rule.counter_examples.iter().map(|example| (example, false))).filter_map(
            move |(example, is_its)| {
                let winner = judge::judge_reply(self, example.get_ref(), EXAMPLE_RECIPIENT.parse().ok()).rule;
                let what = if is_its { "example" } else { "counter-example" };
                let cause = format!("the {what} {:?} is decided by the rule {winner:?}", example.get_ref());
                ((winner == *rule.id.get_ref()) != is_its).then(|| BadRule::at(file, example.span(), cause))
            },
        )
    }
}

fn parse_status(text: &str) -> Option<(u16, Option<u16>)> {
    let (subject, detail) = text.strip_prefix("x.")?.split_once('.')?;
    Some((subject.parse().ok()?, if detail == "*" { None } else { Some(detail.parse().ok()?) }))
}

fn parse_code(text: &str) -> Option<RangeInclusive<u16>> {
    Some(reply_code(&text.replace('x', "0"))?..=reply_code(&text.replace('x', "9"))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Reason;

    #[test]
    fn every_built_in_rule_wins_its_examples_and_loses_its_counter_examples() {
        let (rules, file) = (Rules::default(), RuleFile::parse(BUILT_IN).unwrap());
        let faults: Vec<_> = file
            .rules
            .iter()
            .flat_map(|rule| rules.misjudged_examples(rule, BUILT_IN))
            .map(|fault| fault.to_string())
            .collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        for (index, rule) in file.rules.iter().enumerate() {
            assert!(!rule.examples.is_empty(), "{} has no example", rule.id);
            assert!(file.rules[..index].iter().all(|earlier| earlier.id != rule.id), "{} is used twice", rule.id);
        }
    }

    #[test]
    fn faults_in_an_operators_file_name_their_line() {
        for (rest, expected) in [
            ("phrase = ['x']", "line 4: unknown field `phrase`"),
            ("pattern = '('", "line 4: regex parse error"),
            ("phrases = [\n'a',\n'$nope']", "line 6: there is no word list $nope"),
            ("status = ['5.1']", "line 4: a rule's status looks like"),
            ("code = ['55']", "line 4: a rule's code looks like"),
            ("code = ['550']\nneeds = 'link'", "line 2: `needs` is only for"),
            ("", "line 2: a rule needs"),
            ("phrases = ['zap']\nexamples = ['550 mailbox full']", "line 5: the example"),
            ("phrases = ['zap']\n[[rule]]\nid = 'mine'\nreason = 'spam'", "line 6: the id \"mine\" is used twice"),
        ] {
            let error = Rules::load(Some(&format!("[[rule]]\nid = 'mine'\nreason = 'spam'\n{rest}"))).unwrap_err();
            assert!(error.to_string().starts_with(expected), "{error}");
        }
    }

    #[test]
    fn an_operator_adds_replaces_and_disables_rules() {
        let winner = |file: &str| {
            let verdict = judge::judge_reply(&Rules::load(Some(file)).unwrap(), "550 ZX-9 mailbox full", None);
            (verdict.rule, verdict.reason)
        };
        assert_eq!(winner(""), ("mailbox-full".into(), Reason::MailboxFull));
        assert_eq!(winner("[[rule]]\nid = 'zx'\nreason = 'spam'\npattern = 'zx-\\d'"), ("zx".into(), Reason::Spam));
        let replaced = "[[rule]]\nid = 'mailbox-full'\nreason = 'policy'\nphrases = ['$mailbox full']";
        assert_eq!(winner(replaced), ("mailbox-full".into(), Reason::Policy));
        assert_eq!(winner("disable = ['mailbox-full']").1, Reason::Unknown);
    }
}
