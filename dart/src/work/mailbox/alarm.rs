//! A call at each tick of the engine, to code that borrows from a thread that may be blocked
//! anywhere.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::task::Wake;

use crate::base::wait::Wait;
use crate::engine::Engine;

use crate::sync::Mutex;

type Ring<'a> = &'a (dyn Fn() + Sync);

/// Holds the borrowed code for as long as it may be called.
struct Alarm(Mutex<Option<Ring<'static>>>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        let ring = self.0.lock();
        if let Some(ring) = *ring {
            ring();
        }
    }
}

/// Takes the borrowed code back when dropped, which waits for a call that is under way.
struct ArmedAlarm(Arc<Alarm>);

impl Drop for ArmedAlarm {
    fn drop(&mut self) {
        *self.0.0.lock() = None;
    }
}

/// Runs `work`. Meanwhile, whichever thread drives the engine calls `ring` at each tick, and now
/// and then in between. `ring` must not wait. `idle` describes the call, and must be one that the
/// watchdog leaves alone.
pub(super) fn with_alarm<R>(
    engine: &Engine,
    idle: &Wait<'_>,
    ring: Ring<'_>,
    work: impl FnOnce() -> R,
) -> R {
    // SAFETY: only the lifetime changes. The reference is used under the alarm's lock alone, and
    // `ArmedAlarm` removes it under that lock before this function returns or unwinds.
    let ring = unsafe { std::mem::transmute::<Ring<'_>, Ring<'static>>(ring) };
    let armed = ArmedAlarm(Arc::new(Alarm(Mutex::new(Some(ring)))));
    let _ticking = engine.wake_at_each_tick(idle, armed.0.clone().into());
    work()
}
