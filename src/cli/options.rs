//! Options that several commands share.

use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;

use crate::admin::Filter;
use crate::model::{Domain, Operator, Scope, Source, Time};

#[derive(clap::Args)]
pub struct OperatorArgs {
    /// A note to keep with the event
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,

    /// Who makes the change [default: your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl From<OperatorArgs> for Operator {
    fn from(OperatorArgs { note, by }: OperatorArgs) -> Self {
        let user = || ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        let by = by.or_else(user).unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
        Self { by, note }
    }
}

#[derive(clap::Args)]
#[group(id = "filter")]
pub struct FilterArgs {
    /// Only addresses of this domain
    #[arg(long, value_name = "NAME")]
    domain: Option<Domain>,

    /// Only those that this server refused, or any server under this domain
    #[arg(long, value_name = "NAME")]
    remote_server: Option<Domain>,

    /// Only this reason, such as no-such-user
    #[arg(long)]
    reason: Option<String>,

    /// Only those that this rule decided
    #[arg(long, value_name = "ID")]
    rule: Option<String>,

    /// Only those from these sources
    #[arg(long, value_delimiter = ',', value_parser = one_of::<Source>())]
    source: Vec<Source>,

    /// Only those from this time on, or from this long ago, as in 2h
    #[arg(long, value_name = "TIME")]
    since: Option<When>,

    /// Only those from before this time
    #[arg(long, value_name = "TIME")]
    until: Option<When>,

    /// Only those of this incident
    #[arg(long, value_name = "ID")]
    incident: Option<u64>,
}

#[derive(clap::Args)]
pub struct ScopeArg {
    /// For the mail of this [[scope]] only
    #[arg(long, value_name = "NAME")]
    pub scope: Option<Scope>,
}

impl FilterArgs {
    pub fn at(self, now: Time, ScopeArg { scope }: ScopeArg) -> Filter {
        let Self { domain, remote_server, reason, rule, source: sources, since, until, incident } = self;
        let [since, until] = [since, until].map(|when| when.map(|when| when.at(now)));
        Filter { domain, remote_server, reason, rule, sources, since, until, incident, scope }
    }
}

/// A time, or how long ago.
#[derive(Clone, Copy)]
pub enum When {
    At(Time),
    Ago(Duration),
}

impl When {
    pub fn at(self, now: Time) -> Time {
        match self {
            Self::At(time) => time,
            Self::Ago(span) => now - span,
        }
    }
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let at = || text.parse().map(Self::At).map_err(|error| format!("{error}, or 2h for two hours ago"));
        humantime::parse_duration(text).map(Self::Ago).or_else(|_| at())
    }
}

/// Parses an enum, and lists its names in help and completions.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}
