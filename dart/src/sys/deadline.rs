//! A limit on the time that a thread spends in a C library, which can only be enforced by ending
//! the process.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use super::exit::exit_at_once;

const TIME_FOR_LAST_ACT: Duration = Duration::from_secs(5);

type LastAct = Box<dyn Fn() + Send>;

/// The `pthread_t` of the thread that has set the deadline.
static THREAD: AtomicUsize = AtomicUsize::new(0);
static STATUS: AtomicI32 = AtomicI32::new(1);
/// Null, or a box that belongs to whoever swaps it out.
static LAST_ACT: AtomicPtr<LastAct> = AtomicPtr::new(null_mut());

/// Interrupts its thread unless it is dropped in time. It uses `SIGALRM`, even if the program
/// ignores or blocks that signal. Only one may exist at a time.
pub(crate) struct Deadline {
    earlier_action: libc::sigaction,
    earlier_mask: libc::sigset_t,
    /// The seconds that the program's own alarm had left.
    earlier_alarm: u32,
}

impl Deadline {
    /// `last_act` runs in a signal handler on this thread. It ends the process, or returns to let
    /// the thread go on without a limit. Should it hang, the process ends with `status`.
    pub fn set(time: Duration, status: i32, last_act: impl Fn() + Send + 'static) -> Self {
        THREAD.store(this_thread(), SeqCst);
        STATUS.store(status, SeqCst);
        LAST_ACT.store(Box::into_raw(Box::new(Box::new(last_act))), SeqCst);
        // SAFETY: zeros are a valid `sigaction` and an empty `sigset_t`, and the handler has the
        // type that goes with these flags.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            action.sa_sigaction = expire as *const () as libc::sighandler_t;
            // A second alarm must be able to interrupt the handler.
            action.sa_flags = libc::SA_NODEFER | libc::SA_RESTART;
            let mut earlier_action = zeroed();
            libc::sigaction(libc::SIGALRM, &action, &mut earlier_action);
            let mut alarm = zeroed();
            let mut earlier_mask = zeroed();
            libc::sigaddset(&mut alarm, libc::SIGALRM);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &alarm, &mut earlier_mask);
            Deadline {
                earlier_action,
                earlier_mask,
                earlier_alarm: ring_after(time),
            }
        }
    }

    /// For a last act that needs longer.
    pub fn extend(time: Duration) {
        ring_after(time);
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        // SAFETY: the action and the mask came from the system. The pointer is null or from
        // `Box::into_raw`, and the swap leaves no other owner.
        unsafe {
            libc::alarm(self.earlier_alarm);
            libc::sigaction(libc::SIGALRM, &self.earlier_action, null_mut());
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.earlier_mask, null_mut());
            drop(
                LAST_ACT
                    .swap(null_mut(), SeqCst)
                    .as_mut()
                    .map(|act| Box::from_raw(act)),
            );
        }
    }
}

/// Returns the seconds that an earlier alarm had left.
fn ring_after(time: Duration) -> u32 {
    // SAFETY: `alarm` only sets a timer.
    unsafe { libc::alarm((time.as_secs_f64().ceil() as u32).clamp(1, 1 << 30)) }
}

fn this_thread() -> usize {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::pthread_self() as usize }
}

extern "C" fn expire(_: c_int) {
    // The kernel may pick any thread, but the one that is late must stand still during the last
    // act.
    let late = THREAD.load(SeqCst);
    if late != this_thread() {
        // SAFETY: a thread lives as long as its deadline.
        unsafe { libc::pthread_kill(late as libc::pthread_t, libc::SIGALRM) };
        return;
    }
    // SAFETY: the pointer is null or from `Box::into_raw`, and after the swap nobody else can free
    // it.
    let Some(last_act) = (unsafe { LAST_ACT.swap(null_mut(), SeqCst).as_ref() }) else {
        exit_at_once(STATUS.load(SeqCst));
    };
    ring_after(TIME_FOR_LAST_ACT);
    last_act();
    // SAFETY: `alarm` only clears a timer.
    unsafe { libc::alarm(0) };
}

/// Writes to the standard error without a lock or an allocation, as a last act must.
pub(crate) fn say(text: &str) {
    // SAFETY: the text has that length.
    unsafe { libc::write(2, text.as_ptr().cast(), text.len()) };
}
