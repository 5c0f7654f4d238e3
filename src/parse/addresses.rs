//! Finds addresses in running text and in the address fields of reports.

use std::ops::Range;

use crate::address::Address;

const LONGEST_HALF: usize = 255;

/// Each address in `text`, with where it stands. A dotless domain is not taken for one.
pub fn find_all(text: &str) -> impl Iterator<Item = (Range<usize>, Address)> {
    memchr::memchr_iter(b'@', text.as_bytes()).filter_map(|at| {
        let range = at - local_part_before(&text[..at]).len()..at + 1 + domain_after(&text[at + 1..]).len();
        let address: Address = text[range.clone()].parse().ok()?;
        address.domain().contains('.').then_some((range, address))
    })
}

fn local_part_before(text: &str) -> &str {
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_HALF))..];
    if let Some(open) = text.strip_suffix('"').and_then(|inside| inside.rfind('"')) {
        return &text[open..];
    }
    let ends_in_ascii = text.ends_with(|c: char| c.is_ascii());
    let belongs = |c: char| match c {
        _ if c.is_ascii() => c.is_ascii_alphanumeric() || "._-+=%'&/!#$*^~".contains(c),
        // Chinese and Japanese set no space before an address.
        _ => !c.is_whitespace() && if ends_in_ascii { c.is_alphabetic() && c < '\u{2e80}' } else { true },
    };
    let run = &text[text.trim_end_matches(belongs).len()..];
    let run = run.rsplit_once("...").filter(|_| !text[..text.len() - run.len()].ends_with('<')).map_or(
        run,
        |(head, tail)| {
            if head.contains(char::is_alphanumeric) { run } else { tail }
        },
    );
    let run = ["to=", "rcpt=", "from=", "SMTP="].iter().find_map(|label| run.strip_prefix(label)).unwrap_or(run);
    run.trim_start_matches(['\'', '*', '-', '=', '#', '/'])
}

fn domain_after(text: &str) -> &str {
    let text = &text[..text.floor_char_boundary(LONGEST_HALF)];
    let belongs = |c: char| c == '.' || c == '-' || c == '_' || (c.is_alphanumeric() && c < '\u{2e80}');
    let run = &text[..text.len() - text.trim_start_matches(belongs).len()];
    run.split("..").next().unwrap_or(run).trim_end_matches(['.', '-', '_'])
}

/// The address in a field such as `rfc822; <ann@example.com>` (RFC 3464 §2.3.1, RFC 6533 §3).
///
/// A pipe, a file or an X.400 name is none.
pub fn in_field(value: &str) -> Option<Address> {
    let value = without_type(value);
    if value.trim_start_matches(['"', '<']).starts_with(['|', '/']) {
        return None;
    }
    let value = unescape(value);
    let is_routed = value.contains([':', ' ']) && !value.contains('"');
    let whole = || value.parse::<Address>().ok().filter(|address| !is_routed && address.domain().contains('.'));
    whole().or_else(|| find_all(&value).next().map(|(_, address)| address))
}

/// A field's value without the `rfc822;`, `dns;` or `smtp;` before it.
pub fn without_type(value: &str) -> &str {
    let is_type = |name: &str| name.trim().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-./".contains(&byte));
    let is_code = |name: &str| name.trim_start().starts_with(|c: char| c.is_ascii_digit());
    value.split_once(';').filter(|(name, _)| is_type(name) && !is_code(name)).map_or(value, |(_, rest)| rest).trim()
}

/// Decodes the `\x{FC}` of RFC 6533, and the `+40` of an xtext (RFC 3461 §4) that was copied undecoded.
fn unescape(value: &str) -> String {
    let mut pieces = value.split("\\x{");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (hex, rest) = piece.split_once('}').unwrap_or(("", piece));
        plain.extend(u32::from_str_radix(hex, 16).ok().and_then(char::from_u32));
        plain.push_str(rest);
    }
    if plain.contains('@') { plain } else { plain.replace("+40", "@").replace("+2B", "+") }
}
