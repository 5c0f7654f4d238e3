//! A file's bytes as text, and back.
//!
//! A byte-order mark says UTF-8 or UTF-16. Without one the bytes pass as they are, so a file in a legacy code page can
//! be written out again unharmed.

use std::borrow::Cow;
use std::io::{self, Read};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// How a file was saved.
#[derive(Clone)]
pub struct Encoding {
    mark: Vec<u8>,
    marked_as: Option<&'static encoding_rs::Encoding>,
}

pub fn decode(mut file: impl Read) -> io::Result<(Encoding, impl Read)> {
    let mut start = Vec::new();
    file.by_ref().take(3).read_to_end(&mut start)?;
    let (marked_as, length) = encoding_rs::Encoding::for_bom(&start).unzip();
    let encoding = Encoding { mark: start[..length.unwrap_or(0)].to_vec(), marked_as };
    let file = io::Cursor::new(start).chain(file);
    Ok((encoding, DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)))
}

impl Encoding {
    /// What the file began with.
    pub fn byte_order_mark(&self) -> &[u8] {
        &self.mark
    }

    /// Whole rows, as they were in the file.
    pub fn encode<'a>(&self, rows: &'a [u8]) -> Cow<'a, [u8]> {
        let in_order = match self.marked_as {
            Some(encoding) if encoding == UTF_16LE => u16::to_le_bytes,
            Some(encoding) if encoding == UTF_16BE => u16::to_be_bytes,
            _ => return Cow::Borrowed(rows),
        };
        String::from_utf8_lossy(rows).encode_utf16().flat_map(in_order).collect()
    }
}
