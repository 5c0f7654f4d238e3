//! The milter protocol, version 6, as far as it is needed. A packet is its length, a letter, and its data.

use std::io::{self, ErrorKind};
use std::net::IpAddr;

use tokio::io::{AsyncRead, AsyncReadExt};

/// A body comes in pieces of 64 KiB, and Postfix's `header_size_limit` is 100 KiB.
const LONGEST_PACKET: u32 = 1 << 20;
const VERSION: u32 = 6;

/// What the filter may do at the end of a message.
pub const MAY_ADD_HEADER: u32 = 0x01;
pub const MAY_DELETE_RECIPIENT: u32 = 0x08;
pub const MAY_CHANGE_SENDER: u32 = 0x40;
const MAY_CHOOSE_MACROS: u32 = 0x100;

pub const LOGIN_MACRO: &str = "{auth_authen}";
pub const TRANSPORT_MACRO: &str = "{rcpt_mailer}";
/// By the number of their step. Postfix then sends these whatever its settings, and need not look up any other.
const MACROS: [(u32, &str); 2] = [(2, LOGIN_MACRO), (3, TRANSPORT_MACRO)];

/// Steps to leave out: HELO, the end of the headers, unknown commands and DATA.
const NO_OTHER_STEPS: u32 = 0x02 | 0x40 | 0x100 | 0x200;
const NO_BODY: u32 = 0x10;
/// The steps whose reply Postfix need not wait for, by their letter. That leaves two round trips for most messages.
const NO_REPLY: [(u8, u32); 4] = [(b'C', 0x1000), (b'M', 0x4000), (b'L', 0x80), (b'B', 0x8_0000)];
/// Header values keep the space after the colon, so that a copy keeps its DKIM signature.
const KEEPS_LEADING_SPACE: u32 = 0x10_0000;

/// What was agreed for one connection.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    version: u32,
    actions: u32,
    steps: u32,
}

impl Terms {
    /// As much of what we want as is `offered`.
    pub fn agree(offered: Self, wants_body: bool) -> Self {
        let steps = NO_OTHER_STEPS | KEEPS_LEADING_SPACE | if wants_body { 0 } else { NO_BODY };
        Self {
            version: offered.version.min(VERSION),
            actions: offered.actions & (MAY_ADD_HEADER | MAY_DELETE_RECIPIENT | MAY_CHANGE_SENDER | MAY_CHOOSE_MACROS),
            steps: offered.steps & NO_REPLY.iter().fold(steps, |steps, (_, flag)| steps | flag),
        }
    }

    pub fn allows(self, action: u32) -> bool {
        self.actions & action != 0
    }

    pub fn expects_reply_to(self, letter: u8) -> bool {
        !b"DAKQ".contains(&letter) && !NO_REPLY.iter().any(|&(step, flag)| step == letter && self.steps & flag != 0)
    }

    /// What stands between a header's colon and its value as the protocol carries it.
    pub fn header_space(self) -> &'static str {
        if self.steps & KEEPS_LEADING_SPACE == 0 { " " } else { "" }
    }
}

pub enum Command<'a> {
    Negotiate(Terms),
    /// Names and values, for the step with this letter.
    Macros(u8, &'a [u8]),
    Connect(Option<IpAddr>),
    /// In angle brackets.
    Mail(&'a [u8]),
    Recipient(&'a [u8]),
    Header(&'a [u8], &'a [u8]),
    Body(&'a [u8]),
    /// It may have the last of the body.
    End(&'a [u8]),
    /// The message is given up.
    Abort,
    Quit,
    Other,
}

/// Reads one packet into `packet`, and returns its letter and meaning.
pub async fn read<'a>(stream: &mut (impl AsyncRead + Unpin), packet: &'a mut Vec<u8>) -> io::Result<(u8, Command<'a>)> {
    let invalid = |cause| io::Error::new(ErrorKind::InvalidData, cause);
    let length = Some(stream.read_u32().await?).filter(|length| (1..=LONGEST_PACKET).contains(length));
    packet.resize(length.ok_or_else(|| invalid("a packet is empty or over 1 MiB"))? as usize, 0);
    stream.read_exact(packet).await?;
    let (letter, data) = (packet[0], &packet[1..]);
    parse(letter, data).map(|command| (letter, command)).ok_or_else(|| invalid("a packet is malformed"))
}

fn parse(letter: u8, data: &[u8]) -> Option<Command<'_>> {
    let mut texts = data.split(|&byte| byte == 0);
    let number = |index: usize| Some(u32::from_be_bytes(*data.get(index * 4..)?.first_chunk()?));
    Some(match letter {
        b'O' => Command::Negotiate(Terms { version: number(0)?, actions: number(1)?, steps: number(2)? }),
        b'D' => data.split_first().map(|(&step, macros)| Command::Macros(step, macros))?,
        b'C' => Command::Connect(data.get(texts.next()?.len() + 1..).and_then(client_address)),
        b'M' => Command::Mail(texts.next()?),
        b'R' => Command::Recipient(texts.next()?),
        b'L' => Command::Header(texts.next()?, texts.next()?),
        b'B' => Command::Body(data),
        b'E' => Command::End(data),
        b'A' | b'K' => Command::Abort,
        b'Q' => Command::Quit,
        b'H' | b'T' | b'N' | b'U' => Command::Other,
        _ => return None,
    })
}

/// From a letter for the family, two bytes for the port, and the address as text.
fn client_address(data: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(data.get(3..)?.split(|&byte| byte == 0).next()?).ok()?;
    text.strip_prefix("IPv6:").unwrap_or(text).parse().ok()
}

/// Whether the macro `name` has a value.
pub fn has_macro(macros: &[u8], name: &str) -> bool {
    let texts: Vec<_> = macros.split(|&byte| byte == 0).collect();
    texts.chunks_exact(2).any(|pair| pair[0] == name.as_bytes() && !pair[1].is_empty())
}

pub enum Reply {
    Terms(Terms),
    Continue,
    /// Tell us no more of this message.
    Accept,
    Discard,
    /// With the enhanced code and the words.
    Refuse(String),
    AddHeader(&'static str, String),
    /// Exactly as it was given.
    DeleteRecipient(Vec<u8>),
    ChangeSender(String),
}

impl Reply {
    pub fn write(self, terms: Terms, out: &mut Vec<u8>) {
        let space = if terms.header_space().is_empty() { " " } else { "" };
        let packet = match self {
            Self::Terms(Terms { version, actions, steps }) => {
                let macros = MACROS.iter().filter(|_| terms.allows(MAY_CHOOSE_MACROS));
                let macros = macros.flat_map(|(step, name)| [&step.to_be_bytes(), name.as_bytes(), b"\0"].concat());
                let numbers = [version, actions, steps].into_iter().flat_map(u32::to_be_bytes);
                [b'O'].into_iter().chain(numbers).chain(macros).collect()
            }
            Self::Continue => b"c".into(),
            Self::Accept => b"a".into(),
            Self::Discard => b"d".into(),
            Self::Refuse(words) => format!("y554 {words}\0").into(),
            Self::AddHeader(name, value) => format!("h{name}\0{space}{value}\0").into(),
            Self::DeleteRecipient(recipient) => [b"-", &recipient[..], b"\0"].concat(),
            Self::ChangeSender(sender) => format!("e<{sender}>\0").into(),
        };
        out.extend((packet.len() as u32).to_be_bytes().into_iter().chain(packet));
    }
}
