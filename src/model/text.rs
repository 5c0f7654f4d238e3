//! Text from mail is hostile. These functions bound it, and keep it from steering a terminal or hiding characters.

use std::borrow::Cow;

use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;

pub const LONGEST_FIELD: usize = 500;

/// The lines of `bytes`, each with its line end.
pub fn lines(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        let line;
        (line, bytes) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1));
        (!line.is_empty()).then_some(line)
    })
}

/// The lines of `text`, each with its line end. It is several times as fast as `split_inclusive`.
pub fn text_lines(mut text: &str) -> impl Iterator<Item = &str> {
    lines(text.as_bytes()).map(move |bytes| {
        let line;
        (line, text) = text.split_at(bytes.len());
        line
    })
}

/// The paragraphs of `text`, each with the empty line after it.
pub fn paragraphs(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_before_empty_line = |&end: &usize| text.as_bytes().get(end + 1) == Some(&b'\n');
        let end = memchr::memchr_iter(b'\n', text.as_bytes()).find(is_before_empty_line);
        let paragraph;
        (paragraph, text) = text.split_at(end.map_or(text.len(), |end| end + 2));
        (!paragraph.is_empty()).then_some(paragraph)
    })
}

/// `bytes` with anything that is not UTF-8 replaced. Checking first is faster for the text that has nothing to replace.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// At most `most` bytes of `text`.
pub fn clip(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}

/// `text` on one line of at most `most` bytes, with single spaces and no hidden characters.
pub fn one_line(text: &str, most: usize) -> String {
    // Folding instead of stopping early lets the compiler test many bytes at once.
    if text.len() <= most
        && text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'))
        && !text.contains("  ")
    {
        return text.trim_ascii().to_owned();
    }
    let mut line = String::with_capacity(text.len().min(most));
    let is_printable = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~' | b'\t' | b'\r' | b'\n'));
    for word in text.split_ascii_whitespace() {
        if line.len() >= most {
            break;
        }
        if !line.is_empty() {
            line.push(' ');
        }
        if is_printable {
            line.push_str(clip(word, most));
        } else {
            line.extend(clip(word, most).chars().filter(|&c| is_visible(c)));
        }
    }
    line.truncate(clip(&line, most).trim_end().len());
    line
}

/// A field's value as one bounded line, unless it is empty.
pub fn field(text: &str) -> Option<String> {
    Some(one_line(text, LONGEST_FIELD)).filter(|line| !line.is_empty())
}

pub fn strip_prefix_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(head, _)| head.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

pub fn is_one_of(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// The addresses and host names in `text`, among other words with a dot inside.
pub fn dotted_names(text: &str) -> impl Iterator<Item = &str> {
    let names = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '.' | '-' | '_' | '+' | '=' | '@'));
    names.map(|name| name.trim_end_matches('.')).filter(|name| name.contains('.'))
}

/// False for characters that steer a terminal, reorder text or hide in it.
pub fn is_visible(c: char) -> bool {
    let is_hidden = || {
        matches!(c, '\u{2028}' | '\u{2029}' | '\u{fff9}'..='\u{fffb}')
            || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
    };
    !c.is_control() && (c.is_ascii() || !is_hidden())
}

/// One line, with nothing that could steer a terminal.
pub fn printable(text: &str) -> String {
    let stand_in = |c: char| if c.is_whitespace() { ' ' } else { char::REPLACEMENT_CHARACTER };
    text.chars().map(|c| if is_visible(c) { c } else { stand_in(c) }).collect()
}

pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}
