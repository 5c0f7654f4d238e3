//! `stats`, laid out for 80 columns. Each class has its own sign, so the chart needs no colour.

use std::io;

use console::{Style, style, truncate_str};
use indicatif::HumanCount;

use super::Context;
use super::options::{ScopeArg, When, one_of};
use super::output::{Output, cell};
use crate::admin::{ByClass, Figures, Lag, Stats, StatsBy};
use crate::model::{Class, Grouping, printable};
use crate::server::control::Access;

const COLUMNS: usize = 80;
/// Leaves room for the date, the count, and a sign for each class that rounding would hide.
const LONGEST_BAR: u64 = 48;

/// Show a period's reports by day, reason and domain, who blocks us, and what is waiting
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox stats
  bouncebox stats --since 7d
  bouncebox stats --by provider
  bouncebox stats --since 2026-01-01 --until 2026-02-01 --json")]
pub struct Args {
    /// Start with the day (UTC) of this time, or of this long ago, as in 7d [default: 30 days before the end]
    #[arg(long, value_name = "TIME")]
    since: Option<When>,

    /// End before this date, or with the day of this time [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<When>,

    /// Show the mail sent and its rates for each of these
    #[arg(long, value_name = "GROUP", value_parser = one_of::<Grouping>())]
    by: Option<Grouping>,

    /// With --by: a row for each hour of the last two days
    #[arg(long, requires = "by")]
    hourly: bool,

    #[command(flatten)]
    scope: ScopeArg,
}

pub fn run(Args { since, until, by, hourly, scope }: Args, context: &mut Context) -> anyhow::Result<()> {
    let now = context.settings.clock.now();
    let [since, until] = [since, until].map(|when| when.map(|when| when.at(now)));
    let period = Stats { since, until, scope: scope.scope };
    if let Some(by) = by {
        return super::rates::run(StatsBy { by, period }, hourly, context);
    }
    let figures = context.client(Access::Existing).call(period)?;
    let output = &context.output;
    if output.is_json() {
        return Ok(output.objects(&[figures])?);
    }
    output.bytes(chart(&figures).as_bytes())?;
    print_rates(&figures, output)?;
    print_lists(&figures, output)?;
    print_webhooks(&figures.webhooks, output)?;
    Ok(print_standing(&figures, output)?)
}

fn signs(class: Class, count: u64) -> String {
    let (sign, style) = match class {
        Class::Hard => ("█", Style::new().red()),
        Class::Soft => ("░", Style::new().yellow()),
        Class::Block => ("x", Style::new().magenta()),
        Class::Unknown => ("?", Style::new()),
        Class::Delayed => (".", Style::new().cyan()),
        Class::Delivered => ("+", Style::new().green()),
        Class::Complaint => ("!", Style::new().blue()),
    };
    style.apply_to(sign.repeat(count as usize)).to_string()
}

fn sum(classes: &ByClass) -> u64 {
    classes.values().sum()
}

fn present(classes: &ByClass) -> impl Iterator<Item = (Class, u64)> {
    classes.iter().map(|(&class, &count)| (class, count)).filter(|&(_, count)| count > 0)
}

fn chart(Figures { days, classes, .. }: &Figures) -> String {
    let [first, last] = [days.first(), days.last()].map(|day| cell(day.map(|day| &day.date)));
    let title = format!("Reports from {first} to {last} (UTC): {}", HumanCount(sum(classes)));
    let mut lines = vec![style(title).bold().to_string()];
    let legend: Vec<String> =
        present(classes).map(|(class, count)| format!("{} {class} {}", signs(class, 1), HumanCount(count))).collect();
    lines.extend(legend.chunks(3).map(|keys| format!("  {}", keys.join("   "))));

    let busiest = days.iter().map(|day| sum(&day.classes)).max().unwrap_or(0);
    let width = HumanCount(busiest).to_string().len();
    let length = |count: u64| ((count * LONGEST_BAR + busiest / 2) / busiest).max(1);
    lines.extend((busiest > 0).then(String::new));
    for day in days.iter().skip_while(|day| sum(&day.classes) == 0) {
        let bar: String = present(&day.classes).map(|(class, count)| signs(class, length(count))).collect();
        let count = HumanCount(sum(&day.classes)).to_string();
        lines.push(format!("  {}  {count:>width$}  {bar}", day.date));
    }
    lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

fn print_rates(Figures { sent, rates, notes, .. }: &Figures, output: &Output) -> io::Result<()> {
    if *sent > 0 {
        let [bounced, hard, complained] = super::rates::percentages(rates);
        let rates = format!("{bounced} bounced, {hard} hard, {complained} complained");
        section("Sent", vec![(*sent, vec![rates])], output)?;
    }
    let sentences = notes.iter().flat_map(|note| note.split_inclusive(". ")).map(|sentence| vec![sentence.into()]);
    output.aligned(notes.first().map(|_| Vec::new()).into_iter().chain(sentences))
}

fn print_lists(Figures { reasons, domains, blockers, unrecognised, .. }: &Figures, output: &Output) -> io::Result<()> {
    let reasons = reasons.iter().map(|of| (of.count, vec![of.reason.to_string(), of.class.to_string()]));
    section("Top reasons", reasons.collect(), output)?;
    let domains = domains.iter().map(|of| (of.count, vec![fitted(&of.domain, 64)]));
    section("Top domains", domains.collect(), output)?;
    let blockers =
        blockers.iter().map(|of| (of.count, vec![fitted(&of.by, 34), of.reason.to_string(), cell(of.status.as_ref())]));
    section("Who is blocking us", blockers.collect(), output)?;
    let unrecognised =
        unrecognised.iter().map(|of| (of.count, vec![of.class.to_string(), fitted(&of.diagnostic, COLUMNS - 22)]));
    section("Wording that no rule knows", unrecognised.collect(), output)
}

fn print_webhooks(lags: &[Lag], output: &Output) -> io::Result<()> {
    let rows = lags.iter().map(|lag| {
        let skipped = cell((lag.skipped > 0).then(|| format!("{} skipped", HumanCount(lag.skipped))));
        (lag.behind, vec![fitted(&lag.name, 50), skipped])
    });
    section("Events that webhooks are behind", rows.collect(), output)?;
    let errors = lags.iter().filter_map(|lag| Some((&lag.name, lag.last_error.as_ref()?)));
    let lines =
        errors.flat_map(|(name, error)| [format!("  {} last failed with:", fitted(name, 60)), format!("    {error}")]);
    output.aligned(lines.map(|line| vec![fitted(&line, COLUMNS)]))
}

fn print_standing(figures: &Figures, output: &Output) -> io::Result<()> {
    let totals = [
        (figures.suppressed, "suppressed", "list"),
        (figures.pending_retries, "pending retries", "retries"),
        (figures.dead_letters, "dead letters", "retries --dead"),
        (figures.held, "held reports", "events --held"),
    ];
    let totals = totals.map(|(count, what, command)| (count, vec![what.into(), format!("bouncebox {command}")]));
    section("Now", totals.into(), output)?;
    let Some(advice) = &figures.to_verify else { return Ok(()) };
    heading("Held reports change nothing. To verify such reports,", output)?;
    output.aligned(advice.split_inclusive(", ").map(|way| vec![format!("  {way}")]))
}

fn fitted(text: &str, columns: usize) -> String {
    truncate_str(&printable(text), columns, "…").into_owned()
}

fn heading(title: &str, output: &Output) -> io::Result<()> {
    output.bytes(format!("\n{}\n", style(title).bold()).as_bytes())
}

/// Prints nothing without rows.
fn section(title: &str, rows: Vec<(u64, Vec<String>)>, output: &Output) -> io::Result<()> {
    let Some(width) = rows.iter().map(|(count, _)| HumanCount(*count).to_string().len()).max() else { return Ok(()) };
    heading(title, output)?;
    let counted = |count| format!("  {:>width$}", HumanCount(count).to_string());
    output.aligned(rows.into_iter().map(|(count, cells)| std::iter::once(counted(count)).chain(cells).collect()))
}
