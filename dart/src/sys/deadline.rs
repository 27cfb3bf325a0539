//! A limit on the time that a thread spends in a C library, which can only be enforced by ending
//! the process.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::pthread::{Pthread, pthread_kill, pthread_self};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, sigaction};
use nix::unistd::alarm;
use parking_lot::Mutex;

use super::exit::exit_at_once;

const TIME_FOR_LAST_ACT: Duration = Duration::from_secs(5);

type LastAct = Box<dyn Fn() + Send>;

/// The `pthread_t` of the thread that has set the deadline.
static THREAD: AtomicUsize = AtomicUsize::new(0);
static STATUS: AtomicI32 = AtomicI32::new(1);
/// The signal handler only tries this lock, and never waits for it.
static LAST_ACT: Mutex<Option<LastAct>> = Mutex::new(None);

/// Interrupts its thread unless it is dropped in time. It uses `SIGALRM`, even if the program
/// ignores or blocks that signal. Only one may exist at a time.
pub(crate) struct Deadline {
    earlier_action: Option<SigAction>,
    earlier_mask: Option<SigSet>,
    /// The seconds that the program's own alarm had left.
    earlier_alarm: Option<u32>,
}

impl Deadline {
    /// `last_act` runs in a signal handler on this thread. It ends the process, or returns to let
    /// the thread go on without a limit. Should it hang, the process ends with `status`.
    pub fn set(time: Duration, status: i32, last_act: impl Fn() + Send + 'static) -> Self {
        THREAD.store(this_thread(), SeqCst);
        STATUS.store(status, SeqCst);
        *LAST_ACT.lock() = Some(Box::new(last_act));
        // A second alarm must be able to interrupt the handler.
        let flags = SaFlags::SA_NODEFER | SaFlags::SA_RESTART;
        let action = SigAction::new(SigHandler::Handler(expire), flags, SigSet::empty());
        Deadline {
            // SAFETY: the handler does only what handlers may, as does a last act.
            earlier_action: unsafe { sigaction(Signal::SIGALRM, &action) }.ok(),
            earlier_mask: SigSet::from(Signal::SIGALRM)
                .thread_swap_mask(SigmaskHow::SIG_UNBLOCK)
                .ok(),
            earlier_alarm: ring_after(time),
        }
    }

    /// For a last act that needs longer.
    pub fn extend(time: Duration) {
        ring_after(time);
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        match self.earlier_alarm {
            Some(seconds) => alarm::set(seconds),
            None => alarm::cancel(),
        };
        if let Some(action) = &self.earlier_action {
            // SAFETY: the action is the one that was in force.
            let _ = unsafe { sigaction(Signal::SIGALRM, action) };
        }
        if let Some(mask) = &self.earlier_mask {
            let _ = mask.thread_set_mask();
        }
        drop(take_last_act());
    }
}

fn take_last_act() -> Option<LastAct> {
    LAST_ACT.try_lock()?.take()
}

/// Returns the seconds that an earlier alarm had left.
fn ring_after(time: Duration) -> Option<u32> {
    alarm::set((time.as_secs_f64().ceil() as u32).clamp(1, 1 << 30))
}

fn this_thread() -> usize {
    pthread_self() as usize
}

extern "C" fn expire(_: c_int) {
    // The kernel may pick any thread, but the one that is late must stand still during the last
    // act.
    let late = THREAD.load(SeqCst);
    if late != this_thread() {
        let _ = pthread_kill(late as Pthread, Signal::SIGALRM);
        return;
    }
    // A handler must not free memory.
    let Some(last_act) = take_last_act().map(Box::leak) else {
        exit_at_once(STATUS.load(SeqCst));
    };
    ring_after(TIME_FOR_LAST_ACT);
    last_act();
    alarm::cancel();
}
