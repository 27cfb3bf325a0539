//! Running code as the process exits, and making sure that it does exit.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use super::signals::{CRASHES, Handler};

/// Runs `work` with the exit status once `main` is over and its output is flushed. Only glibc reports the status;
/// elsewhere `work` gets `guess`. Call this at most once in a process.
pub(crate) fn at_exit(guess: i32, work: impl FnOnce(i32) + Send + 'static) {
    type Work = Box<dyn FnOnce(Option<i32>) + Send>;
    static WORK: Mutex<Option<Work>> = Mutex::new(None);
    fn run(status: Option<i32>) {
        // SAFETY: null asks for all of C's streams, which `exit` itself would flush only later.
        unsafe { libc::fflush(std::ptr::null_mut()) };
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

/// How long the last act of a [`Deadline`] may take, in seconds.
const TIME_FOR_LAST_ACT: u32 = 3;

type LastAct = Box<dyn Fn() + Send>;

static STATUS: AtomicI32 = AtomicI32::new(1);
/// Null, or a box that belongs to whoever swaps it out.
static LAST_ACT: AtomicPtr<LastAct> = AtomicPtr::new(std::ptr::null_mut());

/// Ends the process unless this value is dropped in time. It uses `SIGALRM`, so it needs no second thread and fires
/// even if the thread that set it is stuck. Only one may exist at a time.
pub(crate) struct Deadline {
    _handlers: Vec<Handler>,
    /// The seconds that the program's own alarm had left.
    earlier_alarm: u32,
}

impl Deadline {
    /// `last_act` runs in a signal handler. Should it hang, the process ends with `status` all the same.
    pub fn set(time: Duration, status: i32, last_act: impl Fn() + Send + 'static) -> Self {
        STATUS.store(status, SeqCst);
        LAST_ACT.store(Box::into_raw(Box::new(Box::new(last_act))), SeqCst);
        let handlers = vec![Handler::install(libc::SIGALRM, expire)];
        // SAFETY: `alarm` only sets a timer.
        let earlier_alarm = unsafe { libc::alarm((time.as_secs_f64().ceil() as u32).clamp(1, 1 << 30)) };
        Deadline { _handlers: handlers, earlier_alarm }
    }

    /// Makes a crash end the process in the same way, at once.
    pub fn or_on_crash(mut self) -> Self {
        self._handlers.extend(CRASHES.map(|signal| Handler::install(signal, expire)));
        self
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        // SAFETY: `alarm` only sets a timer.
        // The pointer is null or from `Box::into_raw`, and the swap leaves no other owner.
        unsafe {
            libc::alarm(self.earlier_alarm);
            drop(LAST_ACT.swap(std::ptr::null_mut(), SeqCst).as_mut().map(|act| Box::from_raw(act)));
        }
    }
}

extern "C" fn expire(_: c_int) {
    // SAFETY: the pointer is null or from `Box::into_raw`, and after the swap nobody else can free it. `alarm` and
    // `_exit` are async-signal-safe.
    unsafe {
        if let Some(last_act) = LAST_ACT.swap(std::ptr::null_mut(), SeqCst).as_ref() {
            libc::alarm(TIME_FOR_LAST_ACT);
            last_act();
        }
        libc::_exit(STATUS.load(SeqCst));
    }
}
