//! Who may hold a connection: a limit in all, and tighter ones for strangers, the peers outside `trust.networks`.
//!
//! Strangers never get the last tenth of the connections, so they cannot lock the operator's own servers out.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::config::{Config, Trust};
use crate::trust::budget::stranger_at;

/// Its socket and its spool file.
const FILES_PER_SESSION: u64 = 2;
/// For the store, the other listeners and webhooks.
const FILES_FOR_THE_REST: u64 = 256;

pub struct Admission {
    trust: Trust,
    most: usize,
    most_per_stranger: usize,
    seated: Mutex<Seated>,
}

#[derive(Default)]
struct Seated {
    all: usize,
    strangers: usize,
    by_stranger: HashMap<IpNet, usize>,
}

/// One connection's place, given up when dropped.
pub struct Seat<'a> {
    admission: &'a Admission,
    stranger: Option<IpNet>,
}

impl Admission {
    pub fn new(config: &Config) -> Self {
        let wanted = config.smtp.max_connections.get();
        let possible = (raise_open_file_limit().saturating_sub(FILES_FOR_THE_REST) / FILES_PER_SESSION).max(1);
        let most = usize::try_from(possible).map_or(wanted, |possible| possible.min(wanted));
        if most < wanted {
            tracing::warn!("the limit on open files allows {most} connections, not {wanted}: raise `ulimit -Hn`");
        }
        Self {
            trust: config.trust.clone(),
            most,
            most_per_stranger: config.smtp.max_connections_per_peer.get(),
            seated: Mutex::default(),
        }
    }

    pub fn seat(&self) -> Option<Seat<'_>> {
        let mut seated = self.seated.lock();
        (seated.all < self.most).then(|| {
            seated.all += 1;
            Seat { admission: self, stranger: None }
        })
    }
}

impl Seat<'_> {
    /// Whether `peer` may stay. A second step, because a proxy names the peer only later.
    pub fn assign(&mut self, peer: IpAddr) -> bool {
        let Admission { trust, most, most_per_stranger, seated } = self.admission;
        if trust.is_inside(peer) {
            return true;
        }
        let stranger = stranger_at(peer);
        let mut seated = seated.lock();
        if seated.strangers >= most - most / 10 || seated.by_stranger.get(&stranger) >= Some(most_per_stranger) {
            return false;
        }
        seated.strangers += 1;
        *seated.by_stranger.entry(stranger).or_default() += 1;
        self.stranger = Some(stranger);
        true
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut seated = self.admission.seated.lock();
        seated.all -= 1;
        if let Some(stranger) = self.stranger {
            seated.strangers -= 1;
            if let Some(count @ 2..) = seated.by_stranger.remove(&stranger) {
                seated.by_stranger.insert(stranger, count - 1);
            }
        }
    }
}

/// Returns the limit that is then in force.
fn raise_open_file_limit() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    raised.map_or(limit.current, |()| limit.maximum).unwrap_or(u64::MAX)
}
