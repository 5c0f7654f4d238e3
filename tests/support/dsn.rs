//! Delivery reports (RFC 3464) for tests, with only what a test cares about spelled out.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

pub const HARD: &str = "550 5.1.1 user unknown";
pub const FULL: &str = "452 4.2.2 mailbox full";
pub const GREYLISTED: &str = "421 4.7.0 greylisted";
/// Our own server's words, so the report names no remote one.
pub const NOT_FOUND: &str =
    "X-Postfix 5.4.4 Host or domain name not found. Name service error for name=DOMAIN type=A: Host not found";
pub const TIMED_OUT: &str = "X-Postfix 4.4.1 connect to mx.DOMAIN[192.0.2.1]:25: Connection timed out";
pub const SPAM: &str = "554 5.7.1 message rejected as spam";

/// Each new one is a different report on a different message. A clone is the same report again.
#[derive(Clone)]
pub struct Dsn {
    serial: u64,
    recipients: Vec<(String, String)>,
    action: &'static str,
    remote_server: Option<String>,
    headers: String,
    message_id: String,
    subject: String,
    returned_headers: String,
}

impl Dsn {
    /// `reply` starts with its code and its enhanced code.
    pub fn new(address: &str, reply: &str) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let serial = SERIALS.fetch_add(1, Ordering::Relaxed);
        Self {
            serial,
            recipients: vec![(address.into(), reply.into())],
            action: "failed",
            remote_server: None,
            headers: String::new(),
            message_id: format!("{serial}@app.example.com"),
            subject: format!("Invoice {serial}"),
            returned_headers: String::new(),
        }
    }

    /// One report on all of them.
    pub fn on_all(addresses: impl IntoIterator<Item = String>, reply: &str) -> Self {
        Self { recipients: addresses.into_iter().map(|address| (address, reply.into())).collect(), ..Self::new("", "") }
    }

    /// On `count` addresses, numbered in place of the `#` in `pattern`.
    pub fn many(count: usize, pattern: &str, reply: &str) -> Self {
        Self::on_all((0..count).map(|n| pattern.replace('#', &n.to_string())), reply)
    }

    /// In place of `mx.` and the recipient's domain.
    pub fn remote_server(self, name: &str) -> Self {
        Self { remote_server: Some(name.into()), ..self }
    }

    pub fn and(mut self, address: &str, reply: &str) -> Self {
        self.recipients.push((address.into(), reply.into()));
        self
    }

    pub fn action(self, action: &'static str) -> Self {
        Self { action, ..self }
    }

    /// Of the returned message.
    pub fn message_id(self, id: &str) -> Self {
        Self { message_id: id.into(), ..self }
    }

    /// Of the returned message.
    pub fn subject(self, subject: &str) -> Self {
        Self { subject: subject.into(), ..self }
    }

    /// One more header of the report itself.
    pub fn header(self, line: &str) -> Self {
        Self { headers: format!("{line}\r\n{}", self.headers), ..self }
    }

    pub fn returned_header(self, line: &str) -> Self {
        Self { returned_headers: format!("{line}\r\n{}", self.returned_headers), ..self }
    }

    /// `time` is RFC 3339.
    pub fn dated(self, time: &str) -> Self {
        self.header(&format!("Date: {}", time.parse::<chrono::DateTime<chrono::Utc>>().unwrap().to_rfc2822()))
    }
}

impl fmt::Display for Dsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { serial, recipients, action, remote_server, headers, message_id, subject, returned_headers } = self;
        write!(
            f,
            "{headers}From: MAILER-DAEMON@out.example.com\r\nSubject: Delivery report\r\n\
             Message-ID: <report-{serial}@out.example.com>\r\n\
             Content-Type: multipart/report; report-type=delivery-status; boundary=part\r\n\r\n\
             --part\r\n\r\nThis is a report on your message.\r\n\
             --part\r\nContent-Type: message/delivery-status\r\n\r\nReporting-MTA: dns; out.example.com\r\n\r\n"
        )?;
        for (address, reply) in recipients {
            let (status, domain) = (reply.split(' ').nth(1).unwrap(), address.rsplit('@').next().unwrap());
            write!(f, "Final-Recipient: rfc822; {address}\r\nAction: {action}\r\nStatus: {status}\r\n")?;
            if let Some(words) = reply.strip_prefix(&format!("X-Postfix {status} ")) {
                write!(f, "Diagnostic-Code: X-Postfix; {}\r\n\r\n", words.replace("DOMAIN", domain))?;
            } else {
                let server = remote_server.clone().unwrap_or_else(|| format!("mx.{domain}"));
                write!(f, "Remote-MTA: dns; {server}\r\nDiagnostic-Code: smtp; {reply}\r\n\r\n")?;
            }
        }
        write!(
            f,
            "--part\r\nContent-Type: text/rfc822-headers\r\n\r\n\
             {returned_headers}From: app@example.com\r\nMessage-ID: <{message_id}>\r\nSubject: {subject}\r\n\r\n--part--\r\n"
        )
    }
}

pub fn mbox(reports: impl IntoIterator<Item = Dsn>) -> String {
    reports.into_iter().map(|report| format!("From MAILER-DAEMON Thu Jan  1 00:00:00 1970\n{report}\n")).collect()
}

/// A feedback-loop report (RFC 5965).
pub fn complaint(address: &str) -> String {
    complaint_about(address, "From: app@example.com")
}

/// `headers` are those of the message that was complained of.
pub fn complaint_about(address: &str, headers: &str) -> String {
    format!(
        "From: feedback@example.net\r\nSubject: Abuse report\r\n\
         Content-Type: multipart/report; report-type=feedback-report; boundary=part\r\n\r\n\
         --part\r\n\r\nA user reported this message.\r\n\
         --part\r\nContent-Type: message/feedback-report\r\n\r\n\
         Feedback-Type: abuse\r\nVersion: 1\r\nOriginal-Rcpt-To: <{address}>\r\n\r\n\
         --part\r\nContent-Type: text/rfc822-headers\r\n\r\n{headers}\r\nTo: {address}\r\n\r\n--part--\r\n"
    )
}
