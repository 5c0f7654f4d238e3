//! What the server says: a reply code (RFC 5321 §4.2), an enhanced status code (RFC 3463) and text.
//!
//! No reply repeats anything that the client sent.

use std::borrow::Cow;

use crate::ingest::Refusal;

/// Without its last line end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply(Cow<'static, str>);

impl Reply {
    pub const OK: Self = Self::fixed("250 2.0.0 OK");
    pub const SENDER_OK: Self = Self::fixed("250 2.1.0 OK");
    pub const RECIPIENT_OK: Self = Self::fixed("250 2.1.5 OK");
    pub const STORED: Self = Self::fixed("250 2.0.0 Stored");
    pub const HELP: Self = Self::fixed("214 2.0.0 This server takes delivery reports; see RFC 5321");
    pub const START_TLS: Self = Self::fixed("220 2.0.0 Ready to start TLS");
    pub const CANNOT_VERIFY: Self = Self::fixed("252 2.0.0 Not verified, but send the mail");
    pub const START_DATA: Self = Self::fixed("354 End with <CR><LF>.<CR><LF>");

    pub const SPOOL_FAILED: Self = Self::fixed("451 4.3.0 Cannot buffer the message, try again later");
    pub const SPOOL_FULL: Self = Self::fixed("452 4.3.1 No room to buffer the message, try again later");
    pub const TOO_MANY_RECIPIENTS: Self = Self::fixed("452 4.5.3 Too many recipients");

    pub const UNKNOWN_COMMAND: Self = Self::fixed("500 5.5.2 Unknown command");
    pub const LINE_TOO_LONG: Self = Self::fixed("500 5.5.2 Line too long");
    pub const WRONG_HELLO: Self = Self::fixed("500 5.5.1 SMTP starts with EHLO or HELO, and LMTP with LHLO");
    pub const BAD_SYNTAX: Self = Self::fixed("501 5.5.4 Syntax error");
    pub const BAD_RECIPIENT: Self = Self::fixed("501 5.1.3 Malformed recipient address");
    pub const NOT_IMPLEMENTED: Self = Self::fixed("502 5.5.1 Command not implemented");
    pub const HELLO_FIRST: Self = Self::fixed("503 5.5.1 Say hello first");
    pub const MAIL_FIRST: Self = Self::fixed("503 5.5.1 Send MAIL first");
    pub const NO_RECIPIENTS: Self = Self::fixed("503 5.5.1 No valid recipients");
    pub const MESSAGE_UNDER_WAY: Self = Self::fixed("503 5.5.1 A message is under way");
    pub const TLS_ALREADY: Self = Self::fixed("503 5.5.1 TLS is already on");
    pub const NOT_OUR_DOMAIN: Self = Self::fixed("550 5.7.1 No mail is taken for that domain, and none is relayed");
    pub const TOO_LARGE: Self = Self::fixed("552 5.3.4 Message too large");
    pub const UNKNOWN_PARAMETER: Self = Self::fixed("555 5.5.4 Parameter not supported");

    const fn fixed(text: &'static str) -> Self {
        Self(Cow::Borrowed(text))
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let codes = match refusal {
            Refusal::Unavailable(_) => "451 4.3.0",
            Refusal::NoRoom(_) => "452 4.3.1",
            Refusal::PastLimit(_) => "554 5.6.0",
        };
        format!("{codes} {refusal}").into()
    }
}
