//! Divides a notice among its recipients, so that one's failure is never read as another's.
//!
//! A line belongs to the recipient that it names, or else to the one named last. Headings end that. In a transcript
//! the server's replies come before the line that names whom they were for. The rest is about everybody.

use std::collections::HashMap;

use super::addresses::find_all;
use super::text::clip;
use super::{Delivery, LONGEST_PASSAGE};

/// Adds to each delivery's passage, and returns the text that is about nobody in particular.
pub fn divide(notice: &str, deliveries: &mut [Delivery]) -> String {
    let mut owners = HashMap::new();
    for (index, delivery) in deliveries.iter().enumerate() {
        let address = delivery.recipient.as_ref().map(|(address, _)| address);
        // The target comes second, since several targets can share the address that was written to.
        for address in address.into_iter().chain(&delivery.forwarded_to) {
            owners.entry(address.clone()).or_insert(index);
        }
    }
    let (mut shared, mut transcript) = (String::new(), String::new());
    // Recipients listed one under the other, with no words of their own, share what follows.
    let (mut current, mut is_bare_list): (Vec<usize>, _) = (Vec::new(), false);
    let mut is_in_rcpt = false;
    for line in notice.split_inclusive('\n') {
        let content = line.trim();
        let named = find_all(line).find_map(|(range, address)| Some((*owners.get(&address)?, range.len())));
        let is_command = content.starts_with(">>> ") || content.starts_with("... while talking");
        if is_command {
            is_in_rcpt = named.is_some();
        }
        if let Some((index, length)) = named {
            let is_bare = content.len() <= length + 4;
            if !(is_bare && is_bare_list) {
                current.clear();
            }
            if !current.contains(&index) {
                current.push(index);
            }
            is_bare_list = is_bare;
            push(&mut deliveries[index].passage, &std::mem::take(&mut transcript));
            push(&mut deliveries[index].passage, line);
            continue;
        }
        is_bare_list &= content.is_empty();
        if (is_command || content.starts_with("<<<")) && !is_in_rcpt {
            current.clear();
            push(&mut transcript, line);
            continue;
        }
        if is_heading(content) || opens_with_other_host(content, &current, deliveries) {
            current.clear();
        }
        if current.is_empty() && transcript.is_empty() {
            push(&mut shared, line);
        } else if current.is_empty() {
            push(&mut transcript, line);
        }
        current.iter().for_each(|&index| push(&mut deliveries[index].passage, line));
    }
    push(&mut shared, &transcript);
    shared
}

fn is_heading(line: &str) -> bool {
    line.trim_start_matches('|').starts_with("---") && line.contains(char::is_alphabetic)
}

/// Sendmail reports on a whole host as `550 example.com (smtp)... Host unknown`, which is not the last recipient's.
fn opens_with_other_host(line: &str, current: &[usize], deliveries: &[Delivery]) -> bool {
    let is_theirs = |index: &usize| {
        deliveries[*index].recipient.as_ref().is_some_and(|(address, _)| line.contains(address.domain()))
    };
    line.starts_with(['4', '5']) && line.contains(")... ") && !current.iter().any(is_theirs)
}

fn push(passage: &mut String, text: &str) {
    passage.push_str(clip(text, LONGEST_PASSAGE.saturating_sub(passage.len())));
}
