//! Signal handlers that last for a scope.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::null_mut;

/// What a bad access or a failed assertion in a C library raises.
pub(super) const CRASHES: [c_int; 3] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT];

/// Handles a signal until dropped, even if the program ignores it or this thread has blocked it.
pub(super) struct Handler {
    signal: c_int,
    ours: libc::sighandler_t,
    earlier: libc::sigaction,
    was_blocked: bool,
}

impl Handler {
    /// Uses `SA_NODEFER`, so that a second signal can interrupt a handler that hangs.
    pub fn install(signal: c_int, handler: extern "C" fn(c_int)) -> Self {
        let ours = handler as libc::sighandler_t;
        // SAFETY: zeros are a valid `sigaction`, and the handler has the type that goes with these flags.
        unsafe {
            let (mut action, mut earlier): (libc::sigaction, _) = (zeroed(), zeroed());
            (action.sa_sigaction, action.sa_flags) = (ours, libc::SA_NODEFER);
            libc::sigaction(signal, &action, &mut earlier);
            Handler { signal, ours, earlier, was_blocked: change_mask(libc::SIG_UNBLOCK, signal) }
        }
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        // SAFETY: zeros are a valid `sigaction`, and `earlier` came from the system.
        unsafe {
            let mut present: libc::sigaction = zeroed();
            libc::sigaction(self.signal, null_mut(), &mut present);
            // Restore only if ours is still installed. MPI removes its handlers as it ends, and may unload their code,
            // so `earlier` could dangle.
            if present.sa_sigaction == self.ours {
                libc::sigaction(self.signal, &self.earlier, null_mut());
            }
        }
        if self.was_blocked {
            change_mask(libc::SIG_BLOCK, self.signal);
        }
    }
}

/// Blocks or unblocks a signal for this thread. Returns whether it was blocked.
fn change_mask(how: c_int, signal: c_int) -> bool {
    // SAFETY: the pointers are to locals, and zeros are a valid, empty `sigset_t`.
    unsafe {
        let (mut change, mut earlier) = (zeroed(), zeroed());
        libc::sigaddset(&mut change, signal);
        libc::pthread_sigmask(how, &change, &mut earlier);
        libc::sigismember(&earlier, signal) == 1
    }
}

/// Writes to the standard error without a lock or an allocation, as a signal handler must.
pub(crate) fn say(text: &str) {
    // SAFETY: the text has that length.
    unsafe { libc::write(2, text.as_ptr().cast(), text.len()) };
}
