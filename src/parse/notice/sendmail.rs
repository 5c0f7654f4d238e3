//! The habits of Sendmail and its imitators: a transcript of the session, and replies that no server sent.

use std::collections::HashMap;

use crate::model::{Address, refusal_codes, strip_prefix_ignoring_case, text_lines};
use crate::parse::mail::addresses::find_all;
use crate::parse::mail::fields::indent;

pub fn has_transcript(text: &str) -> bool {
    text.contains(">>>")
}

/// A transcript marks the remote server's lines. The unmarked ones are the reporting server's own guesses.
pub fn reply_in_transcript(passage: &str) -> Option<&str> {
    if !passage.contains("<<<") && !passage.contains("<--") {
        return None;
    }
    let mut best: Option<(std::ops::Range<usize>, u16)> = None;
    let mut offset = 0;
    for line in text_lines(passage) {
        let range = offset..offset + line.len();
        offset = range.end;
        let Some((_, code)) = remote_line(line).and_then(|reply| refusal_codes(reply).next()) else { continue };
        match &mut best {
            Some((lines, same)) if lines.end == range.start && *same == code => lines.end = range.end,
            // An old server refuses `EHLO`, and is greeted with `HELO`.
            Some((_, 500 | 502)) if code != 503 => best = Some((range, code)),
            // What follows the first permanent refusal is only its echo, such as "503 need RCPT".
            Some((_, 500..)) => {}
            // A pipelined DATA draws the same echo after a deferral.
            Some(_) if code == 503 || line.contains("o valid recipients") => {}
            _ => best = Some((range, code)),
        }
    }
    best.map(|(lines, _)| remote_line(&passage[lines]).unwrap_or_default().trim())
}

/// What follows the mark of a remote server's line. MDaemon has its own, after a time.
fn remote_line(line: &str) -> Option<&str> {
    line.trim_start()
        .strip_prefix("<<<")
        .or_else(|| line.contains(": <-- ").then(|| line.split_once("<-- ").map_or("", |(_, reply)| reply)))
}

/// Whether a transcript's line is the reporting server's side of the conversation.
pub fn is_command(line: &str) -> bool {
    line.starts_with(">>> ") || line.starts_with("... while talking")
}

/// Whether Sendmail wrote this itself, in the form of a reply. The notice has the real cause, or the name it looked up.
pub fn is_own_reply(reply: &str) -> bool {
    reply.ends_with("... Service unavailable") || reply.ends_with("550 Host unknown")
}

/// Whether a line reports on a whole host, as `550 example.com (smtp)... Host unknown` does.
pub fn is_about_host(line: &str) -> bool {
    line.starts_with(['2', '4', '5']) && line.contains(")... ")
}

/// The cause in a subject such as `Returned mail: User unknown`.
pub fn cause_in_subject(subject: &str) -> Option<&str> {
    strip_prefix_ignoring_case(subject, "Returned mail:").map(str::trim)
}

/// Each alias with a target that failed. The target begins a line, and `(expanded from: ALIAS)` is on it or under it.
pub fn targets_of_aliases(notice: &str) -> HashMap<Address, Address> {
    const MARK: &str = "(expanded from";
    let first_address = |text| find_all(text).next().map(|(_, address)| address);
    let (mut targets, mut entry) = (HashMap::new(), None);
    if !notice.contains(MARK) {
        return targets;
    }
    for line in text_lines(notice) {
        let (head, tail) = line.split_once(MARK).unwrap_or((line, ""));
        if indent(line) == 0 {
            entry = first_address(head);
        }
        targets.extend(first_address(tail).zip(entry.clone()));
    }
    targets
}
