//! The PROXY protocol: who may use it, and whose trust a connection then has.

use crate::support::conversation::{Conversation, bounce};
use crate::support::site::{Server, Site};

pub const BEHIND_A_PROXY: &str = "smtp.proxies = ['127.0.0.1/32']\ntrust.networks = ['127.0.0.0/8', '192.0.2.0/24']";

/// Has sent a version 1 header, and read nothing.
pub fn from_client(server: &Server, client: &str) -> Conversation {
    let (family, local) = if client.contains(':') { ("TCP6", "::1") } else { ("TCP4", "127.0.0.1") };
    let mut conversation = Conversation::connect(server.address("smtp"));
    conversation.sends(format!("PROXY {family} {client} {local} 40000 25\r\n"));
    conversation
}

fn binary_header(command: u8, client: [u8; 4]) -> Vec<u8> {
    [b"\r\n\r\n\0\r\nQUIT\n", &[0x20 | command, 0x11, 0, 12][..], &client, &[127, 0, 0, 1, 156, 64, 0, 25]].concat()
}

#[test]
fn trust_goes_by_the_client_that_the_proxy_names() {
    let (site, server) = Site::serving(BEHIND_A_PROXY);
    for (address, header) in [
        ("inside-1@example.net", b"PROXY TCP4 192.0.2.7 127.0.0.1 40000 25\r\n".to_vec()),
        ("inside-2@example.net", binary_header(1, [192, 0, 2, 7])),
        ("outside-1@example.net", b"PROXY TCP6 2001:db8::7 ::1 40000 25\r\n".to_vec()),
        ("outside-2@example.net", binary_header(1, [203, 0, 113, 7])),
        ("unnamed-1@example.net", b"PROXY UNKNOWN\r\n".to_vec()),
        ("unnamed-2@example.net", binary_header(0, [192, 0, 2, 7])),
    ] {
        let mut client = Conversation::connect(server.address("smtp"));
        for byte in header {
            client.sends([byte]);
        }
        client.says("EHLO client.example", "220, 250").delivers(&bounce(address), "250");
    }
    assert_eq!(site.suppressed(), ["inside-1@example.net", "inside-2@example.net"]);
}

#[test]
fn a_listed_proxy_must_send_exactly_one_header() {
    let (_site, server) = Site::serving(BEHIND_A_PROXY);
    for opening in ["EHLO client.example", "PROXY TCP4 nowhere 127.0.0.1 1 25", &"P".repeat(200)] {
        Conversation::connect(server.address("smtp")).says(opening, "421").is_hung_up_on();
    }
    from_client(&server, "203.0.113.7").says("PROXY TCP4 192.0.2.7 127.0.0.1 1 25", "220, 421").is_hung_up_on();
}

#[test]
fn a_proxy_that_is_not_listed_gets_no_mail_in() {
    let (_site, server) = Site::serving("");
    from_client(&server, "203.0.113.7").says("EHLO client.example", "220, 421").is_hung_up_on();
    let mut client = Conversation::connect(server.address("smtp"));
    client.sends(binary_header(1, [203, 0, 113, 7])).hears("220, 500, 500, 500, 221").is_hung_up_on();
}
