//! Finds the recipient in the unsigned return paths that other programs write.
//!
//! Most put an id before the address, and a hyphen between the two. An address can have hyphens too, so only a known
//! form shows where it begins.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Address, strip_prefix_ignoring_case};

/// What each program writes before `local=domain`. The first that matches counts.
const PREFIXES: &[&str] = &[
    // SendGrid
    r"bounces\+[0-9]+-[0-9a-f]{4}-",
    // Mailgun
    r"bounce\+[0-9a-f]+\.[0-9a-f]+-",
    // ezmlm and mlmmj
    r"[^=]*?[-+](?:return|bounces)-[0-9]+-",
    // qmail
    r"[^=+]*?-(?:owner|return)-",
    // Postfix, Mailman and most applications
    r"[^=+]*\+",
];

static PREFIX: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?i)^(?:{})", PREFIXES.join("|"))).expect("the prefixes are valid"));

/// What a gateway's BATV tag was put around: `prvs=TAG=`, `msprvs1=TAG=` or `btv1==TAG==`.
pub fn without_batv(local_part: &str) -> &str {
    let inner = |(scheme, separator)| Some(strip_prefix_ignoring_case(local_part, scheme)?.split_once(separator)?.1);
    [("prvs=", "="), ("msprvs1=", "="), ("btv1==", "==")].into_iter().find_map(inner).unwrap_or(local_part)
}

/// The address that a return path's local part names. It may still begin with an unknown program's id.
pub fn recipient_in(local_part: &str) -> Option<Address> {
    // SRS writes `+` and `=` too, but around a sender's address.
    let is_srs = ["srs0", "srs1"].iter().any(|scheme| strip_prefix_ignoring_case(local_part, scheme).is_some());
    if is_srs || !local_part.contains('=') {
        return None;
    }
    let encoded = &local_part[PREFIX.find(local_part)?.end()..];
    let address = match encoded.split_once("==a==") {
        // Sympa puts the list's name last.
        Some((name, rest)) => format!("{name}@{}", rest.split("==").next()?).parse().ok(),
        None => decode(encoded),
    };
    address.filter(|address| address.domain().contains('.') && !address.local_part().ends_with('='))
}

/// Whether what a path names may be an id, a separator and then the real address.
pub fn may_begin_with_id(named: &Address) -> bool {
    named.local_part().split_once(['-', '+', '=']).is_some_and(|(head, _)| {
        let digits = head.bytes().filter(u8::is_ascii_digit).count();
        digits > 0 && (digits * 3 >= head.len() || head.bytes().all(|byte| byte.is_ascii_hexdigit()))
    })
}

/// At the last `=`, since a local part can hold one and a domain cannot.
pub fn decode(encoded: &str) -> Option<Address> {
    let (local_part, domain) = encoded.rsplit_once('=')?;
    format!("{local_part}@{domain}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_programs_path_names_its_recipient() {
        for (local_part, named) in [
            ("bounces+ann-lee=example.org", Some("ann-lee@example.org")),
            ("bounces+a=b+tag=example.org", Some("a=b+tag@example.org")),
            ("bounces+1234567-9f3a-ann-lee=example.org", Some("ann-lee@example.org")),
            ("bounce+1a2b3c.4d5e6-ann+tag=example.org", Some("ann+tag@example.org")),
            ("news-return-42-ann-lee=example.org", Some("ann-lee@example.org")),
            ("news+bounces-42-ann=example.org", Some("ann@example.org")),
            ("news-owner-ann+tag=example.org", Some("ann+tag@example.org")),
            ("bounce+ann==a==example.org==news.weekly==w", Some("ann@example.org")),
            ("prvs=1234abcd=bounces+ann=example.org", Some("ann@example.org")),
            ("btv1==1234abcd==bounces+ann=example.org", Some("ann@example.org")),
            ("bounces", None),
            ("prvs=1234abcd=ann.lee", None),
            ("bounces+campaign=42", None),
            ("x7-ann-lee=example.org", None),
            ("SRS0+a1b2=XY=example.org=ann.lee", None),
        ] {
            assert_eq!(recipient_in(without_batv(local_part)).as_ref().map(Address::as_str), named, "{local_part}");
        }
    }
}
