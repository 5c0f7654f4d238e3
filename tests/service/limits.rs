//! The listener's limits: each holds at its edge, with its reply, and gives back what it counted.

use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::proxy::{BEHIND_A_PROXY, from_client};
use crate::support::conversation::{Conversation, ENVELOPE, PATIENCE, bounce, bounce_of_size};
use crate::support::dsn::{Dsn, HARD};
use crate::support::site::{Server, Site, wait_until};

const MIB: usize = 1 << 20;

fn with_limits(limits: &str) -> (Site, Server) {
    Site::serving(&format!("[smtp]\n{limits}"))
}

#[test]
fn size() {
    let (site, server) = with_limits("max_size = '2MiB'");
    let (largest, too_large) = (bounce_of_size("a@example.net", 2 * MIB), bounce_of_size("b@example.net", 2 * MIB + 1));
    server
        .smtp()
        .says("MAIL FROM:<> SIZE=2097153", "552 5.3.4")
        .says("MAIL FROM:<> SIZE=2097152\r\nRSET", "250, 250")
        .delivers(&too_large, "552 5.3.4")
        .says(&format!("{ENVELOPE}BDAT 2097153\r\n{too_large}BDAT 0 LAST"), "250, 250, 552, 552")
        .delivers(&largest, "250");
    assert_eq!(site.suppressed(), ["a@example.net"]);
    assert!(site.stored("a@example.net").contains(&largest));
}

#[test]
fn line_length() {
    let (_site, server) = with_limits("");
    server
        .smtp()
        .says(&format!("NOOP {}", "x".repeat(2041)), "250")
        .says(&format!("NOOP {}", "x".repeat(2042)), "500 5.5.2 Line too long")
        .sends("x".repeat(100_000))
        .hears("500 5.5.2 Line too long")
        .says("QUIT\r\nHELP", "214");
}

#[test]
fn recipients() {
    let (_site, server) = with_limits("");
    server
        .smtp()
        .sends(format!("MAIL FROM:<>\r\n{}", "RCPT TO:<postmaster>\r\n".repeat(130)))
        .says("DATA", &format!("{}{}354", "250, ".repeat(101), "452 4.5.3, ".repeat(30)))
        .says(&format!("{}.", bounce("gone@example.net")), "250");
}

#[test]
fn nesting_parts_and_recipients_of_a_report() {
    let (site, server) = with_limits("");
    let nested = "Content-Type: message/rfc822\r\n\r\n".repeat(200_000);
    let parts = format!("Content-Type: multipart/mixed; boundary=b\r\n\r\n{}", "--b\r\n\r\nx\r\n".repeat(1001));
    let crowded = (0..1000).fold(Dsn::new("a@example.net", HARD), |dsn, n| dsn.and(&format!("{n}@example.net"), HARD));
    let mut client = server.smtp();
    for message in [nested, parts, crowded.to_string()] {
        client.delivers(&message, "554 5.6.0");
    }
    client.delivers(&bounce("gone@example.net"), "250");
    assert_eq!(site.suppressed(), ["gone@example.net"]);
}

#[test]
fn errors() {
    let (_site, server) = with_limits("max_errors = 3");
    server
        .smtp()
        .says("FROB\r\nDATA", "500, 503")
        .delivers(&bounce("gone@example.net"), "250")
        .says("FROB\r\nRSET\r\nDATA\r\nFROB", "500, 250, 503, 500, 421 4.7.0")
        .is_hung_up_on();
}

#[test]
fn idle_time() {
    let (_site, server) = with_limits("idle_timeout = '2s'");
    let silent = server.smtp();
    let mut in_data = server.smtp();
    in_data.starts_data().sends("Subject: Half");
    let mut in_handshake = server.smtp();
    in_handshake.says("STARTTLS", "220");
    for mut client in [silent, in_data] {
        client.hears("421 4.4.2").is_hung_up_on();
    }
    in_handshake.is_hung_up_on();
}

/// Writes `piece` over and over without reading, until the server hangs up.
fn keep_sending(stream: &mut TcpStream, piece: &str, pause: Duration) {
    let start = Instant::now();
    let error = loop {
        assert!(start.elapsed() < PATIENCE, "the server still listens");
        match stream.write_all(piece.as_bytes()) {
            Ok(()) => thread::sleep(pause),
            Err(error) => break error,
        }
    };
    assert!(matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset), "{error}");
}

#[test]
fn neither_a_trickled_command_nor_unread_replies_stop_the_idle_clock() {
    let (_site, server) = with_limits("idle_timeout = '1s'");
    keep_sending(Conversation::connect(server.address("smtp")).stream(), "x", Duration::from_millis(100));
    keep_sending(Conversation::connect(server.address("smtp")).stream(), &"EHLO x\r\n".repeat(1000), Duration::ZERO);
}

#[test]
fn message_time() {
    let (_site, server) = with_limits("message_timeout = '2s'");
    thread::scope(|scope| {
        for (opening, piece) in [("", "NOOP\r\n"), (&format!("EHLO x\r\n{ENVELOPE}DATA\r\n"), "more\r\n")] {
            let mut client = Conversation::connect(server.address("smtp"));
            client.sends(opening);
            scope.spawn(move || keep_sending(client.stream(), piece, Duration::from_millis(50)));
        }
    });
}

#[test]
fn connections_of_one_stranger() {
    let (_site, server) = Site::serving(&format!("{BEHIND_A_PROXY}\nsmtp.max_connections_per_peer = 2"));
    let mut open = Vec::new();
    for (clients, third) in [
        (["203.0.113.1"; 3], "421 4.7.0"),
        (["2001:db8::1", "2001:db8::2", "2001:db8::3"], "421 4.7.0"),
        (["192.0.2.1"; 3], "220"),
    ] {
        for (client, expected) in clients.into_iter().zip(["220", "220", third]) {
            open.push(from_client(&server, client));
            open.last_mut().unwrap().hears(expected);
        }
    }
    open[0].says("QUIT", "221");
    from_client(&server, "203.0.113.1").hears("220");
}

#[test]
fn connections_in_all_with_the_last_tenth_kept_from_strangers() {
    let (_site, server) = Site::serving(&format!("{BEHIND_A_PROXY}\nsmtp.max_connections = 10"));
    let seated = |client: &str| {
        let mut conversation = from_client(&server, client);
        conversation.hears("220");
        conversation
    };
    let mut strangers: Vec<_> = (1..=9).map(|host| seated(&format!("203.0.113.{host}"))).collect();
    from_client(&server, "203.0.113.10").hears("421 4.7.0");
    let _ours = seated("192.0.2.1");
    Conversation::connect(server.address("smtp")).hears("421 4.7.0").is_hung_up_on();
    strangers[0].says("QUIT", "221");
    seated("203.0.113.10");
}

#[test]
fn buffered_bytes() {
    let (site, server) = with_limits("max_memory = '100KiB'\nmax_spool = '1MiB'");
    let mut hoarder = server.smtp();
    hoarder.sends(format!("{ENVELOPE}BDAT {MIB}\r\n{}", "x".repeat(MIB))).hears("250, 250, 250");
    let large = bounce_of_size("large@example.net", 600_000);
    let mut client = server.smtp();
    client.delivers(&large, "452 4.3.1").delivers(&bounce("small@example.net"), "250");
    hoarder.says("QUIT", "221").is_hung_up_on();
    client.delivers(&large, "250").delivers(&large, "250");
    assert_eq!(site.suppressed(), ["large@example.net", "small@example.net"]);
}

#[test]
fn an_ordinary_bounce_gets_in_when_both_budgets_are_spent() {
    let (site, server) = with_limits("max_memory = 0\nmax_spool = 0");
    let (ordinary, larger) = (bounce_of_size("a@example.net", MIB / 8), bounce_of_size("b@example.net", MIB / 8 + 1));
    server.smtp().delivers(&larger, "452 4.3.1").delivers(&ordinary, "250");
    assert!(site.stored("a@example.net").contains(&ordinary));
}

#[test]
fn the_spool_leaves_the_disk_its_reserve() {
    let (_site, server) = Site::serving("smtp.max_memory = 0\nstore.reserve = '1000PB'");
    server.smtp().delivers(&bounce("gone@example.net"), "452 4.3.1 No room to buffer");
}

#[test]
fn a_client_that_leaves_before_its_reply_gives_everything_back() {
    let (site, server) = with_limits("max_memory = 0\nmax_spool = '200KB'\nmax_connections = 1");
    for round in 1..=3 {
        let mut client = None;
        wait_until(|| client.insert(Conversation::connect(server.address("smtp"))).reply().starts_with("220"));
        let message = bounce_of_size(&format!("{round}@example.net"), 300_000);
        client.unwrap().says("HELO client.example", "250").starts_data().sends(message + ".\r\n");
        wait_until(|| site.suppressed().len() == round);
    }
}

#[test]
fn a_limit_that_cannot_work_is_refused() {
    for setting in ["max_size = 0", "max_line_length = 80", "idle_timeout = '0s'", "max_connections = 0", "key = 'k'"] {
        let error = Site::with_config(&format!("[smtp]\n{setting}")).error("serve --smtp 127.0.0.1:0");
        assert!(error.contains(setting.split(' ').next().unwrap()), "{error}");
    }
}

#[test]
#[ignore = "needs Linux and 6 GB of disk, and keeps two cores busy"]
fn a_crowd_fits_in_512_mb_and_a_normal_client_is_still_served() {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let raised = rustix::process::Rlimit { current: limit.maximum, ..limit };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, raised).unwrap();
    let (site, server) = with_limits("");
    let (smtp, certificate) = (server.address("smtp"), site.path("data/smtp-tls.pem"));
    let unfinished = bounce_of_size("slow@example.net", 200_000);
    let (mut plain, mut encrypted) = (Vec::new(), Vec::new());
    for _ in 0..500 {
        let [idle, mut in_command, mut in_data, mut in_tls] = [(); 4].map(|()| Conversation::greeted(smtp));
        in_command.sends("MAIL FR");
        in_data.starts_data().sends(&unfinished);
        plain.extend([idle, in_command, in_data]);
        in_tls.says("STARTTLS", "220");
        let mut in_tls = in_tls.encrypt("localhost", &certificate);
        in_tls.says("EHLO client.example", "250").starts_data().sends(&unfinished);
        encrypted.push(in_tls);
    }

    let largest = bounce_of_size("large-00@example.net", 50 * MIB);
    let (head, tail) = largest.split_at(1000);
    let mut waits = Vec::new();
    thread::scope(|scope| {
        let send_largest = |n: usize| {
            let mut client = Conversation::greeted(smtp);
            client.stream().set_read_timeout(Some(PATIENCE * 10)).unwrap();
            client.starts_data().sends(head.replace("large-00", &format!("large-{n:02}"))).sends(tail).says(".", "250");
        };
        let senders: Vec<_> = (0..50).map(|n| scope.spawn(move || send_largest(n))).collect();
        while !senders.iter().all(|sender| sender.is_finished()) {
            let start = Instant::now();
            Conversation::greeted(smtp).delivers(&bounce(&format!("normal-{}@example.net", waits.len())), "250");
            waits.push(start.elapsed());
        }
    });
    plain.iter_mut().step_by(3).for_each(|idle| _ = idle.says("NOOP", "250"));
    encrypted.iter_mut().for_each(|slow| _ = slow.says(".", "250"));
    assert_eq!(site.suppressed().len(), 50 + waits.len() + 1);

    let status = fs::read_to_string(format!("/proc/{}/status", server.pid().as_raw_nonzero())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
    let peak_mb = peak.trim().parse::<u64>().unwrap() * 1024 / 1_000_000;
    waits.sort();
    let (count, median, longest) = (waits.len(), waits[waits.len() / 2], waits[waits.len() - 1]);
    println!("peak memory {peak_mb} MB; {count} normal messages, median {median:.1?}, longest {longest:.1?}");
    assert!(peak_mb < 512);
}
