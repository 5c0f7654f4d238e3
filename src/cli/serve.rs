//! `serve`: its options.

use tracing_subscriber::filter::LevelFilter;

use super::{Context, log};
use crate::model::Domain;
use crate::server::{self, Endpoints};

/// Run the service: receive reports, fire retries, and log to standard error
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox serve
  bouncebox serve --smtp 0.0.0.0:25 --domain bounces.example.com
  bouncebox serve --check --smtp '[::]:25'

SIGHUP reloads the rules and the certificate. SIGTERM finishes what has begun and stops.")]
pub struct Args {
    #[command(flatten)]
    endpoints: Endpoints,

    /// Accept mail for this domain too; one is required to listen beyond loopback
    #[arg(long = "domain", value_name = "NAME")]
    domains: Vec<Domain>,

    /// The least severe lines to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,

    /// Only check the configuration, rules, certificate and listeners; the store is not opened
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args, Context { settings, output }: &mut Context) -> anyhow::Result<()> {
    let Args { endpoints, domains, log_level, check } = args;
    settings.config.domains.extend(domains);
    if check {
        server::check(settings, &endpoints)?;
        let sentence = "The configuration, rules, certificate and listeners are in order.";
        return Ok(output.result(serde_json::json!({ "ok": true }), sentence.into())?);
    }
    log::start(log_level, output.is_json());
    server::run(settings, endpoints)
}
