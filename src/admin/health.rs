//! Whether mail could be committed now.

use serde::{Deserialize, Serialize};

use super::{Operation, Result};
use crate::ingest;
use crate::service::Service;
use crate::store::tables::LAST_PROBE;

/// Fails unless there is room, and the writer's turn can be had.
#[derive(Debug, Serialize, Deserialize)]
pub struct Probe {
    /// Only a real commit finds a disk or a database that has become read-only.
    pub commit: bool,
}

impl Operation for Probe {
    type Output = ();

    fn run(self, service: &Service) -> Result<()> {
        ingest::check_room(service, 0)?;
        let store = &service.store;
        Ok(store
            .write(|transaction| if self.commit { transaction.put(LAST_PROBE, &(), &service.now()) } else { Ok(()) })?)
    }
}
