//! Moving bytes between units: reliably, and in order between any two.

#[cfg(feature = "mpi")]
pub(crate) mod cluster;
#[cfg(feature = "mpi")]
mod frames;
pub(crate) mod in_process;
#[cfg(feature = "mpi")]
mod inbox;
#[cfg(feature = "mpi")]
pub(crate) mod mpi;
#[cfg(any(feature = "mpi", all(test, loom)))]
mod ring;

use crate::base::counters::Counters;
use crate::base::error::Error;
use crate::memory::placer::Region;
use crate::wire::packet::Packet;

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
    /// Sends the parts as one message. A failure comes back through `poll`.
    fn send(&self, to: usize, parts: &[&[u8]]);

    /// Pushes pending work along and reports what arrived. Returns whether anything moved. One thread at a time.
    fn poll(&self, events: &mut Vec<Event>) -> bool;

    /// Whether arrivals ring the unit's bell, so that nobody needs to poll often.
    fn rings_bell(&self) -> bool {
        false
    }

    /// Whether sends or receives are under way that only polling will finish.
    fn is_busy(&self) -> bool {
        false
    }

    /// Lets other units fetch from this region by address. Returns whether they can.
    fn expose(&self, _region: &Region) -> bool {
        false
    }

    /// Makes this unit's stores visible to such fetches.
    fn publish(&self) {}

    /// Starts to fetch exposed memory without the owner's help. Returns false if that is not possible just now.
    fn start_get(&self, _from: usize, _address: u64, _len: usize, _request: u64) -> bool {
        false
    }

    /// Runs `work` while the transport makes no MPI call.
    fn exclusively(&self, work: &mut dyn FnMut()) {
        work();
    }

    /// Prints the cause and ends the whole job, if it is a job of processes.
    fn abort(&self, _cause: &Error) {}

    fn add_counts(&self, _counters: &mut Counters) {}
}
