//! The service's log, on standard error: one JSON object a line, or plain `name=value` fields.
//!
//! A plain value that has a space or a quote in it is quoted, so that text from mail cannot pass for further fields.

use std::fmt;
use std::io::{self, IsTerminal};

use tracing::field::{Field, Visit};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

use crate::model::printable;

pub fn start(level: LevelFilter, json: bool) {
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let lines = if json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.with_ansi(io::stderr().is_terminal()).fmt_fields(PlainFields).boxed()
    };
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level)).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(error = %panic, "bouncebox has a bug")));
}

struct PlainFields;

impl FormatFields<'_> for PlainFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'_>, fields: R) -> fmt::Result {
        let mut line = LogLine(String::with_capacity(200));
        fields.record(&mut line);
        writer.write_str(line.0.trim_start())
    }
}

struct LogLine(String);

impl Visit for LogLine {
    fn record_str(&mut self, field: &Field, value: &str) {
        let needs_quotes = value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"');
        match field.name() {
            "message" => self.0.extend([" ", &printable(value)]),
            name if needs_quotes => self.0 += &format!(" {name}={:?}", printable(value)),
            name => self.0.extend([" ", name, "=", value]),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
