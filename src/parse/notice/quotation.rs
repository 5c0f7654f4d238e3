//! Tells a plain notice's own words from what it quotes.
//!
//! A notice quotes the remote server's reply, and a stranger who runs that server can word it like the entry of another
//! recipient. No mail system lets a reply contain an empty line, and most indent it. So only an empty line, or a return
//! to the margin, shows that the reporting server speaks again. A line of spaces does not: Exim passes those on.

use std::collections::HashSet;

use crate::model::{Address, is_one_of, reply_code};
use crate::parse::mail::addresses::{find_all, stands_alone};
use crate::parse::mail::fields::indent;

/// Follows a notice line by line. An *entry* is a line that begins with an address, and the explanation under it.
#[derive(Default)]
pub struct Entries {
    open: Option<Extent>,
    is_inside_paragraph: bool,
}

/// Which lines belong to an entry.
#[derive(Clone, Copy)]
enum Extent {
    IndentedBeyond(usize),
    /// qmail heads a paragraph with `<address>:`, and does not indent the reply.
    Paragraph,
}

impl Entries {
    /// Whether the next line explains the entry above it, and so may be quoted.
    pub fn is_explanation(&mut self, line: &str) -> bool {
        if line == "\n" {
            *self = Self::default();
            return false;
        }
        let is_first = !std::mem::replace(&mut self.is_inside_paragraph, true);
        match self.open {
            Some(Extent::Paragraph) => return true,
            Some(Extent::IndentedBeyond(margin)) if indent(line) > margin => return true,
            _ => {}
        }
        let is_heading = is_first && line.starts_with('<') && line.trim_ascii_end().ends_with(">:");
        let extent = if is_heading { Extent::Paragraph } else { Extent::IndentedBeyond(indent(line)) };
        self.open = begins_with_address(line).then_some(extent);
        false
    }
}

/// It need not be well formed: a stranger would choose one that is not.
fn begins_with_address(line: &str) -> bool {
    let line = line.trim_ascii_start();
    let is_enclosed = line.starts_with(['<', '"']) && !line.starts_with("<<<");
    line.bytes().take_while(|byte| is_enclosed || !byte.is_ascii_whitespace()).any(|byte| byte == b'@')
}

/// Those of `failed` that the notice names where nothing can have been quoted yet.
///
/// That is at the start of a paragraph, or in a bare list that begins there. The paragraphs about recipients follow
/// each other. Whatever comes after the last of them may be a copy of the message.
pub fn named_in_own_words(notice: &str, failed: &HashSet<&Address>) -> HashSet<Address> {
    let (mut named, mut has_begun) = (HashSet::new(), false);
    for paragraph in notice.split("\n\n").map(|text| text.trim_start_matches('\n')).filter(|text| !text.is_empty()) {
        let is_about_recipient = begins_with_address(paragraph.lines().next().unwrap_or_default())
            || find_all(paragraph).any(|(_, address)| failed.contains(&address));
        if has_begun && !is_about_recipient {
            break;
        }
        let mut end = 0;
        for (range, address) in find_all(paragraph) {
            let gap = &paragraph[end..range.start];
            let is_own = match end {
                0 => !(may_quote(gap) || is_broken_heading(paragraph) || has_begun && gap.contains('\n')),
                _ => is_only_marks(gap),
            };
            if !is_own || !stands_alone(paragraph, range.clone()) {
                break;
            }
            end = range.end;
            named.extend(failed.contains(&address).then_some(address));
        }
        has_begun |= is_about_recipient;
    }
    named
}

/// Whether `text` has an address, a reply code, a quotation mark or a quoted line, after any of which others may be speaking.
fn may_quote(text: &str) -> bool {
    text.strip_suffix('"').unwrap_or(text).contains(['@', '"'])
        || text.split([' ', '\t', '\n', '-', ':']).any(|word| matches!(reply_code(word), Some(200..600)))
        || text.lines().any(|line| line.trim_ascii_start().starts_with(['>', '|']) || line.contains("<<<"))
}

/// qmail writes an address without its quotes, so a stranger's can contain another one. All of a heading must be one.
fn is_broken_heading(paragraph: &str) -> bool {
    let heading = paragraph.lines().next().and_then(|line| line.strip_prefix('<')?.strip_suffix(">:"));
    heading.is_some_and(|address| address.starts_with('<') || address.parse::<Address>().is_err())
}

/// Whether `text` is no more than a bullet, a number, a separator or a bracket.
pub fn is_only_marks(text: &str) -> bool {
    let word = text.trim_matches(|c: char| !c.is_alphanumeric());
    let is_number = word.len() < 3 && word.bytes().all(|byte| byte.is_ascii_digit());
    !text.contains("<<<") && (is_number || is_one_of(word, &["smtp", "rfc822"]))
}
