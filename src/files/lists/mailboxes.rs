//! The addresses in one cell: `ann@example.org`, `Ann Lee <ann@example.org>`, or several of either.
//!
//! Nothing is fished out of other text. `ann lee@example.org` is a mistake, and not `lee@example.org`.

use crate::model::{Address, is_visible, strip_prefix_ignoring_case};

const BETWEEN: [char; 4] = [',', ';', '\n', '\r'];

/// Each address once. The error says why the cell is not understood.
pub fn read(cell: &str) -> Result<Vec<Address>, String> {
    let cell = trimmed(cell);
    let mut addresses = mailbox(cell).map(|only| vec![only]).or_else(|cause| several(cell).ok_or(cause))?;
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}

pub fn holds_any(cell: &str) -> bool {
    cell.contains('@') && read(cell).is_ok()
}

fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || !is_visible(c) || BETWEEN.contains(&c))
}

fn mailbox(text: &str) -> Result<Address, String> {
    // A name may be an address itself, but then no separator stands between the two.
    let is_name = |name: &str| !name.contains('<') && !name.split_once('@').is_some_and(|(_, r)| r.contains(BETWEEN));
    let named = text.strip_suffix('>').and_then(|rest| rest.rsplit_once('<')).filter(|(name, _)| is_name(name));
    let text = named.map_or(text, |(_, address)| address);
    let text = strip_prefix_ignoring_case(text, "mailto:").unwrap_or(text);
    let address: Address = text.parse().map_err(|malformed| format!("{malformed}"))?;
    if !text.is_ascii() && text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(format!("{text:?} has a letter that is not in UTF-8: save the file as UTF-8"));
    }
    Ok(address)
}

/// Cuts at the first separator after each @, since a name may have a comma in it.
fn several(mut text: &str) -> Option<Vec<Address>> {
    let mut addresses = Vec::new();
    while !text.is_empty() {
        let at = text.find('@')?;
        let (first, rest) = text.split_at(text[at..].find(BETWEEN).map_or(text.len(), |end| at + end));
        addresses.push(mailbox(trimmed(first)).ok()?);
        text = trimmed(rest);
    }
    Some(addresses)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_decoration_are_set_aside() {
        let ann = Ok(vec!["ann@example.org".parse().unwrap()]);
        for cell in [
            "\u{a0}Ann@Example.org\u{200b} ",
            "Lee, Ann <ann@example.org>;",
            "\"other@example.org\" <ann@example.org>",
            "L\u{fffd}e <MAILTO:ann@example.org>",
            "ann@example.org; ANN@example.org",
        ] {
            assert_eq!(read(cell), ann, "{cell}");
        }
    }

    #[test]
    fn no_address_of_several_is_lost() {
        let both = ["ann@example.org", "bob@example.org"].map(|address| address.parse().unwrap());
        for cell in ["ann@example.org, Bob <bob@example.org>", "Lee, Ann <ann@example.org>\nbob@example.org"] {
            assert_eq!(read(cell), Ok(both.to_vec()), "{cell}");
        }
    }

    #[test]
    fn nothing_is_fished_out_of_other_text() {
        for cell in [
            "ann lee@example.org",
            "ann,lee@example.org",
            "550 <ann@example.org>: unknown",
            "ann@example,org",
            "<ann@example.org> <bob@example.org>",
            "j\u{fffd}rg@example.org",
        ] {
            assert!(read(cell).is_err(), "{cell}");
        }
    }
}
