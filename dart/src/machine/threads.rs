//! What the system knows of this process's threads, and how those that take turns are best placed.
#![allow(unsafe_code)]

use std::time::Duration;

/// The unit of the times in `/proc`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// The system's number for this thread. It is never 0.
pub(crate) fn own_id() -> u32 {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes nothing and cannot fail.
    return unsafe { libc::syscall(libc::SYS_gettid) } as u32;
    #[cfg(not(target_os = "linux"))]
    1
}

pub(crate) struct Activity {
    pub is_asleep: bool,
    pub processor_time: Duration,
}

/// Without `/proc`, every thread that has started counts as asleep.
pub(crate) fn activity(thread: u32) -> Activity {
    let status = std::fs::read_to_string(format!("/proc/self/task/{thread}/stat")).unwrap_or_default();
    let fields: Vec<_> = status.rsplit(") ").take(1).flat_map(str::split_whitespace).collect();
    let ticks = fields.iter().skip(11).take(2).filter_map(|field| field.parse::<u32>().ok()).sum::<u32>();
    Activity {
        is_asleep: fields.first().map_or(thread != 0, |state| *state == "S"),
        processor_time: CLOCK_TICK * ticks,
    }
}

/// A core for threads that run one at a time. Waking a thread on another core costs ten times a switch on the same.
#[derive(Clone, Copy)]
pub(crate) struct SharedCore(#[cfg(target_os = "linux")] usize);

impl SharedCore {
    /// The one on which this thread runs now.
    pub fn here() -> Self {
        #[cfg(target_os = "linux")]
        // SAFETY: the call takes nothing.
        return SharedCore(unsafe { libc::sched_getcpu() } as usize);
        #[cfg(not(target_os = "linux"))]
        SharedCore()
    }

    /// Binds this thread, and those that it starts. A thread that it wakes then waits until this one sleeps.
    pub fn join(self) {
        #[cfg(target_os = "linux")]
        if self.0 < libc::CPU_SETSIZE as usize {
            // SAFETY: the set and the parameters are plain numbers. A kernel that refuses changes nothing.
            unsafe {
                let mut set = std::mem::zeroed();
                libc::CPU_SET(self.0, &mut set);
                libc::sched_setaffinity(0, size_of_val(&set), &raw const set);
                libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
            }
        }
    }
}
