//! The end of a job, which is bounded whatever MPI does in its closing calls.
//!
//! By now the units have agreed on the job's outcome, so these calls cannot change it. They run on an expendable
//! thread. If they hang, crash or fail, `run` returns all the same, and as the process exits it *signs off*: it tells
//! the launcher that the rank has finished, as `MPI_Finalize` would. Where no other thread may call MPI, `MPI_Finalize`
//! is instead put off until the process exits, when a hang no longer holds up the program.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::base::error::{Error, Result};
use crate::base::notice::notice;
use crate::base::settings::ThreadLevel;
use crate::machine::exit::{Deadline, at_exit};
use crate::machine::expendable::{CrashGuard, Expendable, Outcome};
use crate::machine::signals::say;
use crate::transport::mpi::library;
use crate::transport::mpi::sign_off::SignOff;

/// MPI gets `DASH_GRACE` to close, but at least this long. After a failure it gets only this long.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
/// A launcher kills all ranks when one exits with a failure. The others need time to finish `main`, and to print why.
const TIME_TO_PRINT: Duration = Duration::from_millis(300);
/// How long another rank may go on polling the network after it has given up on closing.
const TIME_TO_STOP: Duration = Duration::from_millis(500);
/// Limits on the sign-off and on the exit handlers, which may block on a lock that the halted thread holds. The
/// handlers get `TIME_TO_EXIT` only if the exit status is 0.
const TIME_TO_SIGN_OFF: Duration = Duration::from_secs(3);
const TIME_TO_EXIT: Duration = Duration::from_secs(30);

pub(super) struct Closing {
    pub me: usize,
    pub units: usize,
    pub thread_level: ThreadLevel,
    pub grace: Duration,
    /// The job's first failure.
    pub cause: Option<Error>,
    /// MPI has yet to take some of this unit's messages, so others may still be waiting for them.
    pub has_unsent: bool,
    /// Collective: drains the network, and frees the window and the communicator.
    pub close_network: Arc<dyn Fn() -> Result<()> + Send + Sync>,
}

/// What is left for the process's exit.
enum Rest {
    Nothing,
    SignOff {
        thread: Option<Expendable<Result<()>>>,
        /// Until then other ranks may be closing the network, and would take this one's exit for a crash.
        not_before: Instant,
    },
    Finalize,
}

impl Closing {
    /// For `run_on`, whose program goes on to use MPI.
    pub fn leave_mpi_running(self) {
        let close = self.close_network.clone();
        let thread = (self.thread_level == ThreadLevel::Multiple).then(|| Expendable::start(move || close()).ok());
        match thread.flatten().map_or_else(|| self.close_here(), |thread| thread.wait(self.longest_wait())) {
            Outcome::Returned(Ok(())) => (),
            outcome => self.give_up(&outcome),
        }
    }

    /// For `run`.
    pub fn end_mpi(self) {
        let (began, sign_off, crash_guard) = (Instant::now(), SignOff::prepare(), CrashGuard::new());
        let close = self.close_network.clone();
        let has_closed = Arc::new(AtomicBool::new(false));
        let noted = has_closed.clone();
        let work = move || close().inspect(|()| noted.store(true, Relaxed)).and_then(|()| library::finalize());
        let thread = (self.thread_level != ThreadLevel::Single).then(|| Expendable::start(work).ok()).flatten();
        let outcome = thread.as_ref().map_or_else(|| self.close_here(), |thread| thread.wait(self.patience()));
        let rest = match (outcome, thread) {
            (Outcome::Returned(Ok(())), Some(_)) => Rest::Nothing,
            (Outcome::Returned(Ok(())), None) => Rest::Finalize,
            (outcome, thread) => {
                self.give_up(&outcome);
                library::give_up_closing();
                sign_off.cut_off_mpi();
                // MPI may yet crash, or touch the heap that is attached to its window.
                std::mem::forget((crash_guard, self.close_network.clone()));
                let time = if has_closed.load(Relaxed) {
                    Duration::ZERO
                } else {
                    self.patience().saturating_add(TIME_TO_STOP)
                };
                Rest::SignOff { thread, not_before: began.checked_add(time).unwrap_or(began) }
            }
        };
        if self.cause.is_some() || !matches!(rest, Rest::Nothing) {
            let all_return_by = Instant::now().max(began + LEAST_PATIENCE);
            // Replacing `close_network` keeps the exit hook from holding on to the engine and its memory.
            let this = Closing { close_network: Arc::new(|| Ok(())), ..self };
            at_exit(this.cause.is_some().into(), move |status| this.exit(status, all_return_by, rest, sign_off));
        }
    }

    fn longest_wait(&self) -> Duration {
        self.grace.max(LEAST_PATIENCE)
    }

    fn patience(&self) -> Duration {
        if self.cause.is_some() { LEAST_PATIENCE } else { self.longest_wait() }
    }

    /// Without a second thread, a call that hangs can only be ended with the process.
    fn close_here(&self) -> Outcome<Result<()>> {
        let cause = self.cause.as_ref().map(|cause| format!(" The job had failed: {cause}")).unwrap_or_default();
        let text = format!("dash: ending the job: MPI did not close on unit {} within DASH_GRACE.{cause}\n", self.me);
        let _deadline = Deadline::set(self.longest_wait(), 1, move || say(&text));
        Outcome::Returned((self.close_network)())
    }

    fn give_up(&self, outcome: &Outcome<Result<()>>) {
        let (me, patience) = (self.me, self.patience());
        let what = match outcome {
            Outcome::Returned(Err(error)) => format!("MPI could not close on unit {me} ({error})"),
            Outcome::Crashed => {
                // MPI may have crashed holding `malloc`'s lock. Try an allocation under a deadline, or the program
                // could hang in its next one.
                let last_act = || say("dash: ending the job: MPI crashed as it closed, and left the heap locked.\n");
                let _deadline = Deadline::set(TIME_TO_SIGN_OFF, 1, last_act);
                drop(std::hint::black_box(Vec::<u8>::with_capacity(64 << 10)));
                format!("MPI crashed as it closed on unit {me}")
            }
            _ if self.cause.is_some() => format!("MPI did not close on unit {me} within {patience:?}"),
            _ => format!("MPI did not close on unit {me} within DASH_GRACE ({patience:?})"),
        };
        if self.has_unsent && self.cause.is_none() {
            notice(format_args!("ending the job: {what}, and other units may wait for its last messages."));
            library::abort(false);
        }
        notice(format_args!("{what}. The program goes on, and its results and exit status are not affected."));
    }

    fn exit(self, status: i32, all_return_by: Instant, rest: Rest, sign_off: SignOff) {
        if let Some(cause) = self.cause.as_ref().filter(|_| status != 0 && self.units > 1) {
            // The unit that failed first exits first, so that the launcher reports its status as the job's.
            let turn = if cause.unit() == Some(self.me) { 1 } else { 2 };
            std::thread::sleep((all_return_by + turn * TIME_TO_PRINT).saturating_duration_since(Instant::now()));
        }
        match rest {
            Rest::Nothing => (),
            Rest::SignOff { thread, not_before } => {
                std::thread::sleep(not_before.saturating_duration_since(Instant::now()));
                thread.into_iter().for_each(Expendable::halt);
                sign_off_and_exit(&sign_off, status);
            }
            Rest::Finalize => self.finalize_here(status, Arc::new(sign_off)),
        }
    }

    fn finalize_here(&self, status: i32, sign_off: Arc<SignOff>) {
        let text = format!("dash: MPI did not close on unit {}. The exit status is not affected.\n", self.me);
        let deadline = || {
            let (text, sign_off) = (text.clone(), sign_off.clone());
            let last_act = move || {
                say(&text);
                sign_off.send();
            };
            Deadline::set(self.patience(), status, last_act).or_on_crash()
        };
        // Unless the job has failed, the deadline starts only when all ranks are here, as their `main` may run on.
        let early = (self.cause.is_some()).then(deadline);
        let arrived = library::await_all_ranks();
        let running = early.unwrap_or_else(deadline);
        let finalized = arrived.and_then(|()| library::finalize());
        drop(running);
        if let Err(error) = finalized {
            self.give_up(&Outcome::Returned(Err(error)));
            sign_off_and_exit(&sign_off, status);
        }
    }
}

/// The process's other exit handlers still run, but cannot hold it up or change its status.
fn sign_off_and_exit(sign_off: &SignOff, status: i32) {
    let deadline = Deadline::set(TIME_TO_SIGN_OFF, status, || ()).or_on_crash();
    sign_off.send();
    drop(deadline);
    let time = if status == 0 { TIME_TO_EXIT } else { TIME_TO_SIGN_OFF };
    std::mem::forget(Deadline::set(time, status, || ()).or_on_crash());
}
