//! Background work that one node does at a time, and that another takes over when that one stops.
//!
//! Its progress is saved once a second and on a clean stop, so a crash repeats about a second of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::background::Tasks;
use crate::service::Service;
use crate::store::Result;
use crate::store::engine::Claim;

/// How often the claim is sought or checked, and progress saved. A round should take no longer.
pub const SPELL: Duration = Duration::from_secs(1);

#[derive(PartialEq, Eq)]
pub enum Round {
    Done,
    /// The next round follows without a pause.
    More,
}

pub trait Duty: Send + 'static {
    fn round(&mut self, service: &Service) -> Result<Round>;

    /// Writes nothing if nothing has changed.
    fn save(&mut self, service: &Service) -> Result<()>;
}

/// `load` reads the saved progress, each time that the duty comes to this node.
pub fn start<D: Duty>(
    tasks: &Tasks,
    name: &str,
    pause: Duration,
    load: impl Fn(&Service) -> Result<D> + Send + 'static,
) {
    let mut post = Post { name: name.to_owned(), service: tasks.service.clone(), held: None, checked_at: None };
    let (stop, mut saved) = (tasks.stop.clone(), Ok(()));
    tasks.repeat(name, pause, move |service| {
        while !stop.is_cancelled() {
            if post.checked_at.is_none_or(|at| at.elapsed() >= SPELL) {
                saved = post.renew(&load).map_err(|error| error.to_string());
            }
            // A full disk fails the saving, and must not stop the work that tells of it.
            let Some((claim, mut duty)) = post.held.take() else { break };
            // After a panic neither comes back, so the next round starts from the saved progress.
            let checked_at = post.checked_at.take();
            let round = duty.round(service);
            (post.held, post.checked_at) = (Some((claim, duty)), checked_at);
            if round? == Round::Done {
                break;
            }
        }
        saved.clone().map_err(anyhow::Error::msg)
    });
}

struct Post<D: Duty> {
    name: String,
    service: Arc<Service>,
    held: Option<(Box<dyn Claim>, D)>,
    checked_at: Option<Instant>,
}

impl<D: Duty> Post<D> {
    fn renew(&mut self, load: impl Fn(&Service) -> Result<D>) -> Result<()> {
        self.checked_at = Some(Instant::now());
        self.save()?;
        if self.held.is_none()
            && let Some(claim) = self.service.store.engine().claim(&self.name)?
        {
            self.held = Some((claim, load(&self.service)?));
        }
        Ok(())
    }

    /// Progress is dropped with a lost claim, since another node may be further by now.
    fn save(&mut self) -> Result<()> {
        self.held.take_if(|(claim, _)| !claim.still_holds());
        self.held.as_mut().map_or(Ok(()), |(_, duty)| duty.save(&self.service))
    }
}

impl<D: Duty> Drop for Post<D> {
    fn drop(&mut self) {
        if let Err(error) = self.save() {
            tracing::warn!(task = %self.name, %error, "progress was not saved, so some work will be repeated");
        }
    }
}
