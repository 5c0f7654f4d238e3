//! A diagnostic without what is particular to one delivery: addresses, names, hosts, numbers and ids.
//!
//! Copies of one reply then count together, and the counts hold nothing that `forget` would have to erase.

use crate::model::address::Address;
use crate::model::status::{Status, reply_code};

const LONGEST: usize = 120;

/// In lower case. `people` are those whom the text may name without an `@`.
pub fn masked<'a>(diagnostic: &str, people: impl Iterator<Item = &'a Address>) -> String {
    let names: Vec<&str> = people.flat_map(|address| pieces(address.local_part())).collect();
    let text = diagnostic.to_lowercase();
    let mut words: Vec<&str> = text.split_whitespace().map(|word| mask_for(word, &names).unwrap_or(word)).collect();
    words.dedup();
    words.join(" ").chars().take(LONGEST).collect()
}

fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|piece| !piece.is_empty())
}

fn mask_for(word: &str, names: &[&str]) -> Option<&'static str> {
    let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
    // Some scripts put no space around a name.
    let has = |name: &&str| {
        if name.is_ascii() {
            word.split(|c: char| !c.is_ascii_alphanumeric()).any(|piece| piece == *name)
        } else {
            word.contains(name)
        }
    };
    if word.contains('@') {
        Some("<address>")
    } else if bare.split('-').all(is_refusal_code) {
        None
    } else if names.iter().any(has) {
        Some("<address>")
    } else {
        bare.contains(|c: char| c.is_ascii_digit() || ".:/=".contains(c)).then_some("#")
    }
}

/// A reply code or an enhanced status code of a failure.
fn is_refusal_code(text: &str) -> bool {
    text.starts_with(['4', '5']) && (reply_code(text).is_some() || text.parse::<Status>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_wording_and_the_codes_remain() {
        let people: [Address; 2] = ["ann.lee@example.org", "用户甲@example.org"].map(|text| text.parse().unwrap());
        for (diagnostic, expected) in [
            ("550-5.1.1 <Ann.Lee@example.org>: Gone fishing", "550-5.1.1 <address> gone fishing"),
            ("550 Ann Lee cannot be reached (#5.1.0)", "550 <address> cannot be reached (#5.1.0)"),
            ("554 5.0.0 [5.9.2.1] [2001:db8::1] no, says mx.example.org; id=ab-cd q7si1", "554 5.0.0 # no, says #"),
            ("550 see https://example.org/why?to=bob%40example.org now", "550 see # now"),
            ("550 /var/mail/ann: odd", "550 <address> odd"),
            ("550 找不到ann了 因为 用户甲不在", "550 <address> 因为 <address>"),
        ] {
            assert_eq!(masked(diagnostic, people.iter()), expected);
        }
    }
}
