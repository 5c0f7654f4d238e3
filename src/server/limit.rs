//! A limit on open connections that strangers and idle clients cannot use to lock others out.
//!
//! At the limit, SMTP refuses the newcomer, since an open session may be halfway through a message. HTTP and the policy
//! service close their oldest connection instead, since their clients connect again by themselves.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ipnet::IpNet;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::sync::CancellationToken;

pub struct ConnectionLimit {
    most: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    arrivals: u64,
    /// By whether the client has proved who it is, and then by arrival.
    in_closing_order: BTreeMap<(bool, u64), CancellationToken>,
    strangers: usize,
    by_stranger: HashMap<IpNet, usize>,
}

/// Counts as one open connection until it is dropped.
pub struct Admitted {
    limit: Arc<ConnectionLimit>,
    arrival: u64,
    stranger: Option<IpNet>,
    closed: CancellationToken,
}

/// Raises the limit on open files as far as it goes, and returns it.
pub fn most_open_files() -> usize {
    let limit = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    raised.map_or(limit.current, |()| limit.maximum).and_then(|files| files.try_into().ok()).unwrap_or(usize::MAX)
}

impl ConnectionLimit {
    pub fn new(most: usize) -> Arc<Self> {
        Arc::new(Self { most, open: Mutex::default() })
    }

    /// Fewer than `most` where those would take over a quarter of the files that the process may open.
    pub fn for_lookups(most: usize) -> Arc<Self> {
        Self::new(most.min(most_open_files() / 4))
    }

    pub fn admit_or_refuse(self: &Arc<Self>) -> Option<Admitted> {
        let mut open = self.open.lock();
        (open.in_closing_order.len() < self.most).then(|| self.add(&mut open))
    }

    pub fn admit_closing_oldest(self: &Arc<Self>) -> Admitted {
        let mut open = self.open.lock();
        if open.in_closing_order.len() >= self.most {
            open.in_closing_order.pop_first().inspect(|(_, oldest)| oldest.cancel());
        }
        self.add(&mut open)
    }

    fn add(self: &Arc<Self>, open: &mut Open) -> Admitted {
        open.arrivals += 1;
        let closed = CancellationToken::new();
        open.in_closing_order.insert((false, open.arrivals), closed.clone());
        Admitted { limit: self.clone(), arrival: open.arrivals, stranger: None, closed }
    }
}

impl Admitted {
    /// False if this stranger has `most` connections already. The last tenth of all is kept for other clients.
    pub fn count_as_stranger(&mut self, stranger: IpNet, most: usize) -> bool {
        let (mut open, most_of_all) = (self.limit.open.lock(), self.limit.most - self.limit.most / 10);
        let fits = open.strangers < most_of_all && open.by_stranger.get(&stranger) < Some(&most);
        if fits {
            open.strangers += 1;
            *open.by_stranger.entry(stranger).or_default() += 1;
            self.stranger = Some(stranger);
        }
        fits
    }

    /// For a client that has proved who it is.
    pub fn close_last(&self) {
        let order = &mut self.limit.open.lock().in_closing_order;
        if let Some(closed) = order.remove(&(false, self.arrival)) {
            order.insert((true, self.arrival), closed);
        }
    }

    /// Runs `session` until it ends, or until it is closed for a newcomer.
    pub async fn run(&self, session: impl Future) {
        self.closed.run_until_cancelled(session).await;
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        let mut open = self.limit.open.lock();
        [false, true].into_iter().for_each(|is_proven| _ = open.in_closing_order.remove(&(is_proven, self.arrival)));
        if let Some(stranger) = self.stranger {
            open.strangers -= 1;
            if let Some(count @ 2..) = open.by_stranger.remove(&stranger) {
                open.by_stranger.insert(stranger, count - 1);
            }
        }
    }
}
