//! The store, opened by a command because no `serve` is running.
//!
//! It lives on a thread of its own, which works as the folder's owner and closes the store when the command stalls.
//! So `list | xargs bouncebox release`, a pager or `events --follow` never keep others waiting.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;

use super::Access;
use crate::data_folder::Lock;
use crate::service::Service;
use crate::settings::Settings;

const IDLE: Duration = Duration::from_millis(700);

type Job = Box<dyn FnOnce(&Service) + Send>;

#[derive(PartialEq)]
enum State {
    Idle,
    Wanted,
    Closed,
}

pub struct Local {
    jobs: Option<mpsc::Sender<Job>>,
    state: Arc<Mutex<State>>,
    thread: Option<JoinHandle<()>>,
}

impl Local {
    /// Without `lock` the store is not in the folder, whose owner then does not matter.
    pub fn open(settings: Settings, access: Access, lock: Option<Lock>) -> anyhow::Result<Self> {
        let ((jobs, waiting), (report, opened)) = (mpsc::channel(), mpsc::channel());
        let state = Arc::new(Mutex::new(State::Wanted));
        let shared_state = state.clone();
        let thread = std::thread::spawn(move || {
            let (settings, report_open) = (&settings, report.clone());
            let open = move || {
                if access == Access::Create && settings.create_store()? {
                    eprintln!("bouncebox: created a new store in {}", settings.location());
                }
                let service = settings.open()?;
                let _ = report_open.send(Ok(()));
                work(&service, &waiting, &shared_state);
                Ok(())
            };
            let _ = report.send(if lock.is_some() { settings.folder.as_owner(open) } else { open() });
            drop(lock);
        });
        let local = Self { jobs: Some(jobs), state, thread: Some(thread) };
        opened.recv().context("the store could not be opened")?.map(|()| local)
    }

    /// Keeps the store open for one [`Local::run`]. False if it has been closed.
    pub fn keep_open(&self) -> bool {
        let mut state = self.state.lock();
        if *state == State::Idle {
            *state = State::Wanted;
        }
        *state == State::Wanted
    }

    pub fn run<T: Send + 'static>(&self, work: impl FnOnce(&Service) -> T + Send + 'static) -> anyhow::Result<T> {
        let (reply, answer) = mpsc::channel();
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(Box::new(move |service| drop(reply.send(work(service)))));
        }
        let answer = answer.recv().context("the store failed");
        *self.state.lock() = State::Idle;
        answer
    }
}

fn work(service: &Service, jobs: &mpsc::Receiver<Job>, state: &Mutex<State>) {
    loop {
        match jobs.recv_timeout(IDLE) {
            Ok(job) => job(service),
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
            Err(mpsc::RecvTimeoutError::Timeout) => {
                let mut state = state.lock();
                if *state == State::Idle {
                    *state = State::Closed;
                    return;
                }
            }
        }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.jobs = None;
        self.thread.take().map(JoinHandle::join);
    }
}
