//! What the runtime asks of a scheduler. In a deterministic run one takes the place of the
//! operating system's.
//!
//! It runs one thread of the whole job at a time, and changes threads only in `step`, `after_call`
//! and `sleep`. None of these is called under a lock of the runtime, so those locks are never
//! contended and need no stand-in.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::base::error::Result;
use crate::base::id::AllocId;

/// Something that happens on no thread, such as a message's arrival. It must not wait.
pub(crate) type Errand = Box<dyn FnOnce() + Send>;

/// A call of the program's.
#[derive(Clone, PartialEq)]
pub(crate) struct SchedulingPoint {
    pub op: &'static str,
    /// Of the context or the array.
    pub name: Option<AllocId>,
    pub at: &'static Location<'static>,
}

impl SchedulingPoint {
    #[track_caller]
    pub fn here(op: &'static str) -> Self {
        SchedulingPoint {
            op,
            name: None,
            at: Location::caller(),
        }
    }
}

pub(crate) trait Scheduler: Send + Sync {
    /// This thread is about to make a call, and anything else may happen first. An error refuses
    /// the call.
    fn step(&self, step: SchedulingPoint) -> Result<()>;

    /// This thread's call has taken effect, and anything else may happen before the program's next
    /// line.
    fn after_call(&self) {}

    /// Records a call that cannot be refused.
    fn note(&self, _step: SchedulingPoint) {}

    /// From now on the unit's calls are refused, so that it writes nothing more.
    fn note_death(&self, _unit: usize) {}

    /// The virtual time.
    fn elapsed(&self) -> Duration;

    /// This thread polls, and can get no further by itself.
    fn give_way(&self);

    /// Until `wake` is called for the address, or the time has passed. It may return early.
    fn sleep(&self, address: usize, at_most: Duration);

    fn wake(&self, address: usize);

    /// Runs `errand` at some point from the time `due` on, after the earlier ones between these two
    /// units, which must not be due later.
    fn deliver(&self, from: usize, to: usize, due: Duration, errand: Errand);

    /// Whether the asynchronous call that this thread is making is to take effect only later.
    fn delays_call(&self) -> bool;

    /// Runs `errand` at some later point. It lets an asynchronous call take effect.
    fn complete(&self, errand: Errand);

    fn writes(&self) -> &Writes;

    /// A loom model has no timers, and no threads to spare for the service.
    fn is_model(&self) -> bool {
        false
    }
}

thread_local! {
    /// It has no destructor, so that those of the program's thread-locals still find it.
    static CURRENT: RefCell<ManuallyDrop<Option<Arc<dyn Scheduler>>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

/// The scheduler that runs this thread.
pub(crate) fn current() -> Option<Arc<dyn Scheduler>> {
    CURRENT.with_borrow(|current| Option::clone(current))
}

pub(crate) fn set_current(scheduler: Option<Arc<dyn Scheduler>>) {
    drop(ManuallyDrop::into_inner(
        CURRENT.replace(ManuallyDrop::new(scheduler)),
    ));
}

/// Counts the job's one-sided writes. A wait for a word then looks after each, where a real one
/// would poll.
#[derive(Default)]
pub(crate) struct Writes(parking_lot::Mutex<(u64, Vec<Waker>)>);

impl Writes {
    pub fn note(&self) {
        let mut writes = self.0.lock();
        writes.0 += 1;
        let wakers = std::mem::take(&mut writes.1);
        drop(writes);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// The count so far. The next write wakes `waker`.
    pub fn watch(&self, waker: &Waker) -> u64 {
        let mut writes = self.0.lock();
        if !writes.1.iter().any(|known| known.will_wake(waker)) {
            writes.1.push(waker.clone());
        }
        writes.0
    }

    /// Breaks a reference cycle: a waker may own the transport, which owns the scheduler.
    pub fn forget_wakers(&self) {
        let wakers = std::mem::take(&mut self.0.lock().1);
        drop(wakers);
    }
}
