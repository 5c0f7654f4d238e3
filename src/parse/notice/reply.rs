//! Finds, in a notice's words, the reply of the server that refused and the command that it refused.

use super::sendmail;
use crate::model::{paragraphs, refusal_codes, text};
use crate::parse::cues::{Cue, Section};

/// How far the SMTP conversation had come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The greeting, `EHLO` or `MAIL FROM`: the server had not heard of the recipient.
    BeforeRecipient,
    Recipient,
    /// `DATA`, or the end of the message.
    Message,
}

pub fn stage(text: &str) -> Option<Stage> {
    let cues = Section::Command.cues(text);
    // A transcript shows the commands that succeeded, too.
    [
        (Cue::AtRecipient, Stage::Recipient),
        (Cue::AtMessage, Stage::Message),
        (Cue::BeforeRecipient, Stage::BeforeRecipient),
    ]
    .into_iter()
    .find_map(|(cue, stage)| cues.has(cue).then_some(stage))
}

/// The last refusal that `passage` quotes, from its code to the end of its paragraph.
pub fn quoted(passage: &str) -> Option<&str> {
    sendmail::reply_in_transcript(passage).or_else(|| {
        let replies = paragraphs(passage).filter_map(|text| Some(&text[refusal_codes(text).next()?.0..]));
        replies.map(str::trim).filter(|reply| has_words(reply)).last()
    })
}

/// Whether a line is one of a reply that has more: a hyphen follows its code (RFC 5321 §4.2.1).
pub fn goes_on(line: &str) -> bool {
    refusal_codes(line)
        .next()
        .is_some_and(|(start, _)| line[start + 3..].starts_with('-') && !line[start + 4..].starts_with(['\'', '"']))
        && refusal_codes(line).count() == 1
}

/// False for a bare code.
pub fn has_words(reply: &str) -> bool {
    reply.contains(char::is_alphabetic)
}

/// The server that a passage says it talked to.
pub fn remote_server(passage: &str) -> Option<String> {
    let mut words = passage.split_ascii_whitespace();
    let mut previous = words.next()?;
    words.find_map(|word| {
        let introduces = text::is_one_of(std::mem::replace(&mut previous, word), &["host", "server", "to", "by"]);
        let name = word.split('[').next().filter(|_| introduces)?.trim_matches(|c: char| !c.is_alphanumeric());
        let is_host =
            name.contains('.') && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        text::field(name).filter(|_| is_host)
    })
}
