//! Asking after many addresses at once, for nothing but a yes or a no.

use serde::{Deserialize, Serialize};

use super::{Operation, Result};
use crate::address::Address;
use crate::history::History;
use crate::service::Service;
use crate::store::Read;
use crate::store::tables::HISTORIES;

#[derive(Debug, Serialize, Deserialize)]
pub struct AreSuppressed(pub Vec<Address>);

impl Operation for AreSuppressed {
    type Output = Vec<bool>;

    fn run(self, service: &Service) -> Result<Vec<bool>> {
        let now = service.now();
        let is_suppressed =
            |history: &Option<History>| history.as_ref().and_then(|it| it.suppression_at(now)).is_some();
        Ok(service.store.get_many(HISTORIES, &self.0)?.iter().map(is_suppressed).collect())
    }
}
