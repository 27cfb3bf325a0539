//! Counting messages, to tell whether any is on its way.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The messages that this unit has sent, less those that it has taken in. Over all units that is
/// the number in flight.
pub(crate) struct MessageLedger {
    /// One balance in all; or, where units may die, one for each peer, as what went to the dead
    /// never arrives.
    balances: Box<[AtomicU64]>,
}

impl MessageLedger {
    pub fn new(units: usize, survives_deaths: bool) -> Self {
        let len = if survives_deaths { units } else { 1 };
        MessageLedger {
            balances: (0..len).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    #[inline]
    fn with(&self, peer: usize) -> &AtomicU64 {
        self.balances.get(peer).unwrap_or(&self.balances[0])
    }

    #[inline]
    pub fn note_departure(&self, to: usize) {
        self.with(to).fetch_add(1, SeqCst);
    }

    #[inline]
    pub fn note_arrival(&self, from: usize) {
        self.with(from).fetch_sub(1, SeqCst);
    }

    /// With the units that are not `dead`. It wraps around.
    pub fn balance(&self, dead: &[usize]) -> u64 {
        let living = (0..self.balances.len()).filter(|peer| !dead.contains(peer));
        living.fold(0, |sum, peer| {
            sum.wrapping_add(self.balances[peer].load(SeqCst))
        })
    }
}
