//! The message that bounced: a signed newsletter in text and HTML, with tracking links.

use fastrand::Rng;

use super::words::{base64, phrase, token, word};
use super::{Facts, RETURN_PATH};

pub fn write(rng: &mut Rng, Facts { address, queue_id, date, .. }: &Facts, attachment: usize) -> String {
    let (boundary, subject, message_id) = (token(rng, 24), phrase(rng, 6), token(rng, 22));
    let (body_hash, signature) = (base64(rng, 44, ""), base64(rng, 344, "\n\t "));
    let (campaign, unsubscribe) = (rng.u16(1..40), token(rng, 48));
    let (mut plain, mut html) = (String::new(), String::new());
    for _ in 0..rng.u8(2..=5) {
        let prose = format!("{}\n{}\n{}.", phrase(rng, 10), phrase(rng, 10), phrase(rng, 6));
        let link = format!("https://links.example.com/c/{}", token(rng, 40));
        plain += &format!("{prose}\n{link}\n\n");
        html += &format!(
            "<tr><td style=\"padding:{}px;color:#{:06x}\">{prose}\n<a href=\"{link}\">{}</a></td></tr>\n",
            rng.u8(4..32),
            rng.u32(..1 << 24),
            word(rng)
        );
    }
    let (subtype, attachment) = match attachment {
        0 => ("alternative", String::new()),
        bytes => ("mixed", attached(&boundary, &base64(rng, bytes, "\n"))),
    };
    format!(
        "\
Return-Path: <{RETURN_PATH}>
Received: from app.example.com (localhost [127.0.0.1])
\tby out.example.com with ESMTP id {queue_id}
\tfor <{address}>; {date}
DKIM-Signature: v=1; a=rsa-sha256; c=relaxed/relaxed; d=example.com; s=mail;
\th=from:to:subject:date:message-id:list-unsubscribe;
\tbh={body_hash};
\tb={signature}
From: Example News <news@example.com>
To: {address}
Subject: {subject}
Date: {date}
Message-ID: <{message_id}.{queue_id}@app.example.com>
List-Unsubscribe: <https://links.example.com/u/{unsubscribe}>
List-Unsubscribe-Post: List-Unsubscribe=One-Click
X-Campaign: {campaign}
MIME-Version: 1.0
Content-Type: multipart/{subtype}; boundary=\"{boundary}\"

--{boundary}
Content-Type: text/plain; charset=utf-8

{plain}--{boundary}
Content-Type: text/html; charset=utf-8

<html><body><table width=\"600\" align=\"center\">
{html}</table></body></html>
{attachment}--{boundary}--
"
    )
}

fn attached(boundary: &str, base64: &str) -> String {
    format!(
        "--{boundary}\nContent-Type: application/pdf; name=\"catalogue.pdf\"\n\
         Content-Transfer-Encoding: base64\n\n{base64}\n"
    )
}
