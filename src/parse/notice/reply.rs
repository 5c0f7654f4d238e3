//! Finds, in a notice's words, the reply of the server that refused and the command that it refused.

use crate::model::{refusal_codes, text};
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
    in_transcript(passage).or_else(|| {
        let replies =
            passage.rsplit("\n\n").filter_map(|paragraph| Some(&paragraph[refusal_codes(paragraph).next()?.0..]));
        replies.map(str::trim).find(|reply| has_words(reply))
    })
}

/// A transcript marks the remote server's lines. The unmarked ones are the reporting server's own guesses.
fn in_transcript(passage: &str) -> Option<&str> {
    let mut best: Option<(std::ops::Range<usize>, u16)> = None;
    let mut offset = 0;
    for line in passage.split_inclusive('\n') {
        let range = offset..offset + line.len();
        offset = range.end;
        let Some((_, code)) = line.trim_start().strip_prefix("<<<").and_then(|reply| refusal_codes(reply).next())
        else {
            continue;
        };
        match &mut best {
            Some((lines, same)) if lines.end == range.start && *same == code => lines.end = range.end,
            // What follows the first permanent refusal is only its echo, such as "503 need RCPT".
            Some((_, 500..)) => {}
            // A pipelined DATA draws the same echo after a deferral.
            Some(_) if code == 503 || line.contains("o valid recipients") => {}
            _ => best = Some((range, code)),
        }
    }
    best.map(|(lines, _)| passage[lines].trim().trim_start_matches(['<', ' ']))
}

/// Whether a transcript's line is the reporting server's side of the conversation.
pub fn is_command(line: &str) -> bool {
    line.starts_with(">>> ") || line.starts_with("... while talking")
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
