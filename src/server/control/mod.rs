//! How a command reaches the store: through the socket of a running `serve`, or else by opening it.
//!
//! A connection carries one operation, in length-prefixed MessagePack frames. The server speaks first, so a client
//! that gets no greeting knows that nothing was done, and can safely try again.

mod client;
mod connection;
mod local;
mod operations;
mod server;

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::client::{Client, take_folder};
pub use self::local::Access;
pub use self::operations::Named;
pub use self::server::ControlSocket;

/// Answered with frames of bytes, an empty frame, and the result.
const BACKUP: &str = "backup";

#[derive(Serialize, Deserialize)]
struct Greeting {
    /// Where the service's store is, if not in the data folder.
    database: Option<String>,
}

fn send(stream: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut frame = vec![0; 8];
    rmp_serde::encode::write_named(&mut frame, value).map_err(io::Error::other)?;
    let length = (frame.len() as u64 - 8).to_be_bytes();
    frame[..8].copy_from_slice(&length);
    stream.write_all(&frame)
}

fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let (mut length, mut frame) = ([0; 8], Vec::new());
    stream.read_exact(&mut length)?;
    stream.take(u64::from_be_bytes(length)).read_to_end(&mut frame)?;
    rmp_serde::from_slice(&frame).map_err(io::Error::other)
}
