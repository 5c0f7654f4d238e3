//! The store, opened by a command because no `serve` is running.
//!
//! It lives on a thread of its own, which works as the folder's owner and closes the store when the command stalls.
//! So `list | xargs bouncebox release`, a pager or `events --follow` never keep others waiting.

use std::sync::{Arc, Weak, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Context;

use crate::app::{App, Settings};
use crate::config::Lock;

const IDLE: Duration = Duration::from_millis(700);

type Job = Box<dyn FnOnce(&App) + Send>;

/// What to do where there is no store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Refuse: an empty answer from the wrong folder would call every address good.
    Existing,
    Create,
}

pub struct Local {
    jobs: Option<mpsc::Sender<Job>>,
    /// The thread holds this while the store is open, and closes the store only if nobody else holds it.
    open: Weak<()>,
    reserved: Option<Arc<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Local {
    /// Without `lock` the store is not in the folder, whose owner then does not matter.
    pub fn open(settings: Settings, access: Access, lock: Option<Lock>) -> anyhow::Result<Self> {
        let ((jobs, waiting), (report, opened)) = (mpsc::channel(), mpsc::channel());
        let token = Arc::new(());
        let (open, reserved) = (Arc::downgrade(&token), Some(token.clone()));
        let thread = std::thread::spawn(move || {
            let (settings, report_open) = (&settings, report.clone());
            let open = move || {
                if access == Access::Create && settings.create_store()? {
                    eprintln!("bouncebox: created a new store in {}", settings.location);
                }
                let app = settings.open()?;
                let _ = report_open.send(Ok(()));
                work(&app, &waiting, token);
                Ok(())
            };
            let _ = report.send(if lock.is_some() { settings.folder.as_owner(open) } else { open() });
            drop(lock);
        });
        let local = Self { jobs: Some(jobs), open, reserved, thread: Some(thread) };
        opened.recv().context("the store could not be opened")?.map(|()| local)
    }

    /// Keeps the store open for one [`Local::run`]. False if it has been closed.
    pub fn keep_open(&mut self) -> bool {
        self.reserved = self.open.upgrade();
        self.reserved.is_some()
    }

    pub fn run<T: Send + 'static>(&mut self, work: impl FnOnce(&App) -> T + Send + 'static) -> anyhow::Result<T> {
        let (reply, answer) = tokio::sync::oneshot::channel();
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(Box::new(move |app| drop(reply.send(work(app)))));
        }
        let answer = answer.blocking_recv().context("the store failed");
        self.reserved = None;
        answer
    }
}

fn work(app: &App, jobs: &mpsc::Receiver<Job>, mut token: Arc<()>) {
    loop {
        match jobs.recv_timeout(IDLE) {
            Ok(job) => job(app),
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
            Err(mpsc::RecvTimeoutError::Timeout) => match Arc::try_unwrap(token) {
                Ok(()) => return,
                Err(reserved) => token = reserved,
            },
        }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.jobs = None;
        self.thread.take().map(JoinHandle::join);
    }
}
