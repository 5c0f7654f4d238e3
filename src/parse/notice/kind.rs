//! Tells a mail system's notice from what people and their programs write, when no status part settles it.
//!
//! One sign is never enough: people forward bounces, ask about them, and sign as postmaster.

use crate::model::{Kind, is_one_of, lossy, refusal_codes};
use crate::parse::Message;
use crate::parse::cues::Cue;
use crate::parse::mail::addresses::mailboxes;

pub const APPLE_UNSUBSCRIBE: &str = "X-Apple-Unsubscribe";
const DAEMONS: &[&str] = &["mailer-daemon", "mailer_daemon", "mailerdaemon", "mail-daemon", "mdaemon"];
const AMAZON_SNS: &str = "no-reply@sns.";

impl Message<'_> {
    /// Whether the sender or the subject is a mail system's, and no person passed the message on.
    pub fn looks_like_notice(&self) -> bool {
        let subject = self.subject_cues;
        let is_titled_so = [Cue::Bounce, Cue::Delay, Cue::Success].into_iter().any(|cue| subject.has(cue));
        !subject.has(Cue::Forwarded) && ((is_titled_so && !subject.has(Cue::Reply)) || self.is_from_mail_system())
    }

    /// Whether the message has a mark that only a mail system gives it. The subject and the text are no such mark, since
    /// an automatic reply repeats them. Nor is `postmaster`, whose mail often goes to a ticket system.
    pub fn is_marked_as_report(&self) -> bool {
        let from = lossy(self.headers.raw("From").unwrap_or_default());
        let author = mailboxes(&from).pop().unwrap_or_default();
        self.parts.is_report
            || ["X-Failed-Recipients", APPLE_UNSUBSCRIBE].iter().any(|name| self.headers.has(name))
            || from.ends_with("<>")
            || is_one_of(author.split('@').next().unwrap_or_default(), DAEMONS)
            || author.starts_with(AMAZON_SNS)
    }

    pub fn is_text_bounce(&self) -> bool {
        let (subject, notice) = (self.subject_cues, self.notice_cues());
        if self.headers.has("X-Failed-Recipients") {
            return !subject.has(Cue::Forwarded);
        }
        // These repeat a bounce's subject and text, but return no message.
        let may_be_ticket_system =
            self.is_auto_submitted() && !self.returned.has("Received") && self.parts.returned.is_none();
        let is_auto_reply = subject.has(Cue::AutoReply)
            || (subject.has(Cue::Reply) && notice.has(Cue::AutoReply))
            || ((self.is_marked_as_reply() || may_be_ticket_system) && !self.is_from_mail_system());
        if is_auto_reply || self.is_challenge() || subject.has(Cue::Dmarc) {
            return false;
        }
        if !self.looks_like_notice() {
            // Whatever its name, only a mail system returns the message and says that it failed.
            let returns_message = self.parts.returned.is_some() && !subject.has(Cue::Forwarded);
            return returns_message && self.is_automatic() && notice.has(Cue::Failure) && !notice.has(Cue::Personal);
        }
        let tells_outcome =
            [Cue::Failure, Cue::Delay, Cue::OnlyAWarning, Cue::Success].into_iter().any(|cue| notice.has(cue));
        if self.is_from_mail_system() || self.is_automatic() {
            // In a language that the cues lack, a mail system's quoted reply still tells.
            let is_reply = |line: &str| refusal_codes(line.trim_start()).next().is_some_and(|(start, _)| start == 0);
            return tells_outcome
                || subject.has(Cue::Bounce)
                || subject.has(Cue::Delay)
                || (self.is_from_mail_system() && self.notice.lines().any(is_reply));
        }
        let is_written_by_hand =
            notice.has(Cue::Personal) || self.headers.has("List-Id") || self.headers.has("User-Agent");
        !is_written_by_hand && (tells_outcome || self.quotes_refusal())
    }

    /// Whether it asks the sender to prove being human. A real bounce can quote such a demand in a server's reply.
    pub fn is_challenge(&self) -> bool {
        self.subject_cues.has(Cue::Challenge) || (!self.quotes_refusal() && self.notice_cues().has(Cue::Challenge))
    }

    fn quotes_refusal(&self) -> bool {
        refusal_codes(&self.notice).next().is_some()
    }

    /// The kind of a message that reports on nobody.
    pub fn harmless_kind(&self) -> Kind {
        let has = |cue| self.subject_cues.has(cue) || self.notice_cues().has(cue);
        if self.subject_cues.has(Cue::Dmarc) {
            Kind::DmarcReport
        } else if has(Cue::Challenge) {
            Kind::Challenge
        } else if !self.parts.disposition.is_empty() || has(Cue::Receipt) {
            Kind::ReadReceipt
        } else if has(Cue::AutoReply) || self.is_marked_as_reply() {
            Kind::AutoReply
        } else {
            Kind::Other
        }
    }

    fn is_automatic(&self) -> bool {
        self.headers.raw("Return-Path").is_some_and(|path| path == b"<>") || self.is_auto_submitted()
    }

    fn is_auto_submitted(&self) -> bool {
        self.headers.raw("Auto-Submitted").is_some_and(|value| !value.eq_ignore_ascii_case(b"no"))
    }

    /// RFC 3834 §5, and the headers that came before it.
    fn is_marked_as_reply(&self) -> bool {
        let begins =
            |name, prefix: &str| self.headers.text(name).is_some_and(|value| value.to_lowercase().starts_with(prefix));
        begins("Auto-Submitted", "auto-replied")
            || begins("Precedence", "auto_reply")
            || ["X-Autoreply", "X-Autorespond", "X-Vacation"].into_iter().any(|name| self.headers.has(name))
    }
}
