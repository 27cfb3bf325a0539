//! Threads, a mutex, a channel and time that a [deterministic
//! simulation](crate::Simulation::deterministic) can see.
//!
//! Outside such a simulation they are those of `std`, so one program serves for tests and
//! production. All are local.
//!
//! ```
//! use dart::thread;
//!
//! let orders = dart::Simulation::new(1).deterministic(7).run(|_| {
//!     let order = thread::Mutex::new(Vec::new());
//!     thread::scope(|scope| {
//!         for seconds in [3600, 60] {
//!             let order = &order;
//!             scope.spawn(move || {
//!                 thread::sleep(std::time::Duration::from_secs(seconds)); // takes no real time
//!                 order.lock().unwrap().push(seconds);
//!             });
//!         }
//!     });
//!     Ok(order.into_inner().unwrap())
//! });
//! assert_eq!(orders.unwrap(), [[60, 3600]]);
//! ```

mod birthplace;
mod channel;
mod mutex;
pub(crate) mod pool;
pub(crate) mod scheduler;
mod spawn;

use std::time::{Duration, Instant};

pub use channel::{IntoIter, Receiver, Sender, channel};
pub use mutex::{Mutex, MutexGuard};
pub(crate) use spawn::try_spawn;
pub use spawn::{JoinHandle, Scope, ScopedJoinHandle, scope, spawn};

use crate::sync::scheduler::{Scheduler, SchedulingPoint};
use crate::thread::scheduler::baton::Runner;

/// As [`std::thread::sleep`]. In a simulation the time is virtual.
#[track_caller]
pub fn sleep(time: Duration) {
    let Some(me) = Runner::current() else {
        return std::thread::sleep(time);
    };
    let _ = me.step(SchedulingPoint::here("sleep"));
    let until = me.baton.elapsed().saturating_add(time);
    while me.baton.elapsed() < until {
        me.wait(0, Some(until));
    }
}

/// As [`std::thread::yield_now`]. Call it in any loop that polls a plain atomic: in a simulation,
/// no other thread would run otherwise.
#[track_caller]
pub fn yield_now() {
    let Some(me) = Runner::current() else {
        return std::thread::yield_now();
    };
    me.baton.give_way();
    let _ = me.step(SchedulingPoint::here("yield_now"));
}

/// As [`Instant::now`]. In a simulation the time is virtual, so subtract two readings and do not
/// call `elapsed`.
pub fn now() -> Instant {
    Runner::current().map_or_else(Instant::now, |me| me.baton.now())
}
