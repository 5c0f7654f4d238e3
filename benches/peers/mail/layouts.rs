//! The shapes of a report: delivery status notifications (RFC 3464), plain notices, and complaints (RFC 5965).

use fastrand::Rng;

use super::replies::{self, Reply};
use super::words::token;
use super::{Class, Facts, RETURN_PATH};

pub fn write(rng: &mut Rng, facts: &Facts, class: Class, original: &str) -> String {
    let Facts { queue_id, date, .. } = facts;
    let (reply, boundary) = (replies::choose(rng, facts, class), token(rng, 28));
    let (parts, host) = (Parts { facts, reply, boundary, original }, rng.u8(1..9));
    let rest = match (class, rng.u8(..10)) {
        (Class::Complaint, _) => parts.complaint(),
        (Class::Delayed, _) => parts.warning(),
        (_, ..5) => parts.notification(),
        (_, 5..7) => parts.notification_with_html(),
        (_, 7..9) => parts.indented_notice(),
        (_, 9..) => parts.terse_notice(),
    };
    format!(
        "\
Received: from out{host}.example.com (localhost [127.0.0.1])
\tby relay.example.com with ESMTP id R{queue_id}
\tfor <{RETURN_PATH}>; {date}
Received: by out{host}.example.com id B{queue_id}; {date}
Date: {date}
From: Mail Delivery System <MAILER-DAEMON@out{host}.example.com>
To: {RETURN_PATH}
Message-ID: <{}.{queue_id}@out{host}.example.com>
{rest}",
        token(rng, 14)
    )
}

/// Each layout goes from the `Subject` header to the end.
struct Parts<'a> {
    facts: &'a Facts,
    reply: Reply,
    boundary: String,
    original: &'a str,
}

impl Parts<'_> {
    fn notification(&self) -> String {
        let Facts { address, remote_host, remote_ip, .. } = self.facts;
        let notice = format!(
            "\
Content-Description: Notification
Content-Type: text/plain; charset=us-ascii

This is the mail system at host out.example.com.

Your message could not be delivered to one or more recipients. It is
attached below. For further assistance, write to the postmaster, and
include this problem report.

<{address}>: host {remote_host}[{remote_ip}] said:
    {}
",
            self.reply.text
        );
        self.delivery_report("Undelivered Mail Returned to Sender", &notice, "failed")
    }

    fn notification_with_html(&self) -> String {
        let (Self { boundary, reply: Reply { text, .. }, .. }, address) = (self, &self.facts.address);
        let notice = format!(
            "\
Content-Type: multipart/alternative; boundary=\"alt{boundary}\"

--alt{boundary}
Content-Type: text/plain; charset=utf-8

Your message wasn't delivered to {address}.

The response from the remote server was:
{text}

--alt{boundary}
Content-Type: text/html; charset=utf-8
Content-Transfer-Encoding: quoted-printable

<html><body style=3D\"font-family:sans-serif\"><h2>Message not delivered</h2>=
<p>Your message wasn't delivered to <b>{address}</b>.</p></body></html>
--alt{boundary}--
"
        );
        self.delivery_report("Delivery Status Notification (Failure)", &notice, "failed")
    }

    fn warning(&self) -> String {
        let notice = format!(
            "\
Content-Type: text/plain; charset=us-ascii

This is a warning only. You do not need to resend your message.

It could not be delivered for more than 4 hours, and will be retried
until it is 5 days old.

<{}>: {}
",
            self.facts.address, self.reply.text
        );
        self.delivery_report("Delayed Mail (still being retried)", &notice, "delayed")
    }

    fn complaint(&self) -> String {
        let Facts { address, date, .. } = self.facts;
        let notice = "Content-Type: text/plain\n\nThis is an abuse report for a message from your network.\n";
        let fields = format!(
            "Feedback-Type: abuse\nUser-Agent: Feedback/1.0\nVersion: 1\nOriginal-Mail-From: <{RETURN_PATH}>\n\
             Original-Rcpt-To: <{address}>\nArrival-Date: {date}\nReported-Domain: example.com\n"
        );
        self.report("Abuse report", notice, "feedback-report", &fields)
    }

    fn delivery_report(&self, subject: &str, notice: &str, action: &str) -> String {
        let (Facts { address, remote_host, date, .. }, Reply { status, text }) = (self.facts, &self.reply);
        let fields = format!(
            "\
Reporting-MTA: dns; out.example.com
Arrival-Date: {date}

Original-Recipient: rfc822;{address}
Final-Recipient: rfc822; {address}
Action: {action}
Status: {status}
Remote-MTA: dns; {remote_host}
Diagnostic-Code: smtp; {text}
Last-Attempt-Date: {date}
"
        );
        self.report(subject, notice, "delivery-status", &fields)
    }

    fn report(&self, subject: &str, notice: &str, report_type: &str, fields: &str) -> String {
        let Self { boundary, original, .. } = self;
        format!(
            "\
Subject: {subject}
Auto-Submitted: auto-replied
MIME-Version: 1.0
Content-Type: multipart/report; report-type={report_type};
\tboundary=\"{boundary}\"

This is a MIME-encapsulated message.

--{boundary}
{notice}
--{boundary}
Content-Type: message/{report_type}

{fields}
--{boundary}
Content-Type: message/rfc822

{original}
--{boundary}--
"
        )
    }

    /// As Exim writes it.
    fn indented_notice(&self) -> String {
        let Facts { address, remote_host, remote_ip, .. } = self.facts;
        format!(
            "\
Subject: Mail delivery failed: returning message to sender
X-Failed-Recipients: {address}
Auto-Submitted: auto-replied

This message was created automatically by mail delivery software.

A message that you sent could not be delivered to one or more of its
recipients. This is a permanent error. The following address(es) failed:

  {address}
    host {remote_host} [{remote_ip}]
    SMTP error from remote mail server after RCPT TO:<{address}>:
    {}

------ This is a copy of the message, including all the headers. ------

{}",
            self.reply.text, self.original
        )
    }

    /// As qmail writes it.
    fn terse_notice(&self) -> String {
        let Facts { address, remote_ip, .. } = self.facts;
        format!(
            "\
Subject: failure notice

Hi. This is the qmail-send program at out.example.com.
I'm afraid I wasn't able to deliver your message to the following addresses.
This is a permanent error; I've given up. Sorry it didn't work out.

<{address}>:
{remote_ip} failed after I sent the message.
Remote host said: {}

--- Below this line is a copy of the message.

{}",
            self.reply.text, self.original
        )
    }
}
