//! What a unit has done so far.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Totals for one unit since start-up, over all its teams and threads.
///
/// ```
/// dart::run_in_process(2, |ctx| {
///     let before = ctx.team().counters();
///     ctx.barrier()?;
///     assert_eq!(ctx.team().counters().collectives, before.collectives + 1);
///     Ok(())
/// })
/// .unwrap();
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Exchanges begun, among all units or among neighbours. A call that waits for nobody makes
    /// none.
    pub collectives: u64,
    /// Messages sent by any path, shared-memory flags included.
    pub messages_sent: u64,
    /// The bytes of those messages.
    pub bytes_sent: u64,
    /// Those of the messages that were only stores into shared memory, where their reader looks for
    /// them. They pass through no queue, and need no matching.
    pub stored_messages: u64,
    /// Those of the messages that went to other nodes.
    pub far_messages: u64,
    /// The units on other nodes to which any message has gone.
    pub far_partners: u64,
    /// One-sided requests sent to other units' service threads.
    pub far_requests: u64,
    /// Gets made through MPI's one-sided calls.
    pub rma_gets: u64,
    /// Distinct regions of memory handed to MPI: the runtime's buffers and the program's slices,
    /// less the slices that have been found unmapped since.
    pub transport_buffers: u64,
    /// Regions of memory attached to the MPI window.
    pub attachments: u64,
    /// Bytes allocated now.
    pub heap_bytes: u64,
    /// Time that threads spent waiting, beyond the first moments of each wait.
    pub waited: Duration,
}

thread_local! {
    static BYTES: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

/// The bytes that this thread's calls have sent or fetched. The profile charges them to call sites.
#[inline]
pub(crate) fn bytes_of_this_thread() -> u64 {
    BYTES.get()
}

/// Runs `work` without charging its bytes to the call that this thread is in.
#[inline]
pub(crate) fn without_bytes_of_this_thread(work: impl FnOnce()) {
    let before = BYTES.get();
    work();
    BYTES.set(before);
}

#[inline]
pub(crate) fn add_bytes_of_this_thread(bytes: u64) {
    BYTES.set(BYTES.get() + bytes);
}

/// One cache line of counts. A unit has several, so that its threads seldom share one.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Tally {
    pub collectives: Count,
    pub mailed_messages: Count,
    pub stored_messages: Count,
    pub bytes: Count,
    pub far_messages: Count,
    pub far_requests: Count,
    pub rma_gets: Count,
    pub waited_nanos: Count,
}

#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Tallies([Tally; 16]);

impl Tallies {
    #[inline]
    pub fn shard(&self, key: u64) -> &Tally {
        &self.0[key as usize % self.0.len()]
    }

    pub fn total(&self) -> Counters {
        let sum = |count: fn(&Tally) -> &Count| {
            self.0
                .iter()
                .map(|tally| count(tally).0.load(Relaxed))
                .sum()
        };
        let stored_messages = sum(|t| &t.stored_messages);
        Counters {
            collectives: sum(|t| &t.collectives),
            messages_sent: sum(|t| &t.mailed_messages) + stored_messages,
            stored_messages,
            bytes_sent: sum(|t| &t.bytes),
            far_messages: sum(|t| &t.far_messages),
            far_requests: sum(|t| &t.far_requests),
            rma_gets: sum(|t| &t.rma_gets),
            waited: Duration::from_nanos(sum(|t| &t.waited_nanos)),
            ..Counters::default()
        }
    }
}
