//! STARTTLS, and where its certificate comes from.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;

use crate::support::conversation::{ENVELOPE, bounce_of_size};
use crate::support::site::{Server, Site, wait_until};

#[track_caller]
fn assert_presents(server: &Server, name: &str, certificate: &Path) {
    let mut client = server.smtp();
    client.says("STARTTLS", "220");
    client.encrypt(name, certificate).says("QUIT", "221").is_hung_up_on();
}

fn write_certificate(name: &str, chain: &Path, key: &Path) {
    let generated = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    fs::write(chain, generated.cert.pem()).unwrap();
    fs::write(key, generated.signing_key.serialize_pem()).unwrap();
}

#[test]
fn the_generated_certificate_is_private_and_lasts() {
    let (site, server) = Site::serving("smtp.hostname = 'mx.example.com'");
    let file = site.path("data/smtp-tls.pem");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let first = fs::read(&file).unwrap();
    server.stop();
    let server = site.serve("");
    assert_presents(&server, "mx.example.com", &file);
    assert_eq!(fs::read(&file).unwrap(), first);
}

#[test]
fn nothing_said_in_the_clear_survives_the_handshake() {
    let (site, server) = Site::serving("");
    let mut client = server.smtp();
    client.says(&format!("{ENVELOPE}STARTTLS\r\nEHLO injected.example\r\nHELP"), "250, 250, 220");
    let mut client = client.encrypt("localhost", &site.path("data/smtp-tls.pem"));
    client.says("DATA", "503").says("MAIL FROM:<>", "503");
    let offered = client.sends("EHLO client.example\r\n").reply();
    assert!(offered.contains("PIPELINING") && !offered.contains("STARTTLS"), "{offered}");
    client.says("STARTTLS", "503").delivers(&bounce_of_size("gone@example.net", 200_000), "250");
    assert_eq!(site.suppressed(), ["gone@example.net"]);
}

#[test]
fn sighup_takes_a_new_certificate_but_not_a_broken_one() {
    let site = Site::with_config("[smtp]\ncertificate = 'chain.pem'\nkey = 'key.pem'");
    let [chain, key, other] = ["chain.pem", "key.pem", "other.pem"].map(|name| site.path(name));
    assert!(site.error("serve --smtp 127.0.0.1:0").contains("chain.pem"));

    write_certificate("old.example.com", &chain, &key);
    let server = site.serve("");
    assert_presents(&server, "old.example.com", &chain);

    write_certificate("new.example.com", &chain, &key);
    server.signal(Signal::HUP);
    wait_until(|| server.logged("reloaded").iter().any(|line| line["what"] == "certificate"));
    assert_presents(&server, "new.example.com", &chain);

    write_certificate("other.example.com", &other, &key);
    server.signal(Signal::HUP);
    wait_until(|| server.log_text().contains("cannot use the certificate"));
    assert_presents(&server, "new.example.com", &chain);
}
