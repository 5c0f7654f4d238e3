//! Splits the text of a status or feedback part into its fields (RFC 3464 §2.1.1).
//!
//! A server folds the remote reply into its `Diagnostic-Code`, and a stranger can word that reply to look like more
//! fields. So a line that is indented further than the field above it is always a fold, and only an empty line is
//! sure to end a reply.

use super::headers::field_name;
use crate::model::text_lines;

/// Exchange and the gateways that imitate it put the remote reply here.
pub const SUPPLEMENTARY_INFO: &str = "X-Supplementary-Info";

pub struct Field<'a> {
    pub name: &'a str,
    pub value: &'a str,
    pub is_after_blank: bool,
    /// A reply or other text comes before it, with no empty line between. Some servers fold without an indent.
    pub may_be_quoted: bool,
}

impl Field<'_> {
    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

pub fn fields(text: &str) -> impl Iterator<Item = Field<'_>> {
    let (mut lines, mut offset) = (text_lines(text).peekable(), 0);
    let mut is_after_text = false;
    let opening = |line: &str| {
        let (name, value) = field_name(line.trim_ascii_start().as_bytes())?;
        name[0].is_ascii_alphabetic().then_some((name.len(), value))
    };
    std::iter::from_fn(move || {
        let mut is_after_blank = false;
        loop {
            let line = lines.next()?;
            let (margin, start) = (indent(line), offset + line.len() - line.trim_ascii_start().len());
            offset += line.len();
            let Some((name, value)) = opening(line) else {
                let is_blank = line.trim_ascii().is_empty();
                is_after_blank |= is_blank;
                is_after_text = !is_blank || (is_after_text && !matches!(line, "\n" | "\r\n"));
                continue;
            };
            let is_fold =
                |next: &&str| indent(next) > margin || (!next.trim_ascii().is_empty() && opening(next).is_none());
            while let Some(fold) = lines.next_if(is_fold) {
                offset += fold.len();
            }
            let (name, value) = (&text[start..start + name], text[start + value..offset].trim());
            let field = Field { name, value, is_after_blank, may_be_quoted: is_after_text };
            is_after_text |= field.is("Diagnostic-Code") || field.is(SUPPLEMENTARY_INFO);
            return Some(field);
        }
    })
}

/// The spaces and tabs that a line begins with, even if it has nothing else.
pub fn indent(line: &str) -> usize {
    line.bytes().take_while(|byte| b" \t".contains(byte)).count()
}
