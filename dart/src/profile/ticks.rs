//! The clock of the stopwatches. Reading the system clock twice would add a fifth to the time of a
//! small collective.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Instant;

use crate::sync::scheduler::Scheduler;

/// A tick is one count of the CPU's time-stamp counter on x86-64, and a nanosecond elsewhere.
pub(super) struct Ticks {
    start: Instant,
    first: u64,
    /// In a deterministic run, whose ticks are nanoseconds of virtual time.
    scheduler: Option<Arc<dyn Scheduler>>,
}

impl Ticks {
    pub fn start(scheduler: Option<Arc<dyn Scheduler>>) -> Self {
        let ticks = Ticks {
            start: Instant::now(),
            first: 0,
            scheduler,
        };
        Ticks {
            first: ticks.now(),
            ..ticks
        }
    }

    /// Ticks since the start.
    #[inline]
    pub fn now(&self) -> u64 {
        if self.is_virtual() {
            return self.nanos();
        }
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
        let reading = unsafe { std::arch::x86_64::_rdtsc() };
        #[cfg(not(target_arch = "x86_64"))]
        let reading = self.nanos();
        reading.saturating_sub(self.first)
    }

    pub fn is_virtual(&self) -> bool {
        self.scheduler.is_some()
    }

    /// Nanoseconds since the start.
    pub fn nanos(&self) -> u64 {
        let scheduled = self.scheduler.as_ref().map(|scheduler| scheduler.elapsed());
        scheduled.unwrap_or_else(|| self.start.elapsed()).as_nanos() as u64
    }

    /// Turns ticks into nanoseconds, at the rate measured since the start.
    pub fn converter(&self) -> impl Fn(u64) -> u64 + use<> {
        let nanos_a_tick = self.nanos() as f64 / self.now().max(1) as f64;
        move |ticks| (ticks as f64 * nanos_a_tick) as u64
    }
}
