//! Running code as the process exits, and ending it at once.
#![allow(unsafe_code)]

use parking_lot::Mutex;

/// Runs `work` with the exit status once `main` is over and its output is flushed. Only glibc
/// reports the status; elsewhere `work` gets `guess`. Call this at most once in a process.
pub(crate) fn at_exit(guess: i32, work: impl FnOnce(i32) + Send + 'static) {
    type Work = Box<dyn FnOnce(Option<i32>) + Send>;
    static WORK: Mutex<Option<Work>> = Mutex::new(None);
    fn run(status: Option<i32>) {
        flush_c_streams();
        if let Some(work) = WORK.lock().take() {
            work(status);
        }
    }
    let pid = std::process::id();
    // A forked child inherits the hook, but is no rank.
    *WORK.lock() = Some(Box::new(move |status| {
        if std::process::id() == pid {
            work(status.unwrap_or(guess));
        }
    }));
    #[cfg(target_env = "gnu")]
    {
        use std::ffi::c_int;
        unsafe extern "C" {
            safe fn on_exit(hook: extern "C" fn(c_int, usize), argument: usize) -> c_int;
        }
        extern "C" fn hook(status: c_int, _: usize) {
            run(Some(status));
        }
        on_exit(hook, 0);
    }
    #[cfg(not(target_env = "gnu"))]
    {
        extern "C" fn hook() {
            run(None);
        }
        // SAFETY: the hook takes no arguments, and lives as long as the process.
        unsafe { libc::atexit(hook) };
    }
}

/// `exit` does this only after all its handlers have run.
pub(crate) fn flush_c_streams() {
    // SAFETY: null asks for all streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Ends the process without running any more of its code. A signal handler may call it.
pub(crate) fn exit_at_once(status: i32) -> ! {
    // SAFETY: the call takes no pointers, and is async-signal-safe.
    unsafe { libc::_exit(status) }
}

/// For an exit hook that cannot return: goes on with the other hooks, which may have files to
/// complete. Only glibc lets a hook call `exit`.
pub(crate) fn resume_exit(status: i32) -> ! {
    if cfg!(target_env = "gnu") {
        // SAFETY: this thread is the one that is exiting.
        unsafe { libc::exit(status) }
    }
    exit_at_once(status)
}
