//! Running operations from async code, without keeping its threads from other connections.

use std::sync::Arc;

use super::addresses::{Check, Standing};
use super::{Operation, Result};
use crate::address::Address;
use crate::service::Service;
use crate::store;

/// On a thread that may wait for the disk, the network or the writer's turn.
pub async fn run<O: Operation>(service: &Arc<Service>, operation: O) -> Result<O::Output> {
    let service = service.clone();
    let ran = tokio::task::spawn_blocking(move || operation.run(&service)).await;
    ran.map_err(|error| store::Error::Failed(error.to_string()))?
}

/// One read of a local store costs less than the hand-over to another thread, so it is done in place.
pub async fn look_up(service: &Arc<Service>, address: Address) -> Result<Standing> {
    let check = Check(vec![address]);
    let mut standings =
        if service.store.engine().is_remote() { run(service, check).await } else { check.run(service) }?;
    Ok(standings.pop().ok_or_else(|| store::Error::Failed("a lookup had no answer".into()))?)
}
