//! Installations that keep their store in a real PostgreSQL server.

mod commands;
mod connecting;
mod nodes;
mod outages;
mod questions;

use crate::support::database::Database;
use crate::support::site::Site;

/// A host of its own, with nothing in common with the others but the database.
fn node(database: &Database) -> Site {
    node_at(&database.url(), "")
}

fn node_at(url: &str, more_config: &str) -> Site {
    Site::with_config(&format!("{more_config}\n[store]\nurl = \"{url}\"\n"))
}
