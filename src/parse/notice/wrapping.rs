//! Mends an address that a notice wrapped across two lines. Either half could pass for somebody else's.

use std::collections::HashSet;

use crate::model::{Address, clip, text_lines};

const LONGEST_HALF: usize = 100;

/// Joins two lines where the halves make an address in angle brackets, or one of `addressees`.
pub fn rejoin_addresses(notice: String, addressees: &[Address]) -> String {
    let known: HashSet<&str> = addressees.iter().map(Address::as_str).collect();
    let is_address = |head: &str, tail: &str| {
        let (head, tail) =
            (head.rsplit(' ').next().unwrap_or_default(), tail.split([' ', '\n']).next().unwrap_or_default());
        let head = &head[head.rfind('<').unwrap_or_default()..];
        let is_half = |half: &str| half.len() <= LONGEST_HALF && half.contains(char::is_alphanumeric);
        if head.contains('@') == tail.contains('@') || !is_half(head) || !is_half(tail) {
            return false;
        }
        let is_bracketed = head.starts_with('<') && !head.contains('>') && tail.contains('>') && !tail.contains('<');
        is_bracketed
            || known.contains([head, tail].concat().to_lowercase().trim_matches(|c: char| !c.is_alphanumeric()))
    };
    let (mut mended, mut copied) = (String::new(), 0);
    let mut offset = 0;
    for line in text_lines(&notice) {
        offset += line.len();
        let next = notice[offset..].trim_start_matches([' ', '\t']);
        let has_half = || !next.is_empty() && (line.contains('@') || clip(next, LONGEST_HALF).contains('@'));
        if has_half() && is_address(line.trim_end_matches('\n'), clip(next, LONGEST_HALF + 1)) {
            mended.push_str(notice.get(copied..offset - 1).unwrap_or_default());
            copied = notice.len() - next.len();
        }
    }
    if copied == 0 { notice } else { mended + &notice[copied..] }
}
