//! The operations that can cross the control socket, and their names there.
//!
//! After an upgrade, new commands meet the old `serve` until it is restarted. So a name stays when its type is renamed,
//! and gets a new number when the operation's fields or its answer change.

use std::io;
use std::os::unix::net::UnixStream;

use super::{receive, send};
use crate::admin::{self, Operation};
use crate::app::App;

pub trait Named: Operation {
    const NAME: &str;
}

macro_rules! names {
    ($($operation:ty = $name:literal,)*) => {
        $(impl Named for $operation {
            const NAME: &str = concat!("bouncebox::admin::", $name);
        })*

        pub fn answer_named(name: &str, app: &App, stream: &mut UnixStream) -> io::Result<()> {
            match name {
                $(<$operation>::NAME => answer::<$operation>(app, stream),)*
                _ => refuse(stream),
            }
        }
    };
}

names! {
    admin::Check = "addresses::Check",
    admin::CheckInScope = "addresses::CheckInScope",
    admin::Release = "addresses::Release/2",
    admin::Suppress = "addresses::Suppress/2",
    admin::Events = "events::Events",
    admin::Overview = "events::Overview",
    admin::Forget = "forget::Forget",
    admin::Approve = "held::Approve",
    admin::RawMessage = "history::RawMessage/2",
    admin::Show = "history::Show/2",
    admin::Import = "import::Import/2",
    admin::IncidentAddresses = "incidents::IncidentAddresses",
    admin::Incidents = "incidents::Incidents",
    admin::SuppressIncident = "incidents::SuppressIncident",
    admin::Reclassify = "reclassify::Reclassify/2",
    admin::Replay = "replay::Replay/2",
    admin::Intervene = "retries::Intervene",
    admin::Retries = "retries::Retries/2",
    admin::Revive = "retries::Revive",
    admin::ReviveMatching = "retries::ReviveMatching",
    admin::AreSuppressed = "scrub::AreSuppressed/2",
    admin::Keys = "signing::Keys",
    admin::Rotate = "signing::Rotate",
    admin::Sign = "signing::Sign",
    admin::Stats = "stats::Stats/2",
    admin::StatsBy = "stats::StatsBy",
    admin::List = "suppressions::List/2",
    admin::ReleaseMatching = "suppressions::ReleaseMatching/2",
}

/// Reads the request first, or the command would fail in writing it and never see why.
fn refuse(stream: &mut UnixStream) -> io::Result<()> {
    receive::<serde::de::IgnoredAny>(stream)?;
    send(stream, &Err::<(), _>("the running service is another version of bouncebox: restart it"))
}

fn answer<O: Operation>(app: &App, stream: &mut UnixStream) -> io::Result<()> {
    let output = receive::<O>(stream)?.run(app);
    send(stream, &output.map_err(|error| error.to_string()))
}
