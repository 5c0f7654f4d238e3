//! A limit on connections that idle clients cannot use to lock others out: the newcomer always gets a seat, and the
//! oldest connection loses its own. It suits protocols whose clients connect again by themselves.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio_util::sync::CancellationToken;

pub struct Seats {
    most: usize,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    arrivals: u64,
    by_arrival: BTreeMap<u64, CancellationToken>,
}

/// One connection's place, given up when dropped.
pub struct Seat {
    seats: Arc<Seats>,
    arrival: u64,
    lost: CancellationToken,
}

impl Seats {
    /// Fewer than `most` where those would take over a quarter of the files that the process may open.
    pub fn new(most: usize) -> Arc<Self> {
        let share = getrlimit(Resource::Nofile).current.and_then(|files| usize::try_from(files / 4).ok());
        Arc::new(Self { most: share.map_or(most, |share| share.min(most)), taken: Mutex::default() })
    }

    pub fn take(self: &Arc<Self>) -> Seat {
        let mut taken = self.taken.lock();
        if taken.by_arrival.len() >= self.most
            && let Some((_, oldest)) = taken.by_arrival.pop_first()
        {
            oldest.cancel();
        }
        taken.arrivals += 1;
        let seat = Seat { seats: self.clone(), arrival: taken.arrivals, lost: CancellationToken::new() };
        taken.by_arrival.insert(seat.arrival, seat.lost.clone());
        seat
    }
}

impl Seat {
    /// Runs `session` until it ends, or until a newcomer needs the seat.
    pub async fn hold_for(&self, session: impl Future) {
        self.lost.run_until_cancelled(session).await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.taken.lock().by_arrival.remove(&self.arrival);
    }
}
