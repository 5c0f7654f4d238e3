//! Finds addresses in running text, in lists, and in the address fields of reports.
//!
//! Strangers choose their own addresses, so a piece of one must never pass for a whole one:
//! `"ann@example.org"@example.net` and `<-ann@example.org>` are not `ann@example.org`.

use std::borrow::Cow;
use std::ops::Range;

use crate::model::{Address, NamedBy, is_visible, text};

const LONGEST_HALF: usize = 255;

/// Each address in `text`, with where it stands. No two overlap, and a dotless domain is not taken for one.
pub fn find_all(text: &str) -> impl Iterator<Item = (Range<usize>, Address)> {
    let (mut resume, mut last_end) = (0, 0);
    memchr::memchr_iter(b'@', text.as_bytes()).filter_map(move |at| {
        let start = text.ceil_char_boundary(at.saturating_sub(LONGEST_HALF).max(resume.min(at)));
        let (before, after) = (&text[start..at], text::clip(&text[at + 1..], LONGEST_HALF));
        if at < resume || is_inside_quoted_local_part(before, after) {
            return None;
        }
        let (head, tail) = match in_brackets(before, after) {
            Some((head, tail)) => {
                resume = at + 1 + tail.len();
                (head, tail)
            }
            None => (local_part_before(before), domain_after(after)),
        };
        let range = at - head.len()..at + 1 + tail.len();
        let overlaps = range.start < last_end;
        last_end = last_end.max(range.end);
        Some((range.clone(), parse_qualified(&text[range]).filter(|_| !overlaps)?))
    })
}

fn parse_qualified(text: &str) -> Option<Address> {
    text.parse::<Address>().ok().filter(|address| address.domain().contains('.'))
}

/// The offsets of the quotation marks that no backslash escapes.
fn quotes(text: &str) -> impl DoubleEndedIterator<Item = usize> {
    let backslashes = |end: usize| text.as_bytes()[..end].iter().rev().take_while(|&&byte| byte == b'\\').count();
    memchr::memchr_iter(b'"', text.as_bytes()).filter(move |&at| backslashes(at).is_multiple_of(2))
}

fn is_inside_quoted_local_part(before: &str, after: &str) -> bool {
    quotes(after).next().is_some_and(|close| after[close + 1..].starts_with('@')) && quotes(before).next().is_some()
}

/// The two halves of an address in angle brackets. All that the brackets hold belongs to it, but a label or a route.
fn in_brackets<'a>(before: &'a str, after: &'a str) -> Option<(&'a str, &'a str)> {
    let find = |text: &str| memchr::memchr3(b'<', b'>', b'\n', text.as_bytes());
    let open = memchr::memrchr3(b'<', b'>', b'\n', before.as_bytes()).filter(|_| !before.ends_with('"'))?;
    let head = before[open..].strip_prefix('<').filter(|head| !head.is_empty() && !before[..open].ends_with('<'))?;
    let tail = find(after).filter(|&close| after[close..].starts_with('>')).map(|close| &after[..close])?;
    let is_prefix = |prefix: &str| prefix.starts_with('@') || text::is_one_of(prefix, &["mailto", "smtp"]);
    let head = head.split_once(':').filter(|(prefix, _)| is_prefix(prefix)).map_or(head, |(_, rest)| rest);
    Some((head, tail))
}

fn local_part_before(text: &str) -> &str {
    let mut marks = quotes(text).rev();
    if marks.next().is_some_and(|close| close + 1 == text.len()) {
        let is_whole = |open: &usize| !text[..*open].ends_with(|c: char| c.is_alphanumeric() || c == '.');
        return marks.next().filter(is_whole).map_or("", |open| &text[open..]);
    }
    let ends_in_ascii = text.ends_with(|c: char| c.is_ascii());
    let belongs = |c: char| match c {
        _ if c.is_ascii() => c.is_ascii_alphanumeric() || "._-+=%'&/!#$*^~".contains(c),
        // Chinese and Japanese set no space before an address.
        _ => {
            !c.is_whitespace()
                && if ends_in_ascii { !is_visible(c) || c.is_alphabetic() && c < '\u{2e80}' } else { true }
        }
    };
    let run = &text[text.trim_end_matches(belongs).len()..];
    let run =
        run.rsplit_once("...").filter(|(head, _)| !head.contains(char::is_alphanumeric)).map_or(run, |(_, tail)| tail);
    let run = ["to=", "rcpt=", "from=", "SMTP="].iter().find_map(|label| run.strip_prefix(label)).unwrap_or(run);
    run.trim_start_matches(['\'', '*', '-', '=', '#', '/'])
}

/// Whether nothing touches the address at `range` that could be a part of it.
pub fn stands_alone(text: &str, range: Range<usize>) -> bool {
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let quote = before.chars().next_back().filter(|&mark| "'\"".contains(mark) && after.starts_with(mark));
    let (before, after) = quote.map_or((before, after), |_| (&before[..before.len() - 1], &after[1..]));
    let after = after.strip_prefix("...").or(after.strip_prefix('.')).unwrap_or(after);
    let is_gap = |c: Option<char>, marks: &str| c.is_none_or(|c| c.is_ascii_whitespace() || marks.contains(c));
    is_gap(before.chars().next_back(), "<([:,;") && is_gap(after.chars().next(), ">)]:,;")
}

fn domain_after(text: &str) -> &str {
    let belongs = |c: char| c == '.' || c == '-' || c == '_' || (c.is_alphanumeric() && c < '\u{2e80}');
    let run = &text[..text.len() - text.trim_start_matches(belongs).len()];
    run.split("..").next().unwrap_or(run).trim_end_matches(['.', '-', '_'])
}

/// The mailboxes of a list (RFC 5322 §3.4) as they are written, without names, groups, routes and comments.
pub fn mailboxes(list: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let (mut mailbox, mut is_bracketed, mut is_closed) = (None::<Range<usize>>, false, false);
    let (mut closer, mut comments, mut is_escaped) = (None, 0_usize, false);
    for (at, byte) in list.bytes().enumerate() {
        let was_in_comment = comments > 0;
        match (byte, closer) {
            _ if std::mem::take(&mut is_escaped) => {}
            (b'\\', _) => is_escaped = true,
            (b'(', None) => comments += 1,
            (b')', None) if was_in_comment => comments -= 1,
            _ if was_in_comment => {}
            (_, Some(mark)) => closer = closer.filter(|_| byte != mark),
            (b'"', None) => closer = Some(b'"'),
            (b'[', None) => closer = Some(b']'),
            (b',' | b';', None) if !is_bracketed => {
                found.extend(mailbox.take().map(|range| &list[range]));
                is_closed = false;
                continue;
            }
            (b'<' | b':', None) => {
                found.extend(mailbox.take().filter(|_| is_closed).map(|range| &list[range]));
                (is_bracketed, is_closed) = (is_bracketed || byte == b'<', false);
                continue;
            }
            (b'>', None) if is_bracketed => {
                (is_bracketed, is_closed) = (false, true);
                continue;
            }
            _ if byte.is_ascii_whitespace() => continue,
            _ => {}
        }
        // What follows a closing bracket is kept, and spoils the mailbox.
        if !was_in_comment && comments == 0 {
            mailbox.get_or_insert(at..at).end = at + 1;
        }
    }
    found.extend(mailbox.map(|range| &list[range]));
    found
}

/// The address in a field such as `rfc822; <ann@example.com>` (RFC 3464 §2.3.1, RFC 6533 §3).
///
/// A pipe, a file or an X.400 name is none. An address among other words may be a piece of a stranger's own.
pub fn in_field(value: &str) -> Option<(Address, NamedBy)> {
    let value = text::clip(without_type(value), 4 * LONGEST_HALF);
    if is_pipe_or_file(value) {
        return None;
    }
    let value = unescape(value);
    let is_routed = value.trim_start_matches('<').starts_with('@');
    let value = value.split_once(':').filter(|_| is_routed).map_or(&*value, |(_, rest)| rest.trim_end_matches('>'));
    let only_mailbox = || match mailboxes(value)[..] {
        [only] if !value.contains(':') => parse_qualified(only),
        _ => None,
    };
    let among_words = || find_all(value).next().filter(|_| value.matches('@').count() == 1);
    let whole = parse_qualified(value).or_else(only_mailbox).map(|address| (address, NamedBy::Server));
    whole.or_else(|| among_words().map(|(_, address)| (address, NamedBy::Anyone)))
}

pub fn is_pipe_or_file(value: &str) -> bool {
    without_type(value).trim_start_matches(['"', '<']).starts_with(['|', '/'])
}

/// The target of an alias, which may lack a domain. A pipe or a file is none.
pub fn local_to(alias: &Address, target: &str) -> Option<Address> {
    let target = Some(target.trim_matches(['<', '>'])).filter(|target| !target.contains(['|', '/', ' ']))?;
    if target.contains('@') { target.parse().ok() } else { format!("{target}@{}", alias.domain()).parse().ok() }
}

/// A field's value without the `rfc822;`, `dns;` or `smtp;` before it.
pub fn without_type(value: &str) -> &str {
    let is_type = |name: &str| name.trim().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-./".contains(&byte));
    let is_code = |name: &str| name.trim_start().starts_with(|c: char| c.is_ascii_digit());
    value.split_once(';').filter(|(name, _)| is_type(name) && !is_code(name)).map_or(value, |(_, rest)| rest).trim()
}

/// Decodes the `\x{FC}` of RFC 6533 §3, which never stands for an ASCII letter. Between quotes it is the address's own.
fn unescape(value: &str) -> Cow<'_, str> {
    if !value.contains('\\') || value.contains('"') {
        return value.into();
    }
    let decode = |piece: &str| {
        let (hex, rest) = piece.split_once('}')?;
        let c = char::from_u32(u32::from_str_radix(hex, 16).ok()?).filter(|&c| !c.is_ascii() || "+=".contains(c))?;
        Some(format!("{c}{rest}"))
    };
    let mut pieces = value.split("\\x{");
    let first = pieces.next().map(str::to_owned);
    let plain: Option<String> = std::iter::once(first).chain(pieces.map(decode)).collect();
    plain.unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_of_an_address_is_not_found_in_text() {
        for (text, expected) in [
            ("to <ann@example.org>: or 'bob@example.org'.", "ann@example.org bob@example.org"),
            ("<mailto:ann@example.org> <@relay.example:bob@example.org>", "ann@example.org bob@example.org"),
            ("ann@example.orgbob@example.org", "ann@example.orgbob"),
            ("<<< 550 ann@example.org -> gone", "ann@example.org"),
            (r#""Ann" <ann@example.org>, "b c"@example.org"#, r#"ann@example.org "b c"@example.org"#),
            (r#"<"ann@example.org"@example.net>"#, r#""ann@example.org"@example.net"#),
            (r#""x <ann@example.org>, y"@example.net"#, r#""x <ann@example.org>, y"@example.net"#),
            (r#""x\"ann"@example.org"#, r#""x\"ann"@example.org"#),
            ("<-ann@example.org> <x{ann@example.org>", "-ann@example.org x{ann@example.org"),
            ("<ann@example.org@example.net> <x ann@example.org> x\u{ad}ann@example.org", ""),
        ] {
            let found: Vec<_> = find_all(text).map(|(_, address)| address.to_string()).collect();
            assert_eq!(found.join(" "), expected, "{text}");
        }
    }

    #[test]
    fn a_list_is_split_only_outside_quotes_and_comments() {
        let list = r#""Lee, Ann" <a@x>, team: b@x (Bob, (<c@x>)), "d@x, e"@y;, <@r,@s:f@x> <g@[IPv6:::1]>, <h@x>@y"#;
        assert_eq!(mailboxes(list), ["a@x", "b@x", r#""d@x, e"@y"#, "f@x", "g@[IPv6:::1]", "h@x>@y"]);
    }

    #[test]
    fn a_field_names_its_whole_address_or_none_for_certain() {
        for (value, expected) in [
            ("rfc822; Ann <ann@example.org> (sales)", Some(("ann@example.org", NamedBy::Server))),
            ("rfc822;<@relay.example:ann@example.org>", Some(("ann@example.org", NamedBy::Server))),
            (r"utf-8; j\x{F6}rg@example.org", Some(("jörg@example.org", NamedBy::Server))),
            ("rfc822; x ann@example.org", Some(("ann@example.org", NamedBy::Anyone))),
            (r"rfc822; \x{61}nn@example.org", None),
            (r#"rfc822; "ann@example.org"@localhost"#, None),
            ("rfc822; ann@example.org@example.net", None),
            ("rfc822; x <ann@example.org>@example.net", None),
        ] {
            let found = in_field(value);
            assert_eq!(found.as_ref().map(|(address, by)| (address.as_str(), *by)), expected, "{value}");
        }
    }
}
