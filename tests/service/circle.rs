//! The whole circle: an application, the Postfix that it sends through, the recipients' server, and bouncebox.

use crate::support::conversation::Conversation;
use crate::support::postfix::Postfix;
use crate::support::receiver::{Receiver, status};
use crate::support::site::{Site, fields_of, wait_until};

const CONFIG: &str = "domains = ['bounces.example.com']\nretry.mailbox-full.base = '100ms'\nalerts.interval = '1s'\n";
const SECRET: &str = "whsec_Y2lyY2xlIHRlc3Qga2V5LCBub3QgYSBzZWNyZXQh";
const REMOTE: &str = "myhostname = mx.remote.example
smtpd_recipient_restrictions = check_recipient_access inline:{
    { full@remote.example = 452 4.2.2 Mailbox full }, { gone@remote.example = 550 5.1.1 User unknown } }";

/// A session in which Postfix has given `expected` as its reply to the recipient.
#[track_caller]
fn address_to(postfix: std::net::SocketAddr, recipient: &str, expected: &str) -> Conversation {
    let mut session = Conversation::greeted(postfix);
    session.says("MAIL FROM:<bounces@bounces.example.com>", "250").says(&format!("RCPT TO:<{recipient}>"), expected);
    session
}

fn send(postfix: std::net::SocketAddr, recipient: &str, message_id: &str) {
    let headers = format!("From: app@example.com\r\nTo: {recipient}\r\nMessage-ID: <{message_id}>\r\nSubject: Invoice");
    address_to(postfix, recipient, "250")
        .says("DATA", "354")
        .says(&format!("{headers}\r\n\r\nPlease pay.\r\n."), "250");
}

#[test]
#[ignore = "needs root and Postfix"]
fn a_soft_bounce_is_resent_until_it_is_a_dead_letter_and_a_hard_one_stops_the_next_mail() {
    let (app, slack, remote) = (Receiver::new(), Receiver::new(), Postfix::start(REMOTE));
    let webhooks =
        app.table(&format!("secret = '{SECRET}'\nevents = ['retry.due']")) + &slack.table("format = 'slack'");
    let site = Site::with_config(&format!("{CONFIG}{webhooks}"));
    let server = site.serve("--policy 127.0.0.1:0");
    let [bounces, remote_mx] =
        [server.address("smtp"), remote.address].map(|to| format!("smtp:[{}]:{}", to.ip(), to.port()));
    let policy = include_str!("../../deploy/postfix/policy.cf")
        .replace("127.0.0.1:10040", &server.address("policy").to_string());
    let postfix = Postfix::start(&format!(
        "transport_maps = inline:{{ bounces.example.com={bounces}, remote.example={remote_mx} }}\n\
         maximal_queue_lifetime = 0\n{policy}"
    ));
    let relay = postfix.address;
    app.answers(move |post| {
        standardwebhooks::Webhook::new(SECRET).unwrap().verify(post.text.as_bytes(), &post.headers).unwrap();
        send(relay, &fields_of(&post.body["data"], "address"), &fields_of(&post.body["data"], "message_id"));
        status(204)
    });

    send(relay, "full@remote.example", "1@app.example.com");
    let alert = fields_of(&slack.accepted(1)[0].body, "text");
    assert!(alert.contains("1 dead letter with retries given up") && alert.contains("full@remote.example"), "{alert}");
    assert_eq!(app.events(2, "attempt reason"), ["2 mailbox-full", "3 mailbox-full"]);
    assert_eq!(site.rows("retries --dead", "address message_id attempt"), ["full@remote.example 1@app.example.com 3"]);

    send(relay, "gone@remote.example", "2@app.example.com");
    wait_until(|| site.status("gone@remote.example") == "suppressed");
    address_to(relay, "gone@remote.example", "554 5.7.1 <gone@remote.example>: Recipient address rejected: Suppressed");
    address_to(relay, "full@remote.example", "250");
    assert_eq!(app.posts().len(), 2);
}
