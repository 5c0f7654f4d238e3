//! HAProxy's PROXY protocol, versions 1 and 2: the header by which a load balancer names the real client.
//!
//! A listed proxy that sends none, or a malformed one, is hung up on.

use std::net::{IpAddr, Ipv4Addr};

use ppp::{PartialResult, v1, v2};

use super::wire::{BUFFER, SessionEnd, Wire};

/// Stands for a client that the proxy did not name. The proxy's own address would lend it the proxy's trust.
const UNNAMED: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);
const LONGEST_TEXT_HEADER: usize = 107;

/// Consumes the header, and returns the client's address.
pub async fn read_header(wire: &mut Wire) -> Result<IpAddr, SessionEnd> {
    loop {
        if let Some((client, length)) = parse(wire.unread())? {
            wire.consume(length);
            return Ok(client.to_canonical());
        }
        wire.fill().await?;
    }
}

/// The client and the header's length, once all of it is there.
fn parse(bytes: &[u8]) -> Result<Option<(IpAddr, usize)>, SessionEnd> {
    if bytes.starts_with(b"P") {
        let Some(end) = memchr::memchr(b'\n', bytes) else {
            return if bytes.len() < LONGEST_TEXT_HEADER { Ok(None) } else { Err(SessionEnd::NoProxyHeader) };
        };
        let client = match v1::Header::try_from(&bytes[..=end]).map_err(|_| SessionEnd::NoProxyHeader)?.addresses {
            v1::Addresses::Tcp4(addresses) => addresses.source_address.into(),
            v1::Addresses::Tcp6(addresses) => addresses.source_address.into(),
            v1::Addresses::Unknown => UNNAMED,
        };
        return Ok(Some((client, end + 1)));
    }
    let header = match v2::Header::try_from(bytes) {
        Ok(header) => header,
        Err(error) if error.is_incomplete() && bytes.len() < BUFFER => return Ok(None),
        Err(_) => return Err(SessionEnd::NoProxyHeader),
    };
    let client = match (header.command, header.addresses) {
        (v2::Command::Proxy, v2::Addresses::IPv4(addresses)) => addresses.source_address.into(),
        (v2::Command::Proxy, v2::Addresses::IPv6(addresses)) => addresses.source_address.into(),
        _ => UNNAMED,
    };
    Ok(Some((client, header.len())))
}
