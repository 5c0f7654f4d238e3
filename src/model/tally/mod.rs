//! Counts of a day's applied reports, so that `stats` never reads the log.
//!
//! A day has a fixed number of sheets, each of bounded length, whatever the mail says. A full sheet keeps its most
//! frequent facts (Space-Saving: Metwally, Agrawal and El Abbadi, 2005), so a count can be too low but never too high.

mod mask;

use serde::{Deserialize, Serialize};

use super::address::Address;
use super::entry::{Finding, Outside};
use super::history::TextHash;
use super::provider::provider_of;
use super::report::{Class, Reason, Verdict};

/// Several short sheets, so that a commit rewrites only a few of the day's domains.
const DOMAIN_SHEETS: u64 = 32;
/// Of one day and one scope.
pub const SHEETS: u8 = 3 + DOMAIN_SHEETS as u8;

/// Something that a report can be counted under.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fact {
    Reason(Class, Reason),
    /// The recipient's.
    Domain(String),
    Blocked {
        by: String,
        reason: Reason,
        status: Option<String>,
    },
    Unrecognised {
        diagnostic: String,
        class: Class,
    },
}

impl Fact {
    pub fn all_of(address: &Address, finding: &Finding) -> impl Iterator<Item = Self> {
        let Verdict { class, reason, ref status, ref diagnostic, ref rule, .. } = finding.verdict;
        let is_trouble = !matches!(class, Class::Delivered | Class::Delayed);
        let blocked = finding.verdict.is_against_sender().then(|| {
            let by = provider_of(address, finding).map_or_else(|| address.domain().into(), |name| name.to_string());
            Self::Blocked { by, reason, status: status.clone() }
        });
        let has_unknown_words = (rule == "no-rule" || rule.starts_with("status-") || reason == Reason::PossiblyDead)
            && !diagnostic.is_empty();
        let unrecognised = (is_trouble && has_unknown_words).then(|| {
            let people = std::iter::once(address).chain(&finding.forwarded_to);
            Self::Unrecognised { diagnostic: mask::masked(diagnostic, people), class }
        });
        let domain = is_trouble.then(|| Self::Domain(address.domain().into()));
        let is_news = finding.outside != Some(Outside::Repeated);
        let listed = [domain, blocked, unrecognised].into_iter().flatten().filter(move |_| is_news);
        std::iter::once(Self::Reason(class, reason)).chain(listed)
    }

    /// Which of a day's sheets it is on.
    pub fn sheet(&self) -> u8 {
        match self {
            Self::Reason(..) => 0,
            Self::Blocked { .. } => 1,
            Self::Unrecognised { .. } => 2,
            Self::Domain(name) => 3 + (TextHash::of(name).0 % DOMAIN_SHEETS) as u8,
        }
    }

    fn sheet_length(&self) -> usize {
        match self {
            // There are few enough to count them all.
            Self::Reason(..) => usize::MAX,
            Self::Blocked { .. } | Self::Unrecognised { .. } => 48,
            Self::Domain(_) => 16,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sheet(Vec<FactCount>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct FactCount {
    fact: Fact,
    count: u64,
    /// The most times that it can have occurred before it got this line.
    missed: u64,
}

impl Sheet {
    /// A negative `change` takes back what was counted.
    pub fn add(&mut self, fact: Fact, change: i64) {
        let lines = &mut self.0;
        if let Some(line) = lines.iter_mut().find(|line| line.fact == fact) {
            line.count = line.count.saturating_add_signed(change);
        } else if let Ok(count @ 1..) = u64::try_from(change) {
            let is_full = lines.len() >= fact.sheet_length();
            match lines.iter_mut().filter(|_| is_full).min_by_key(|line| line.count + line.missed) {
                Some(rarest) => *rarest = FactCount { fact, count, missed: rarest.count + rarest.missed },
                None => lines.push(FactCount { fact, count, missed: 0 }),
            }
        }
    }

    pub fn into_counts(self) -> impl Iterator<Item = (Fact, u64)> {
        self.0.into_iter().filter(|line| line.count > 0).map(|line| (line.fact, line.count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_rare_facts_neither_grows_a_sheet_nor_hides_a_frequent_one() {
        let (mut sheet, frequent) = (Sheet::default(), Fact::Domain("example.org".into()));
        for n in 0..10_000 {
            sheet.add(Fact::Domain(format!("{n}.example")), 1);
            if n >= 5000 && n % 5 == 0 {
                sheet.add(frequent.clone(), 1);
            }
        }
        let counts: Vec<_> = sheet.into_counts().collect();
        assert_eq!(counts.len(), 16);
        assert!(counts.iter().all(|(fact, count)| *count == if *fact == frequent { 1000 } else { 1 }), "{counts:?}");
        assert!(counts.contains(&(frequent, 1000)));
    }
}
