//! Running operations from async code, without keeping its threads from other connections.

use std::sync::Arc;

use super::{CheckInScope, Operation, Result, Standing};
use crate::app::App;
use crate::model::{Address, Scope};
use crate::store;

/// On a thread that may wait for the disk, the network or the writer's turn.
pub async fn run<O: Operation>(app: &Arc<App>, operation: O) -> Result<O::Output> {
    let app = app.clone();
    let ran = tokio::task::spawn_blocking(move || operation.run(&app)).await;
    ran.map_err(|error| store::Error::Failed(error.to_string()))?
}

/// One read of a local store costs less than the hand-over to another thread, so it is done in place.
pub async fn look_up(app: &Arc<App>, address: Address, scope: Option<Scope>) -> Result<Standing> {
    let check = CheckInScope { addresses: vec![address], scope };
    let mut standings = if app.store.engine().is_remote() { run(app, check).await } else { check.run(app) }?;
    Ok(standings.pop().ok_or_else(|| store::Error::Failed("a lookup had no answer".into()))?)
}
