//! Our own list as CSV (RFC 4180), with all that a suppression rests on.
//!
//! No cell can run as a formula: an apostrophe guards whatever a spreadsheet could take for one. That includes text
//! after a semicolon, a tab or a line end, where a spreadsheet that expects another separator would start a new cell.

use chrono::SecondsFormat;

use crate::admin::{Standing, SuppressionDetails};
use crate::model::{Time, is_visible};

pub const COLUMNS: [&str; 15] = [
    "address",
    "status",
    "reason",
    "source",
    "since",
    "until",
    "code",
    "diagnostic",
    "rule",
    "remote_server",
    "evidence",
    "note",
    "provisional",
    "incident",
    "scope",
];

const GUARD: char = '\'';
const CELL_BREAKS: [char; 4] = [';', '\t', '\n', '\r'];

pub fn header() -> String {
    COLUMNS.join(",") + "\n"
}

pub fn rows(standings: &[Standing]) -> anyhow::Result<Vec<u8>> {
    fn text(value: &Option<impl ToString>) -> String {
        value.as_ref().map(ToString::to_string).unwrap_or_default()
    }
    let exactly = |time: &Option<Time>| time.map(|time| time.utc().to_rfc3339_opts(SecondsFormat::AutoSi, true));
    let mut writer = csv::Writer::from_writer(Vec::new());
    for Standing { address, status, reason, details, .. } in standings {
        let SuppressionDetails { source, since, until, code, diagnostic, rule, remote_server, evidence, note, .. } =
            details;
        let cells: [String; COLUMNS.len()] = [
            from_mail(address.to_string()),
            status.to_string(),
            text(reason),
            text(source),
            text(&exactly(since)),
            text(&exactly(until)),
            text(code),
            from_mail(text(diagnostic)),
            text(rule),
            from_mail(text(remote_server)),
            text(evidence),
            text(note),
            text(&details.provisional),
            text(&details.incident),
            text(&details.scope),
        ];
        writer.write_record(cells.map(guarded))?;
    }
    Ok(writer.into_inner()?)
}

/// Marks each invisible character. Leaving it out could turn one address into another.
fn from_mail(text: String) -> String {
    let is_hidden = |c: char| !is_visible(c) && !c.is_ascii_whitespace();
    if text.contains(is_hidden) { text.replace(is_hidden, "\u{fffd}") } else { text }
}

/// Of the `rest` of a cell from its start or from a break. Text that starts with a guard of its own gets one too, or
/// reading it back would take that away. So does a space at the very start, which would pass for padding.
fn needs_guard(rest: &str, is_start: bool) -> bool {
    let text = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
    text.starts_with([GUARD, '=', '+', '-', '@', '＝', '＋', '－', '＠']) || is_start && rest.starts_with(' ')
}

fn guarded(cell: String) -> String {
    let (mut guarded, mut rest) = (String::with_capacity(cell.len()), cell.as_str());
    for piece in cell.split_inclusive(CELL_BREAKS) {
        guarded.extend(needs_guard(rest, rest.len() == cell.len()).then_some(GUARD));
        guarded.push_str(piece);
        rest = &rest[piece.len()..];
    }
    guarded
}

pub fn unguarded(cell: &str) -> String {
    let (mut plain, mut rest) = (String::with_capacity(cell.len()), cell);
    for piece in cell.split_inclusive(CELL_BREAKS) {
        let is_guarded = rest.strip_prefix(GUARD).is_some_and(|text| needs_guard(text, rest.len() == cell.len()));
        plain.push_str(&piece[usize::from(is_guarded)..]);
        rest = &rest[piece.len()..];
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_made_safe_and_comes_back_unchanged() {
        let (mut random, letters) = (fastrand::Rng::with_seed(6), "a'=+-@＝\" ;\t\r\n".chars().collect::<Vec<_>>());
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..7)).map(|_| letters[random.usize(..letters.len())]).collect();
            let cell = guarded(text.clone());
            let is_formula = |piece: &str| piece.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝']);
            assert!(!cell.split(CELL_BREAKS).any(is_formula) && !is_formula(cell.trim_start()), "{cell:?}");
            assert_eq!(unguarded(&cell), text, "{cell:?}");
        }
    }
}
