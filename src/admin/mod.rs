//! Every operation that an operator or an application can ask for, written once.
//!
//! An operation is a request that can cross the control socket, and its answer is bounded: long ones come in pages.
//! The CLI and the HTTP API only translate to and from these.

mod addresses;
mod events;
mod filter;
mod forget;
pub mod from_async;
mod full_page;
mod held;
mod history;
mod import;
mod incidents;
mod rates;
mod reclassify;
mod release;
mod replay;
mod retries;
mod signing;
mod stats;
mod suppressions;
mod webhooks;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::addresses::*;
pub use self::events::*;
pub use self::filter::*;
pub use self::forget::*;
pub use self::full_page::*;
pub use self::held::*;
pub use self::history::*;
pub use self::import::*;
pub use self::incidents::*;
pub use self::rates::*;
pub use self::reclassify::*;
pub use self::release::*;
pub use self::replay::*;
pub use self::retries::*;
pub use self::signing::*;
pub use self::stats::*;
pub use self::suppressions::*;
pub use self::webhooks::*;
use crate::app::App;
use crate::model::{Entry, Event, Incident, Operator, Scope};
use crate::store::{self, Cursor};

/// The most records that one page reads, and so the longest that it keeps a writer waiting.
pub const PAGE: usize = 1000;
/// Keeps stored values small, as sled needs.
const LONGEST_REMARK: usize = 1000;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request cannot be met as it stands.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// To be reachable while `serve` runs, an operation is also listed in `server::control::operations`.
pub trait Operation: Serialize + DeserializeOwned + Send + 'static {
    type Output: Serialize + DeserializeOwned + Send + 'static;

    fn run(self, app: &App) -> Result<Self::Output>;
}

/// An operation whose answer can go on in further pages.
pub trait Paged: Operation<Output = Page<Self::Item>> + Clone {
    type Item: Serialize + DeserializeOwned + Send;

    fn paging(&mut self) -> &mut Paging;
}

macro_rules! paged {
    ($($operation:ty => $item:ty),*) => {$(
        impl Paged for $operation {
            type Item = $item;

            fn paging(&mut self) -> &mut Paging {
                &mut self.paging
            }
        }
    )*};
}

paged!(List => Standing, ReleaseMatching => Changed, Retries => Retry, ReviveMatching => Event, Reclassify => Reread);
paged!(Incidents => Incident, IncidentAddresses => Standing, SuppressIncident => Changed);

/// Which page is wanted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Paging {
    pub after: Option<Cursor>,
    pub limit: Option<usize>,
}

impl Paging {
    fn limit(&self) -> usize {
        self.limit.unwrap_or(PAGE).clamp(1, PAGE)
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// Can be empty although there is more, if a filter matched nothing here.
    pub items: Vec<T>,
    pub next: Option<Cursor>,
}

impl<T> Page<T> {
    /// The page of a scan for `limit` records, with the items that `items` makes of them.
    fn of<V>(
        records: Vec<(Cursor, V)>,
        limit: usize,
        items: impl FnOnce(Vec<(Cursor, V)>) -> Result<Vec<T>>,
    ) -> Result<Self> {
        let next = records.last().filter(|_| records.len() >= limit).map(|(cursor, _)| cursor.clone());
        Ok(Self { items: items(records)?, next })
    }

    fn filter_map<U>(self, change: impl FnMut(T) -> Option<U>) -> Page<U> {
        Page { items: self.items.into_iter().filter_map(change).collect(), next: self.next }
    }
}

/// The start of the log entry for a change by hand.
fn entry_by(operator: &Operator, app: &App) -> Result<Entry> {
    check_remark("name", &operator.by)?;
    check_remark("note", operator.note.as_deref().unwrap_or_default())?;
    Ok(Entry { operator: Some(operator.clone()), ..Entry::new(app.now()) })
}

fn known_scope<'a>(app: &App, scope: &'a Option<Scope>) -> Result<Option<&'a Scope>> {
    app.config.scopes.check(scope.as_ref()).map(|()| scope.as_ref()).map_err(Error::Invalid)
}

fn check_remark(what: &str, text: &str) -> Result<()> {
    if text.len() > LONGEST_REMARK {
        return Err(Error::Invalid(format!("the {what} is longer than {LONGEST_REMARK} bytes")));
    }
    Ok(())
}
