//! Moving bytes between units: reliably, and in order between any two.

#[cfg(feature = "mpi")]
pub(crate) mod cluster;
#[cfg(feature = "mpi")]
mod frames;
pub(crate) mod in_process;
mod ledger;
#[cfg(feature = "mpi")]
pub(crate) mod mpi;
pub(crate) mod outbox;
#[cfg(any(feature = "mpi", all(test, dash_loom)))]
mod shm;
pub(crate) mod wire;

use crate::base::counters::Counters;
use crate::base::error::Error;
use crate::memory::placer::Region;
use crate::sync::bell::Doorbell;
use crate::sync::clock::Clock;
use crate::transport::wire::packet::Packet;

#[cfg_attr(not(feature = "mpi"), expect(dead_code))]
pub(crate) enum Event {
    Message {
        from: usize,
        packet: Packet,
    },
    /// A get begun by `start_get` is done.
    Fetched {
        from: usize,
        request: u64,
        packet: Packet,
    },
    Died(usize),
    Broke(Error),
}

/// Units are those of the world team. No method waits for another unit.
pub(crate) trait Transport: Send + Sync {
    /// Sends the parts as one message, which may be to this unit. A failure comes back through
    /// `poll`. An urgent message also wakes the receiver's service thread.
    fn send(&self, to: usize, parts: &[&[u8]], is_urgent: bool);

    /// Whether a long message would leave now, and not be copied into a queue. If not, ask again
    /// after a `poll` that returns true.
    fn has_room(&self, _to: usize) -> bool {
        true
    }

    /// Pushes pending work along and reports what arrived. Returns whether anything moved. One
    /// thread at a time.
    fn poll(&self, clock: &Clock, events: &mut Vec<Event>) -> bool;

    /// Rings for each arrival from this node.
    fn doorbell(&self) -> &Doorbell;

    /// Whether messages can arrive that ring no bell.
    fn has_network(&self) -> bool {
        false
    }

    /// Whether work is under way that only polling will finish.
    fn is_busy(&self) -> bool;

    /// Lets other units fetch from this region by address. Returns whether they can.
    fn expose(&self, _region: &Region) -> bool {
        false
    }

    /// Makes this unit's stores visible to such fetches.
    fn publish(&self) {}

    /// Starts to fetch exposed memory without the owner's help. Returns false if that is not
    /// possible just now.
    fn start_get(&self, _from: usize, _address: u64, _len: usize, _request: u64) -> bool {
        false
    }

    /// Runs `work` while the transport makes no MPI call.
    fn exclusively(&self, work: &mut dyn FnMut()) {
        work();
    }

    /// Prints the cause and ends the whole job, if it is a job of processes. Otherwise it returns.
    fn abort(&self, _cause: &Error) {}

    fn add_counts(&self, _counters: &mut Counters) {}
}
