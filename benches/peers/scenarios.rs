//! What can be measured. Each scenario sets up its own servers and files, and prints its own rows.

mod smtp;

use crate::Options;

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Scenario {
    /// Durable SMTP with 100 sessions, against Postfix
    Smtp,
    /// The same with one session
    SmtpOneSession,
    /// The same with a new connection for each message
    SmtpReconnecting,
}

impl Scenario {
    pub fn run(self, options: &Options) -> anyhow::Result<()> {
        match self {
            Self::Smtp => smtp::burst(options),
            Self::SmtpOneSession => smtp::one_session(options),
            Self::SmtpReconnecting => smtp::reconnecting(options),
        }
    }
}
