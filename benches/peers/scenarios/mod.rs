//! What can be measured. Each scenario sets up its own servers and files, and prints its own rows.

mod classify;
mod commands;
mod large_bounces;
mod lists;
mod lookups;
mod milter;
mod replay;
mod smtp;

use crate::Options;

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Scenario {
    /// `classify` of a folder, against Sisimai
    Classify,
    /// `classify` of one file and `check`, against Sisimai on one file
    StartUp,
    /// Durable SMTP with 100 sessions, against Postfix
    Smtp,
    /// The same with one session
    SmtpOneSession,
    /// The same with a new connection for each message
    SmtpReconnecting,
    /// 100 sessions with the store in PostgreSQL, against Postfix
    SmtpPostgres,
    /// 100 sessions on a large store, against our own rate on an empty one
    SmtpLargeStore,
    /// Postfix with the milter, against Postfix alone
    Milter,
    /// HTTP and Postfix policy, idle and during ingest, against Redis
    Lookups,
    /// `import` and `scrub`, against the sqlite3 shell
    Lists,
    /// `replay` of a large mbox, against our own SMTP rate
    Replay,
    /// Every other command: time, memory, and how long it stalls ingest
    Commands,
    /// Bounces of 2 and 20 MB
    LargeBounces,
}

impl Scenario {
    pub fn run(self, options: &Options) -> anyhow::Result<()> {
        match self {
            Self::Classify => classify::folder(options),
            Self::StartUp => classify::start_up(options),
            Self::Smtp => smtp::burst(options),
            Self::SmtpOneSession => smtp::one_session(options),
            Self::SmtpReconnecting => smtp::reconnecting(options),
            Self::SmtpPostgres => smtp::postgres(options),
            Self::SmtpLargeStore => smtp::large_store(options),
            Self::Milter => milter::run(options),
            Self::Lookups => lookups::run(options),
            Self::Lists => lists::run(options),
            Self::Replay => replay::run(options),
            Self::Commands => commands::run(options),
            Self::LargeBounces => large_bounces::run(options),
        }
    }
}
