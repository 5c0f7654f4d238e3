//! One command line, read with smtp-proto's grammar (RFC 5321 §4.1) and cut down to what the session needs.
//!
//! The sender's address decides nothing here, so no bounce is refused over it: `<MAILER-DAEMON>` is common.

use smtp_proto::{Error, Request};

use super::Protocol;
use super::reply::Reply;
use super::wire::SessionEnd;
use crate::model::Address;

pub enum Command {
    Hello {
        protocol: Protocol,
        is_extended: bool,
    },
    Mail {
        declared_size: u64,
    },
    Recipient(String),
    Data,
    Chunk {
        size: usize,
        is_last: bool,
    },
    StartTls,
    Reset,
    /// Needs only this answer.
    Answer(Reply),
    /// Counts as an error.
    Refuse(Reply),
    End(SessionEnd),
}

impl Command {
    /// `line` ends with its LF.
    pub fn parse(line: &[u8]) -> Self {
        match Request::parse(&mut line.iter()) {
            Ok(Request::Helo { .. }) => Self::Hello { protocol: Protocol::Smtp, is_extended: false },
            Ok(Request::Ehlo { .. }) => Self::Hello { protocol: Protocol::Smtp, is_extended: true },
            Ok(Request::Lhlo { .. }) => Self::Hello { protocol: Protocol::Lmtp, is_extended: true },
            Ok(Request::Mail { from }) => Self::Mail { declared_size: from.size as u64 },
            Err(Error::InvalidSenderAddress) => Self::Mail { declared_size: 0 },
            Ok(Request::Rcpt { to }) if !to.address.is_empty() => Self::Recipient(to.address.into_owned()),
            Ok(Request::Rcpt { .. }) | Err(Error::InvalidRecipientAddress) => unusual_recipient(line),
            Ok(Request::Data) => Self::Data,
            Ok(Request::Bdat { chunk_size, is_last }) => Self::Chunk { size: chunk_size, is_last },
            Ok(Request::StartTls) => Self::StartTls,
            Ok(Request::Rset) => Self::Reset,
            Ok(Request::Noop { .. }) => Self::Answer(Reply::OK),
            Ok(Request::Vrfy { .. }) => Self::Answer(Reply::CANNOT_VERIFY),
            Ok(Request::Help { .. }) => Self::Answer(Reply::HELP),
            Ok(Request::Quit) => Self::End(SessionEnd::Quit),
            Ok(_) => Self::Refuse(Reply::NOT_IMPLEMENTED),
            Err(Error::UnsupportedParameter { .. }) => Self::Refuse(Reply::UNKNOWN_PARAMETER),
            Err(Error::UnknownCommand) => unreadable(line, Reply::UNKNOWN_COMMAND),
            Err(_) => unreadable(line, Reply::BAD_SYNTAX),
        }
    }
}

/// The grammar gives `<Postmaster>` as empty, and refuses the stray dots and the length of some VERP addresses.
fn unusual_recipient(line: &[u8]) -> Command {
    let path = str::from_utf8(line).ok().and_then(|line| Some(line.split_once('<')?.1.split_once('>')?.0));
    match path {
        Some(path) if path.eq_ignore_ascii_case("postmaster") || path.parse::<Address>().is_ok() => {
            Command::Recipient(path.to_owned())
        }
        _ => Command::Refuse(Reply::BAD_RECIPIENT),
    }
}

/// Hangs up where what follows must not be taken for commands.
fn unreadable(line: &[u8], reply: Reply) -> Command {
    let word = line.split(u8::is_ascii_whitespace).next().unwrap_or_default().to_ascii_uppercase();
    match word.as_slice() {
        // A web page can make a browser post to a loopback port, which is trusted. Every request has a Host header.
        b"GET" | b"POST" | b"CONNECT" | b"HOST:" => Command::End(SessionEnd::NotMail),
        // A chunk of unknown length follows.
        b"BDAT" => Command::End(SessionEnd::NotMail),
        // Going on would give the proxy's clients the proxy's trust.
        b"PROXY" => Command::End(SessionEnd::UnlistedProxy),
        _ => Command::Refuse(reply),
    }
}
