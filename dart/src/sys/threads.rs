//! What the kernel reports of this process's threads, and binding those that run one at a time to
//! one core.
#![allow(unsafe_code)]

use std::time::Duration;

#[cfg(target_os = "linux")]
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

#[cfg(target_os = "linux")]
const THIS_THREAD: nix::unistd::Pid = nix::unistd::Pid::from_raw(0);

/// The unit of the times in `/proc`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// The system's number for this thread. It is never 0.
pub(crate) fn own_id() -> u32 {
    #[cfg(target_os = "linux")]
    return nix::unistd::gettid().as_raw() as u32;
    #[cfg(not(target_os = "linux"))]
    1
}

pub(crate) struct Activity {
    pub is_asleep: bool,
    pub processor_time: Duration,
}

/// Without `/proc`, every thread that has started counts as asleep.
pub(crate) fn activity(thread: u32) -> Activity {
    let status =
        std::fs::read_to_string(format!("/proc/self/task/{thread}/stat")).unwrap_or_default();
    let fields: Vec<_> = status
        .rsplit(") ")
        .take(1)
        .flat_map(str::split_whitespace)
        .collect();
    let ticks = fields
        .iter()
        .skip(11)
        .take(2)
        .filter_map(|field| field.parse::<u32>().ok())
        .sum::<u32>();
    Activity {
        is_asleep: fields.first().map_or(thread != 0, |state| *state == "S"),
        processor_time: CLOCK_TICK * ticks,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Core(#[cfg(target_os = "linux")] usize);

impl Core {
    /// The one on which this thread runs now.
    pub fn here() -> Self {
        #[cfg(target_os = "linux")]
        return Core(nix::sched::sched_getcpu().unwrap_or(usize::MAX));
        #[cfg(not(target_os = "linux"))]
        Core()
    }

    /// Binds this thread, and those that it starts.
    pub fn bind(self) {
        #[cfg(target_os = "linux")]
        {
            let mut set = CpuSet::new();
            // A kernel that refuses changes nothing.
            let _ = set
                .set(self.0)
                .and_then(|()| sched_setaffinity(THIS_THREAD, &set));
        }
    }
}

/// Keeps threads that run one at a time on one core, until dropped. Waking a thread on another core
/// costs ten times as much as a context switch on the same core.
pub(crate) struct SharedCore {
    /// What to restore: this thread's affinity mask, and whether its scheduling policy was changed.
    #[cfg(target_os = "linux")]
    before: Option<(CpuSet, bool)>,
}

#[cfg(not(target_os = "linux"))]
impl SharedCore {
    pub fn here() -> Self {
        SharedCore {}
    }
}

#[cfg(target_os = "linux")]
impl SharedCore {
    /// Binds this thread, and those that it starts, to its present core. It also selects
    /// `SCHED_BATCH`, under which a woken thread does not pre-empt its waker.
    pub fn here() -> Self {
        let Ok(cores) = sched_getaffinity(THIS_THREAD) else {
            return SharedCore { before: None };
        };
        Core::here().bind();
        let is_batch = change_policy(libc::SCHED_OTHER, libc::SCHED_BATCH);
        SharedCore {
            before: Some((cores, is_batch)),
        }
    }
}

#[cfg(target_os = "linux")]
impl Drop for SharedCore {
    fn drop(&mut self) {
        if let Some((cores, is_batch)) = &self.before {
            let _ = sched_setaffinity(THIS_THREAD, cores);
            if *is_batch {
                change_policy(libc::SCHED_BATCH, libc::SCHED_OTHER);
            }
        }
    }
}

/// Returns whether this thread had the scheduling policy `from`, and now has `to`.
#[cfg(target_os = "linux")]
fn change_policy(from: i32, to: i32) -> bool {
    // SAFETY: zeros are a valid `sched_param`, which the call only reads.
    unsafe {
        libc::sched_getscheduler(0) == from
            && libc::sched_setscheduler(0, to, &std::mem::zeroed()) == 0
    }
}

/// Marks the threads that this one starts, and theirs, until dropped. The mark is a blocked signal,
/// which MPI's threads have no use for: a thread inherits its mask, and keeps it when it changes
/// its name.
pub(super) struct BirthMark {
    mask_before: Option<SigSet>,
}

impl BirthMark {
    pub const SIGNAL: i32 = Signal::SIGWINCH as i32;

    pub fn set() -> Self {
        let mask_before = SigSet::from(Signal::SIGWINCH).thread_swap_mask(SigmaskHow::SIG_BLOCK);
        BirthMark {
            mask_before: mask_before.ok(),
        }
    }
}

impl Drop for BirthMark {
    fn drop(&mut self) {
        if let Some(mask) = &self.mask_before {
            let _ = mask.thread_set_mask();
        }
    }
}
