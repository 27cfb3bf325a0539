//! A thread for calls that may hang or crash. The program can go on without that thread.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use super::signals::{CRASHES, Handler};

/// Waits are counted in these steps, so that the time for which a job is suspended does not count.
const STEP: Duration = Duration::from_millis(20);

/// Set once the expendable thread is parked for good in the signal handler `halt`.
static HALTED: AtomicBool = AtomicBool::new(false);
thread_local! {
    static IS_EXPENDABLE: Cell<bool> = const { Cell::new(false) };
}

pub(crate) enum Outcome<T> {
    Returned(T),
    Hangs,
    Crashed,
}

pub(crate) struct Expendable<T> {
    thread: JoinHandle<()>,
    result: Receiver<T>,
}

/// While this lives, a crash of the expendable thread halts that thread alone. Only one guard may exist at a time.
pub(crate) struct CrashGuard(#[expect(dead_code)] [Handler; 3]);

impl CrashGuard {
    pub fn new() -> Self {
        CrashGuard(CRASHES.map(|signal| Handler::install(signal, halt)))
    }
}

extern "C" fn halt(signal: c_int) {
    // SAFETY: `pause`, `signal` and `raise` are async-signal-safe, and take no pointers to data.
    unsafe {
        if IS_EXPENDABLE.get() {
            HALTED.store(true, SeqCst);
            loop {
                libc::pause();
            }
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

impl<T: Send + 'static> Expendable<T> {
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> io::Result<Self> {
        let (sender, result) = channel();
        // C libraries expect a stack as large as a main thread's.
        let thread = std::thread::Builder::new().name("dash-closing".into()).stack_size(8 << 20).spawn(move || {
            IS_EXPENDABLE.set(true);
            let _ = sender.send(work());
        })?;
        Ok(Expendable { thread, result })
    }

    pub fn wait(&self, patience: Duration) -> Outcome<T> {
        for _ in 0..patience.as_millis().div_ceil(STEP.as_millis()) {
            match self.result.recv_timeout(STEP) {
                Ok(value) => return Outcome::Returned(value),
                Err(RecvTimeoutError::Timeout) if !HALTED.load(SeqCst) => (),
                Err(_) => return Outcome::Crashed,
            }
        }
        Outcome::Hangs
    }

    /// Stops the thread wherever it is, with whatever locks it holds. For a process that is exiting.
    pub fn halt(self) {
        let _guard = CrashGuard::new();
        let is_over = || self.thread.is_finished() || HALTED.load(SeqCst);
        if !is_over() {
            // SAFETY: the thread has not been joined or detached, so its ID is valid.
            unsafe { libc::pthread_kill(self.thread.as_pthread_t() as _, libc::SIGABRT) };
        }
        (0..50).take_while(|_| !is_over()).for_each(|_| std::thread::sleep(STEP));
    }
}
