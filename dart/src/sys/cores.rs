//! The cores that a unit may use, and the notice for when the launcher has left it too few.
#![allow(unsafe_code)]

use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::base::notice::notice;
use crate::engine::site::Site;

/// A set of up to 1,024 cores.
pub(crate) type Mask = [u64; 16];

/// The cores on which process `pid` may run; 0 is this one. Empty if that is not known.
#[cfg_attr(not(target_os = "linux"), expect(unused_mut, unused_variables))]
pub(crate) fn mask_of(pid: u32) -> Mask {
    let mut mask = Mask::default();
    #[cfg(target_os = "linux")]
    // SAFETY: the buffer has the size that is passed.
    unsafe {
        libc::sched_getaffinity(
            pid as libc::pid_t,
            size_of::<Mask>(),
            mask.as_mut_ptr().cast(),
        )
    };
    mask
}

/// The cores in this process's mask, and how many of them its cgroup's quota lets it keep busy.
pub(crate) fn available() -> (usize, usize) {
    let quota = std::thread::available_parallelism().map_or(1, usize::from);
    (count(&mask_of(0)).max(quota), quota)
}

pub(crate) fn count(mask: &Mask) -> usize {
    mask.iter().map(|word| word.count_ones() as usize).sum()
}

pub(crate) fn note_threads(site: &Site, threads: usize) {
    static SAID: Once = Once::new();
    if site.reports_binding && threads > site.cores {
        SAID.call_once(|| {
            notice(format_args!(
                "unit {} is bound to {} core(s) but runs {threads} or more threads, which must \
                 share them. {}",
                site.me,
                site.cores,
                super::launcher::binding_advice(&site.library)
            ));
        });
    }
}

/// Warns if more live threads have made a context than the unit has cores. The count leaves out
/// one, since the thread that called `run` mostly waits for the others.
pub(crate) fn note_calling_thread(site: &Site) {
    static CALLERS: AtomicUsize = AtomicUsize::new(0);
    struct Caller(usize);
    impl Drop for Caller {
        fn drop(&mut self) {
            CALLERS.fetch_sub(1, Relaxed);
        }
    }
    thread_local! {
        static CALLER: Caller = Caller(CALLERS.fetch_add(1, Relaxed));
    }
    if site.reports_binding {
        let _ = CALLER.try_with(|caller| note_threads(site, caller.0));
    }
}

/// Asks the kernel to end this thread's naps on time, and to run it at once then, even on a busy
/// core.
pub(crate) fn ask_for_prompt_wake_ups() {
    #[cfg(target_os = "linux")]
    // SAFETY: the attributes are plain numbers, of the size that is passed. A kernel that refuses
    // changes nothing.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1usize);
        let (mut attributes, size) = (
            std::mem::zeroed::<libc::sched_attr>(),
            size_of::<libc::sched_attr>(),
        );
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            // From Linux 6.12, a thread with a shorter time slice pre-empts one with a longer. This
            // is the shortest.
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// Whether this thread has been pre-empted since its last call of this function. Always `true`
/// outside Linux.
pub(crate) fn has_lost_core() -> bool {
    #[cfg(target_os = "linux")]
    {
        thread_local! {
            static LOSSES: std::cell::Cell<libc::c_long> = const { std::cell::Cell::new(0) };
        }
        // SAFETY: zeros are a valid `rusage`, and the call writes only to that local.
        let usage = unsafe {
            let mut usage = std::mem::zeroed::<libc::rusage>();
            libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
            usage
        };
        LOSSES.replace(usage.ru_nivcsw) != usage.ru_nivcsw
    }
    #[cfg(not(target_os = "linux"))]
    true
}
