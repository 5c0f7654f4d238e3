//! `reclassify`: a table of the reports that read differently today, and what follows for each address.

use super::Context;
use super::options::OperatorArgs;
use super::output::{Output, Tabular, cell, warn};
use crate::admin::{Change, Paging, Reclassify, Reread};
use crate::model::Verdict;
use crate::server::control::Access;

/// Run today's rules over the kept messages, and show or apply what changes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox reclassify
  bouncebox reclassify --apply --note 'example.org says \"user unknown\" when it is busy'")]
pub struct Args {
    /// Make the changes; without this they are only shown
    #[arg(long)]
    apply: bool,

    #[command(flatten)]
    operator: OperatorArgs,
}

pub fn run(Args { apply, operator }: Args, context: &mut Context) -> anyhow::Result<()> {
    let request = Reclassify { apply, operator: operator.into(), paging: Paging::default() };
    let mut client = context.client(Access::Existing);
    let output = &mut context.output;
    client.each_page(request, |page| {
        let mut changes = Vec::new();
        for reread in page {
            match reread {
                Reread::Changed(change) => changes.push(*change),
                Reread::Damaged(id) => warn(format_args!("the raw message of event {id} is damaged, and was skipped")),
            }
        }
        let printed = output.rows(&changes);
        if apply { Output::if_read(printed) } else { printed }?;
        Ok(true)
    })?;
    output.remark(match output.rows_printed() {
        0 => "No kept message reads differently. A running service takes up new rules on SIGHUP.".into(),
        count if apply => format!("Reports corrected: {count}."),
        count => format!("Reports that read differently: {count}. Nothing was changed: add --apply."),
    });
    Ok(())
}

impl Tabular for Change {
    const COLUMNS: &[&str] = &["ADDRESS", "WAS", "NOW", "OUTCOME", "RULE"];

    fn cells(&self) -> Vec<String> {
        let in_short = |verdict: &Option<Verdict>| {
            verdict.as_ref().map_or("no report".into(), |verdict| format!("{} {}", verdict.class, verdict.reason))
        };
        let rule = cell(self.now.as_ref().map(|verdict| &verdict.rule));
        vec![self.address.to_string(), in_short(&self.was), in_short(&self.now), self.outcome.to_string(), rule]
    }
}
