//! How a thread waits: spin briefly, yield, then sleep.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::Engine;

const YIELD_FOR: Duration = Duration::from_millis(1);
/// Other processes cannot wake a sleeper, so this is the longest that it can be late.
const LONGEST_SLEEP: Duration = Duration::from_millis(2);
/// A yield that took this long gave the core to another thread.
const SWITCH: Duration = Duration::from_micros(2);

thread_local! {
    static SHARES_CORE: Cell<bool> = const { Cell::new(false) };
}

/// How often to poll before yielding. On a shared core, spinning only delays the thread that we wait for.
#[inline]
pub(crate) fn spins() -> u32 {
    if cfg!(loom) || SHARES_CORE.get() { 4 } else { 64 }
}

#[derive(Default)]
pub(super) struct Backoff {
    spins: u32,
    idle_since: Option<Instant>,
}

impl Backoff {
    pub fn note_work(&mut self) {
        self.idle_since = None;
    }

    pub fn pause(&mut self, engine: &Engine, seen: u64) {
        if cfg!(loom) {
            return engine.bell.sleep(seen, Duration::MAX);
        }
        if self.spins < spins() / 4 {
            self.spins += 1;
            return std::hint::spin_loop();
        }
        let now = Instant::now();
        engine.tick(now);
        let idle = now - *self.idle_since.get_or_insert(now);
        if idle < YIELD_FOR {
            std::thread::yield_now();
            SHARES_CORE.set(now.elapsed() > SWITCH);
        } else {
            // Oversleeping then adds a sixteenth to the wait at most.
            engine.bell.sleep(seen, (idle / 16).min(LONGEST_SLEEP));
        }
    }
}
