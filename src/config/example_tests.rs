//! The example file and the reference page name every key, and give the real defaults.

use strum::IntoEnumIterator;

use super::{Config, Retry};
use crate::model::Reason;

const EXAMPLE: &str = include_str!("../../deploy/bouncebox.toml");
const REFERENCE: &str = include_str!("../../docs/configuration.md");

fn uncommented(wanted: impl Fn(&str) -> bool) -> String {
    let setting = |line: &'static str| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ') && wanted(rest));
    EXAMPLE.lines().flat_map(|line| [setting(line).unwrap_or(line), "\n"]).collect()
}

/// With one webhook, since that has no default.
fn with_defaults_written_out() -> String {
    uncommented(|line| !line.ends_with("# example") || line.starts_with("url = \"https:"))
}

/// What is in force, whether it was written or left out.
fn in_force(text: &str) -> String {
    let mut config = Config::parse(text).unwrap();
    let retry = std::mem::take(&mut config.retry);
    let backoffs: Vec<_> = Reason::iter().map(|reason| retry.backoff(reason)).collect();
    let webhooks: Vec<_> = config.webhooks.iter().map(|hook| (hook.format, hook.timeout, hook.max_refusals)).collect();
    let Retry { max_age, stale_after, pace, .. } = retry;
    format!("{config:?} {backoffs:?} {max_age:?} {stale_after:?} {pace} {webhooks:?}")
}

/// The keys of a table, as the error on an unknown one lists them.
fn keys_of(table: &str) -> Vec<String> {
    let header = if ["webhook", "scope"].contains(&table) { format!("[[{table}]]") } else { format!("[{table}]") };
    let text = format!("{}\nunheard_of = 1", if table.is_empty() { "" } else { &header });
    let error = Config::parse(&text).unwrap_err().to_string();
    let listed = error.split_once("expected").unwrap().1.split(" in `").next().unwrap();
    listed.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

fn get<'a>(file: &'a toml::Table, table: &str, key: &str) -> Option<&'a toml::Value> {
    match file.get(table) {
        Some(toml::Value::Array(tables)) => tables[0].get(key),
        Some(table) => table.get(key),
        None => file.get(key),
    }
}

#[test]
fn the_example_shows_the_real_defaults() {
    assert_eq!(in_force(EXAMPLE), in_force(""));
    assert_eq!(
        in_force(&with_defaults_written_out()),
        in_force("[[webhook]]\nurl = 'https://app.example.com/hooks/bounces'")
    );
}

#[test]
fn every_key_is_in_the_example_and_the_reference() {
    let everything = uncommented(|_| true);
    Config::parse(&everything).unwrap();
    let [everything, defaults] = [everything, with_defaults_written_out()].map(|text| text.parse().unwrap());
    let is_table = |name: &String| EXAMPLE.contains(&format!("[{name}]"));
    let (tables, top_level): (Vec<_>, Vec<_>) = keys_of("").into_iter().partition(is_table);
    let in_tables = tables.iter().flat_map(|table| keys_of(table).into_iter().map(move |key| (table.as_str(), key)));
    let keys: Vec<_> = top_level.into_iter().map(|key| ("", key)).chain(in_tables).collect();
    assert!(keys.contains(&("smtp", "max_size".into())));

    for (table, key) in keys {
        let name = format!("{table}.{key}").trim_start_matches('.').to_owned();
        assert!(get(&everything, table, &key).is_some(), "{name} is not in deploy/bouncebox.toml");
        let default = get(&defaults, table, &key).filter(|_| name != "webhook.url");
        let row = format!("| `{name}` | {}", default.map_or(String::new(), |default| format!("`{default}` |")));
        assert!(REFERENCE.contains(&row), "docs/configuration.md has no row that starts with {row}");
    }
}
