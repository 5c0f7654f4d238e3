//! A limit on connections that idle clients cannot use to lock others out: the newcomer always gets a seat, and the
//! oldest connection loses its own, a favoured one last. It suits protocols whose clients connect again by themselves.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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
    /// By whether it is favoured, and then by arrival.
    in_leaving_order: BTreeMap<(bool, u64), CancellationToken>,
}

/// One connection's place, given up when dropped.
pub struct Seat {
    seats: Arc<Seats>,
    arrival: u64,
    is_favoured: AtomicBool,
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
        if taken.in_leaving_order.len() >= self.most
            && let Some((_, oldest)) = taken.in_leaving_order.pop_first()
        {
            oldest.cancel();
        }
        taken.arrivals += 1;
        let seat = Seat {
            seats: self.clone(),
            arrival: taken.arrivals,
            is_favoured: false.into(),
            lost: CancellationToken::new(),
        };
        taken.in_leaving_order.insert((false, seat.arrival), seat.lost.clone());
        seat
    }
}

impl Seat {
    /// For a client that has proved who it is.
    pub fn favour(&self) {
        if !self.is_favoured.swap(true, Ordering::Relaxed) {
            let order = &mut self.seats.taken.lock().in_leaving_order;
            if let Some(lost) = order.remove(&(false, self.arrival)) {
                order.insert((true, self.arrival), lost);
            }
        }
    }

    /// Runs `session` until it ends, or until a newcomer needs the seat.
    pub async fn hold_for(&self, session: impl Future) {
        self.lost.run_until_cancelled(session).await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.taken.lock().in_leaving_order.remove(&(*self.is_favoured.get_mut(), self.arrival));
    }
}
