//! What the kernel reports of this process's threads, and binding those that run one at a time to
//! one core.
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
        // SAFETY: the call takes nothing.
        return Core(unsafe { libc::sched_getcpu() } as usize);
        #[cfg(not(target_os = "linux"))]
        Core()
    }

    /// Binds this thread, and those that it starts.
    pub fn bind(self) {
        #[cfg(target_os = "linux")]
        if self.0 < libc::CPU_SETSIZE as usize {
            // SAFETY: the set is plain numbers, and has room for the core. A kernel that refuses
            // changes nothing.
            unsafe {
                let mut set = std::mem::zeroed();
                libc::CPU_SET(self.0, &mut set);
                libc::sched_setaffinity(0, size_of_val(&set), &raw const set);
            }
        }
    }
}

/// Keeps threads that run one at a time on one core, until dropped. Waking a thread on another core
/// costs ten times as much as a context switch on the same core.
pub(crate) struct SharedCore {
    /// What to restore: this thread's affinity mask, and whether its scheduling policy was changed.
    #[cfg(target_os = "linux")]
    before: Option<(libc::cpu_set_t, bool)>,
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
        // SAFETY: zeros are a valid `cpu_set_t` and `sched_param`, and the set has the size that is
        // passed.
        unsafe {
            let mut before = std::mem::zeroed();
            if libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &raw mut before) != 0 {
                return SharedCore { before: None };
            }
            Core::here().bind();
            let is_batch = libc::sched_getscheduler(0) == libc::SCHED_OTHER
                && libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed()) == 0;
            SharedCore {
                before: Some((before, is_batch)),
            }
        }
    }
}

#[cfg(target_os = "linux")]
impl Drop for SharedCore {
    fn drop(&mut self) {
        let Some((cores, is_batch)) = &self.before else {
            return;
        };
        // SAFETY: the set has the size that is passed, zeros are a valid `sched_param`, and the
        // calls only read them.
        unsafe {
            libc::sched_setaffinity(0, size_of_val(cores), cores);
            if *is_batch {
                libc::sched_setscheduler(0, libc::SCHED_OTHER, &std::mem::zeroed());
            }
        }
    }
}

/// Marks the threads that this one starts, and theirs, until dropped. The mark is a blocked signal,
/// which MPI's threads have no use for: a thread inherits its mask, and keeps it when it changes
/// its name.
pub(super) struct BirthMark {
    mask_before: libc::sigset_t,
}

impl BirthMark {
    pub const SIGNAL: i32 = libc::SIGWINCH;

    pub fn set() -> Self {
        // SAFETY: zeros are a valid `sigset_t`, and the calls touch only the two sets.
        unsafe {
            let (mut mark, mut mask_before) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigemptyset(&raw mut mark);
            libc::sigaddset(&raw mut mark, Self::SIGNAL);
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const mark, &raw mut mask_before);
            BirthMark { mask_before }
        }
    }
}

impl Drop for BirthMark {
    fn drop(&mut self) {
        // SAFETY: the call only reads the set.
        unsafe {
            libc::pthread_sigmask(
                libc::SIG_SETMASK,
                &raw const self.mask_before,
                std::ptr::null_mut(),
            )
        };
    }
}
