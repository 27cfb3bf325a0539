//! The notice for when the launcher has left a unit too few cores for its threads.

use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::site::Site;
use crate::base::notice::notice;
use crate::sys::launcher::binding_advice;

pub(crate) fn note_threads(site: &Site, threads: usize) {
    static SAID: Once = Once::new();
    if site.reports_binding && threads > site.cores {
        SAID.call_once(|| {
            notice(format_args!(
                "unit {} is bound to {} core(s) but runs {threads} or more threads, which must \
                 share them. {}",
                site.me,
                site.cores,
                binding_advice(&site.library)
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
