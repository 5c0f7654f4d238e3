//! Mends an address that a notice wrapped across two lines. Either half could pass for somebody else's.

use std::cell::LazyCell;
use std::collections::HashSet;

use crate::model::{Address, clip};

const LONGEST_HALF: usize = 100;

/// Joins two lines where the halves make an address in angle brackets, or one of `addressees`.
pub fn rejoin_addresses(notice: String, addressees: &[Address]) -> String {
    let known = LazyCell::new(|| addressees.iter().map(Address::as_str).collect::<HashSet<_>>());
    let is_address = |head: &str, tail: &str| {
        let (head, tail) =
            (head.rsplit([' ', '\n']).next().unwrap_or_default(), tail.split([' ', '\n']).next().unwrap_or_default());
        let head = &head[head.rfind('<').unwrap_or_default()..];
        let is_half = |half: &str| half.len() <= LONGEST_HALF && half.contains(char::is_alphanumeric);
        if head.contains('@') == tail.contains('@') || !is_half(head) || !is_half(tail) {
            return false;
        }
        let is_bracketed = head.starts_with('<') && !head.contains('>') && tail.contains('>') && !tail.contains('<');
        is_bracketed
            || known.contains([head, tail].concat().to_lowercase().trim_matches(|c: char| !c.is_alphanumeric()))
    };
    let (mut mended, mut copied, bytes) = (String::new(), 0, notice.as_bytes());
    // A fold is at one end of the word that has the `@`.
    let folds = memchr::memchr_iter(b'@', bytes).flat_map(|at| {
        let start =
            at - bytes[..at].iter().rev().take(LONGEST_HALF).take_while(|byte| !byte.is_ascii_whitespace()).count();
        let margin = bytes[..start].iter().rev().take(LONGEST_HALF).take_while(|byte| b" \t".contains(byte)).count();
        let end = at + bytes[at..].iter().take(LONGEST_HALF).take_while(|byte| !byte.is_ascii_whitespace()).count();
        [(start - margin).checked_sub(1), Some(end)]
            .into_iter()
            .flatten()
            .filter(|&fold| bytes.get(fold) == Some(&b'\n'))
    });
    for fold in folds {
        let head = &notice[notice.ceil_char_boundary(fold.saturating_sub(LONGEST_HALF + 1))..fold];
        let next = clip(&notice[fold + 1..], 2 * LONGEST_HALF);
        let tail = next.trim_start_matches([' ', '\t']);
        if fold >= copied && is_address(head, tail) {
            mended.push_str(&notice[copied..fold]);
            copied = fold + 1 + next.len() - tail.len();
        }
    }
    if copied == 0 { notice } else { mended + &notice[copied..] }
}
