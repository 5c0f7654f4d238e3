//! Mail addresses in the one spelling under which they are compared and stored.
//!
//! Letter case is folded and an international domain becomes its punycode. Dots, `+tags` and `-tags` stay: only the
//! receiving server knows whether they matter. Nothing else is folded, or a stranger could sign up with a look-alike
//! address and have its bounce counted against the real one.

use std::fmt;
use std::str::FromStr;

use icu_properties::CodePointSetData;
use icu_properties::props::GraphemeExtend;
use serde::{Deserialize, Serialize};
use serde_with::DeserializeFromStr;

pub use super::text::is_visible;

/// RFC 5321 §4.5.3.1 asks for at least 64 + 1 + 255, and real local parts exceed their share.
const LONGEST_ADDRESS: usize = 320;
const LONGEST_DOMAIN: usize = 253;

/// Why a text is not an address or a domain.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}: {cause}")]
pub struct Malformed {
    text: String,
    expected: &'static str,
    cause: &'static str,
}

impl Malformed {
    fn new(text: &str, expected: &'static str, cause: &'static str) -> Self {
        Self { text: text.chars().take(100).collect(), expected, cause }
    }
}

/// A well-formed address in its canonical spelling.
///
/// ```
/// let address: bouncebox::address::Address = "<Ann@Bücher.example>".parse().unwrap();
/// assert_eq!(address.as_str(), "ann@xn--bcher-kva.example");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(String);

impl Address {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn local_part(&self) -> &str {
        self.0.rsplit_once('@').map_or("", |(local_part, _)| local_part)
    }

    pub fn domain(&self) -> &str {
        self.0.rsplit_once('@').map_or("", |(_, domain)| domain)
    }

    /// `*@` and its domain, under which a suppression of the whole domain is kept.
    pub(crate) fn whole_domain(&self) -> Self {
        Self(format!("*@{}", self.domain()))
    }

    /// The part of its domain that an owner registered, or all of it where there is no such part.
    pub(crate) fn registered_domain(&self) -> &str {
        registered(self.domain()).unwrap_or(self.domain())
    }

    /// Whether `target` is only this mailbox under another name, such as a server gives it for routing.
    pub(crate) fn is_rewritten_as(&self, target: &Self) -> bool {
        let untagged = |address| Self::local_part(address).split('+').next();
        untagged(self) == untagged(target) && is_route_for(self.domain(), target.domain())
    }

    /// RFC 6590 replaces the local part with a hash. Providers also use a word, or a row of one character.
    pub(crate) fn is_redacted(&self) -> bool {
        let local_part = self.local_part();
        let words =
            ["anonymous", "anonymized", "anonymised", "munged", "obfuscated", "removed", "deleted", "hidden", "masked"];
        ["redacted", "undisclosed", "*", "...", "xxxxx", "____"].iter().any(|mark| local_part.contains(mark))
            || words.contains(&local_part)
            || local_part.bytes().all(|byte| byte == b'x')
            || (local_part.len() >= 16 && local_part.bytes().all(|byte| byte.is_ascii_hexdigit()))
            || local_part.ends_with('=')
    }

    /// Whether its domain ends as a real one does, or as one in an example or a test.
    pub(crate) fn has_known_suffix(&self) -> bool {
        psl2::lookup(self.domain()).is_some_and(|domain| domain.is_known())
            || [".example", ".test", ".invalid"].iter().any(|reserved| self.0.ends_with(reserved))
    }

    fn canonical(text: &str) -> Result<Self, Malformed> {
        let canonical = plain_address(text).map_or_else(|| canonical_address(text), Ok);
        canonical.map(Self).map_err(|cause| Malformed::new(text, "an address", cause))
    }
}

/// Whether `route` is another host of `domain`, a private name, or a hoster's name for it.
fn is_route_for(domain: &str, route: &str) -> bool {
    const PRIVATE: &[&str] = &[".onmicrosoft.com", ".local", ".localdomain", ".internal", ".lan", ".corp"];
    let (own, other) = (registered(domain).unwrap_or(domain), registered(route).unwrap_or(route));
    let own_name = own.split('.').next().unwrap_or(own);
    own == other
        || !route.contains('.')
        || PRIVATE.iter().any(|ending| route.ends_with(ending))
        || route.strip_suffix(other).is_some_and(|labels| labels.split('.').any(|label| label == own_name))
}

fn registered(domain: &str) -> Option<&str> {
    psl2::lookup(domain)?.registrable_domain()
}

impl FromStr for Address {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        if !text.is_ascii() && !text.trim().chars().all(is_visible) {
            return Err(Malformed::new(text, "an address", "it has an invisible character"));
        }
        Self::canonical(text)
    }
}

/// Unlike `parse`, this takes invisible characters: a store of format version 1 can hold such addresses.
impl TryFrom<String> for Address {
    type Error = Malformed;

    fn try_from(text: String) -> Result<Self, Malformed> {
        Self::canonical(&text)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A domain name in lower-case ASCII, without a final dot.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, DeserializeFromStr)]
pub struct Domain(String);

impl Domain {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name that its owner registered, by the Public Suffix List: `example.co.uk` for `mx.example.co.uk`.
    pub fn registered(&self) -> Option<&str> {
        registered(&self.0)
    }
}

impl FromStr for Domain {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let mut name = String::new();
        push_domain(&mut name, text.trim()).map_err(|cause| Malformed::new(text, "a domain", cause))?;
        Ok(Self(name))
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Nearly every address is spelled so that only its letter case can change, and needs no tables of Unicode.
fn plain_address(text: &str) -> Option<String> {
    let is_atom = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_' | b'+');
    let at = text.bytes().position(|byte| !is_atom(&byte)).filter(|&at| at > 0 && text.len() <= LONGEST_DOMAIN)?;
    let mut labels = text.as_bytes()[at..].strip_prefix(b"@")?.split(|&byte| byte == b'.');
    // Punycode, as in `xn--`, has to be checked.
    labels.all(|label| is_label(label) && label.get(2..4) != Some(b"--")).then(|| text.to_ascii_lowercase())
}

fn canonical_address(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let text = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')).unwrap_or(text);
    if text.len() > LONGEST_ADDRESS {
        return Err("it is too long");
    }
    let (local_part, domain) = text.rsplit_once('@').ok_or("it has no @")?;
    let mut address = String::with_capacity(text.len());
    push_local_part(&mut address, local_part)?;
    address.push('@');
    if is_address_literal(domain) {
        address.push_str(&domain.to_ascii_lowercase());
    } else {
        push_domain(&mut address, domain)?;
    }
    // Stored addresses are parsed again when read, so the canonical spelling must fit too.
    if address.len() > LONGEST_ADDRESS { Err("it is too long") } else { Ok(address) }
}

/// Dots may stand anywhere: Japanese carriers issued such addresses, and they are still in use.
fn push_local_part(address: &mut String, text: &str) -> Result<(), &'static str> {
    let is_plain = |c: char| !c.is_whitespace() && !c.is_control() && !"\"(),:;<>@[\\]".contains(c);
    let quoted = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let kept = match quoted {
        // RFC 5321 §4.1.2: needless quotes do not make another mailbox.
        Some(inner) if inner.chars().all(is_plain) => inner,
        Some(inner) if !inner.contains(char::is_control) => text,
        None if text.chars().all(is_plain) => text,
        _ => return Err("the part before the @ has a character that is not allowed there"),
    };
    if kept.is_empty() {
        return Err("nothing stands before the @");
    }
    address.extend(kept.chars().map(fold_case));
    Ok(())
}

/// The small form of a capital letter. The Kelvin sign is not the capital of `k`, so it stays as it is.
fn fold_case(c: char) -> char {
    if c.is_ascii() {
        return c.to_ascii_lowercase();
    }
    c.to_lowercase().find(|small| small.to_uppercase().eq([c])).unwrap_or(c)
}

fn push_domain(address: &mut String, text: &str) -> Result<(), &'static str> {
    let text = text.strip_suffix('.').unwrap_or(text);
    let name = idna::domain_to_ascii_cow(text.as_bytes(), idna::AsciiDenyList::URL)
        .ok()
        .filter(|name| text.is_ascii() || keeps_its_letters(text, name))
        .ok_or("the domain has a character that is not allowed there")?;
    if name.len() > LONGEST_DOMAIN || !name.split('.').map(str::as_bytes).all(is_label) {
        return Err("the domain is missing or malformed");
    }
    address.push_str(&name);
    Ok(())
}

/// IDNA also turns look-alikes into letters, such as a wide `ｅ` into `e`. A mail server that does not will report that
/// the look-alike domain does not exist. An accent that is written after its letter is no look-alike.
fn keeps_its_letters(written: &str, punycode: &str) -> bool {
    let (name, _) = idna::domain_to_unicode(punycode);
    let is_accent = |c| is_visible(c) && CodePointSetData::new::<GraphemeExtend>().contains(c);
    written.chars().all(|c| c.is_ascii() || is_accent(c) || name.contains(fold_case(c)))
}

fn is_label(label: &[u8]) -> bool {
    (1..=63).contains(&label.len()) && label.iter().all(|&b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
}

fn is_address_literal(domain: &str) -> bool {
    let Some(literal) = domain.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else { return false };
    let literal = literal.to_ascii_lowercase();
    literal.strip_prefix("ipv6:").unwrap_or(&literal).parse::<std::net::IpAddr>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_mailbox_become_one() {
        for (written, canonical) in [
            (" <Ann.Lee+News@Example.COM.> ", "ann.lee+news@example.com"),
            ("JÖRG@Bücher.example", "jörg@xn--bcher-kva.example"),
            ("\"ann\"@example.com", "ann@example.com"),
            ("\"Ann Lee\"@example.com", "\"ann lee\"@example.com"),
            ("dots..here.@example.com", "dots..here.@example.com"),
            ("root@[IPv6:2001:DB8::1]", "root@[ipv6:2001:db8::1]"),
        ] {
            let address: Address = written.parse().unwrap();
            assert_eq!(address.as_str(), canonical);
            assert_eq!(canonical.parse(), Ok(address));
        }
    }

    #[test]
    fn look_alikes_never_become_the_address_that_they_imitate() {
        let parse = |text: &str| text.parse::<Address>().ok();
        for (real, look_alike) in [
            ("kim@example.org", "\u{212a}im@example.org"),
            ("åsa@example.org", "\u{212b}sa@example.org"),
            ("ωmega@example.org", "\u{2126}mega@example.org"),
            ("ian@example.org", "İan@example.org"),
            ("ann@bank.example", "ann@ban\u{212a}.example"),
            ("ann@example.org", "ann@ｅxample.org"),
            ("ann@example.org", "ann@exam\u{ad}ple.org"),
            ("ann@example.org", "ann@example。org"),
            ("ann@bücher.example", "ann@ｂücher.example"),
        ] {
            assert_ne!(parse(look_alike), Some(parse(real).unwrap()), "{look_alike}");
        }
        assert_eq!(parse("ann@bu\u{308}cher.example"), parse("ann@BÜCHER.example"));
    }

    #[test]
    fn an_invisible_character_is_refused_unless_it_was_stored() {
        let hidden = "ann\u{e0041}@example.org";
        assert!(hidden.parse::<Address>().is_err());
        assert_eq!(Address::try_from(hidden.to_owned()).unwrap().as_str(), hidden);
    }

    #[test]
    fn the_short_way_for_plain_addresses_gives_what_the_long_way_does() {
        let (mut random, pieces) = (fastrand::Rng::with_seed(7), ["a", "B", "7", ".", "-", "_", "+", "XN--", "ü", " "]);
        let mut half = || (0..random.usize(..5)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        let texts = (0..30_000).map(|_| format!("{}@{}", half(), half()));
        let plain: Vec<_> = texts.filter_map(|text| Some((plain_address(&text)?, text))).collect();
        assert!(plain.len() > 1000);
        plain.into_iter().for_each(|(address, text)| assert_eq!(canonical_address(&text), Ok(address)));
    }

    #[test]
    fn malformed_addresses_are_refused() {
        let long = format!("{}@example.com", "a".repeat(400));
        for text in ["", "ann", "@example.com", "ann@", "a b@example.com", "a@b@example.com", "ann@example..com"]
            .into_iter()
            .chain(["a\u{1b}[2J@example.com", "a\u{202e}b@example.com", "ann@exa mple.com", "\"\"@example.com", &long])
        {
            assert!(text.parse::<Address>().is_err(), "{text:?}");
        }
    }
}
