//! `incidents`.

use super::Context;
use super::output::{Tabular, cell};
use crate::admin::{IncidentAddresses, Incidents, Paging};
use crate::model::Incident;

/// List the outages that were noticed, or the addresses that one touched
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox incidents
  bouncebox incidents 4711                       its addresses, as they stand now
  bouncebox release --incident 4711 --resend     they are good
  bouncebox suppress --incident 4711             they are dead")]
pub struct Args {
    /// List the addresses of this one
    id: Option<u64>,
}

pub fn run(Args { id }: Args, context: &mut Context) -> anyhow::Result<()> {
    if let Some(id) = id {
        return context.print_pages(IncidentAddresses { id, paging: Paging::default() });
    }
    context.print_pages(Incidents::default())?;
    context.output.remark(match context.output.rows_printed() {
        0 => "No incidents.",
        _ => "`bouncebox release --incident ID --resend` lifts one, and `bouncebox suppress --incident ID` makes it final.",
    });
    Ok(())
}

impl Tabular for Incident {
    const COLUMNS: &[&str] = &["ID", "KIND", "PROVIDER", "SINCE", "LAST", "COUNT", "STATE"];

    fn cells(&self) -> Vec<String> {
        let Self { id, kind, provider, since, last_at, count, ended, resolution, .. } = self;
        let stage = if *ended { "ended" } else { "open" };
        let state = resolution.map_or(stage.into(), |resolution| format!("{stage}, {resolution}"));
        let provider = cell(provider.as_ref());
        vec![
            id.to_string(),
            kind.to_string(),
            provider,
            since.to_string(),
            last_at.to_string(),
            count.to_string(),
            state,
        ]
    }
}
