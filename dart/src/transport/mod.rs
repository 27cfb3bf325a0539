//! Moving bytes between units: reliably, and in order between any two.
#![allow(unsafe_code)]

#[cfg(has_mpi)]
pub(crate) mod cluster;
pub(crate) mod fastbox;
#[cfg(has_mpi)]
mod frames;
pub(crate) mod in_process;
mod ledger;
pub(crate) mod links;
#[cfg(has_mpi)]
pub(crate) mod mpi;
pub(crate) mod outbox;
#[cfg(any(has_mpi, all(test, dash_loom)))]
mod shm;
pub(crate) mod wire;

use crate::base::counters::Counters;
use crate::base::error::Error;
use crate::memory::placer::Region;
use crate::memory::span::Span;
use crate::sync::bell::Doorbell;
use crate::sync::clock::Clock;
use crate::transport::wire::codec::WireField;
use crate::transport::wire::packet::Packet;

#[cfg_attr(not(has_mpi), expect(dead_code))]
pub(crate) enum Event {
    Message {
        from: usize,
        packet: Packet,
    },
    /// A get or a direct transfer is over.
    Fetched {
        from: usize,
        request: u64,
        packet: Packet,
    },
    Died(usize),
    Broke(Error),
}

impl Event {
    /// The end of the direct transfer `id`, in which this unit has received `len` bytes.
    fn moved(peer: usize, id: u64, len: usize) -> Self {
        Event::Fetched {
            from: peer,
            request: id,
            packet: len.encoded().into(),
        }
    }
}

/// Fills a message's body.
pub(crate) type Pack<'a> = &'a mut dyn FnMut(&mut [u8]);

/// `room` is exactly as long as all `parts`.
#[inline]
pub(crate) fn concatenate_into(parts: &[&[u8]], mut room: &mut [u8]) {
    for part in parts {
        let place = room.split_off_mut(..part.len());
        place
            .expect("the parts were measured")
            .copy_from_slice(part);
    }
}

/// Units are those of the world team. No method waits for another unit.
pub(crate) trait Transport: Send + Sync {
    /// Sends the parts as one message, which may be to this unit. A failure comes back through
    /// `poll`. An urgent message also wakes the receiver's service thread.
    fn send(&self, to: usize, parts: &[&[u8]], is_urgent: bool);

    /// Sends `head` and then `len` bytes that `pack` fills in the transport's own buffer. Returns
    /// false, having done nothing, if there is none just now.
    fn send_packed(&self, _to: usize, _head: &[u8], _len: usize, _pack: Pack<'_>) -> bool {
        false
    }

    /// Starts the receiving end of a direct transfer, and returns the tag for its sender. `None` if
    /// the data must come in messages.
    ///
    /// # Safety
    /// Nothing else touches `room` until the end of `id` is reported, or `recall` returns true.
    unsafe fn start_receive(&self, _from: usize, _room: Span, _id: u64) -> Option<u32> {
        None
    }

    /// Answers a receiver's tag with `bytes`. Without them, or if it returns false, the receiver
    /// gets none, and nothing is reported here.
    ///
    /// # Safety
    /// The bytes stay mapped and unwritten until the end of `id` is reported, or `recall` returns
    /// true. With an `id` of 0 nothing is reported, and they stay so until the receiver has them.
    unsafe fn start_send(&self, _to: usize, _tag: u32, _bytes: Option<Span>, _id: u64) -> bool {
        false
    }

    /// Whether the transport has let go of a direct transfer's memory. If not, it now tries to.
    fn recall(&self, _id: u64) -> bool {
        true
    }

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

    /// `None` unless the units are ranks of MPI.
    #[cfg(has_mpi)]
    fn network(&self) -> Option<&mpi::network::Network> {
        None
    }

    /// Prints the cause and ends the whole job, if it is a job of processes. Otherwise it returns.
    fn abort(&self, _cause: &Error) {}

    fn add_counts(&self, _counters: &mut Counters) {}
}
