//! The end of a job: the network closes, and then MPI.
//!
//! After a good run MPI closes on the thread that started it, in its own time, and whatever goes
//! wrong there fails the job. After a failure, and on the MPI that is known to hang, the time is
//! limited. A thread that hangs in MPI can only be ended with its process, so there `MPI_Finalize`
//! is put off until the process exits, when `main` has done its work.

use std::sync::Arc;
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::notice::notice;
use crate::engine::Engine;

use crate::sys::deadline::Deadline;
use crate::sys::exit::{at_exit, exit_at_once, flush_c_streams, resume_exit};
use crate::sys::say_from_handler;
use crate::transport::cluster::Cluster;
use crate::transport::mpi::finalize::{
    await_all_ranks, finalize, finalize_in_step, is_finalized, is_known_to_hang,
};
use crate::transport::mpi::library;
use crate::transport::mpi::sign_off::SignOff;

/// Where the time is limited, MPI gets `DASH_GRACE` for each step, but at least this long.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
/// The unit that failed first exits this much earlier, so that the launcher reports its status as
/// the job's.
const HEAD_START: Duration = Duration::from_millis(300);
/// The ranks' deadlines pass at almost the same time. None exits until all stand still, or the
/// others would see it.
const TIME_TO_STOP: Duration = Duration::from_millis(500);
/// For the process's other exit handlers, which may need a lock that the hung call holds.
const TIME_TO_EXIT: Duration = Duration::from_secs(30);

/// Collective. It also hands the other units this one's last messages, without which they cannot
/// leave. `cause` is the job's first failure.
pub(super) fn close_network(engine: Arc<Engine>, cluster: &Cluster, cause: Option<&Error>) {
    let site = engine.site();
    let is_dead = |unit: &usize| engine.has_died(*unit);
    let dead: Vec<_> = site.near.keys().copied().filter(is_dead).collect();
    cluster.flush_inbox(&dead, engine.clock(), site.settings.grace());
    let patience = match cause {
        Some(_) => site.settings.grace().max(LEAST_PATIENCE),
        None => site.settings.timeout.unwrap_or(Duration::MAX),
    };
    let Err(error) = cluster.network.close(patience) else {
        return;
    };
    if cause.is_none() {
        // No way is left to tell the other units, which would wait for ever.
        notice(format_args!(
            "ending the job: the network could not close on unit {}: {error}",
            site.me
        ));
        cluster.network.abort();
    }
    notice(format_args!(
        "the network could not close on unit {}: {error}",
        site.me
    ));
    // Its heap is still attached to MPI's window.
    std::mem::forget(engine);
}

/// What `run` needs to end MPI.
pub(super) struct Closing {
    pub me: usize,
    pub units: usize,
    pub grace: Duration,
    /// The job's first failure.
    pub cause: Option<Error>,
}

impl Closing {
    /// For [`close_network`], whose own limits do not cover MPI's blocking calls.
    pub fn limit_failed_job(&self) -> Option<Deadline> {
        let cause = self.cause.as_ref()?;
        let text = format!(
            "dash: ending the job: MPI did not close on unit {}. The job had failed: {cause}\n",
            self.me
        );
        Some(Deadline::set(
            self.patience().saturating_mul(2),
            1,
            move || {
                say_from_handler(&text);
                exit_at_once(1);
            },
        ))
    }

    /// Collective, once the network has closed.
    pub fn end_mpi(self) {
        if self.cause.is_some() || is_known_to_hang() {
            let likely_status = i32::from(self.cause.is_some());
            at_exit(likely_status, move |status| self.exit(status));
        } else if let Err(error) = finalize() {
            self.abort(&error, 1);
        }
    }

    fn patience(&self) -> Duration {
        self.grace.max(LEAST_PATIENCE)
    }

    fn exit(self, status: i32) {
        // A launcher may kill all ranks when one exits with a failure, so they first get time to
        // finish `main`. If the program has dealt with the failure, or there was none, that is all
        // the time they need.
        let has_failed = self.cause.is_some() && status != 0;
        let time_for_others = if has_failed {
            self.patience()
        } else {
            Duration::MAX
        };
        if let Err(error) =
            await_all_ranks(time_for_others).and_then(|()| self.finalize_in_time(status))
        {
            self.abort(&error, if status == 0 { 1 } else { status });
        }
        let is_first =
            self.units == 1 || self.cause.as_ref().and_then(Error::unit) == Some(self.me);
        if has_failed && !is_first {
            std::thread::sleep(HEAD_START);
        }
    }

    /// To exit is not enough: MPICH's launcher may then leave the ranks of other hosts waiting for
    /// this one.
    fn abort(&self, error: &Error, status: i32) -> ! {
        notice(format_args!(
            "ending the job: MPI could not close on unit {}: {error}",
            self.me
        ));
        library::abort(!is_finalized(), status)
    }

    fn finalize_in_time(&self, status: i32) -> Result<()> {
        // In a good job the tools' hooks take their time, and only MPI's own part is limited.
        let mut deadline = self.cause.is_some().then(|| self.limit_finalize(status));
        if !is_known_to_hang() {
            return finalize();
        }
        finalize_in_step(&mut || _ = deadline.get_or_insert_with(|| self.limit_finalize(status)))
    }

    fn limit_finalize(&self, status: i32) -> Deadline {
        flush_c_streams();
        let is_good = self.cause.is_none();
        let sign_off = SignOff::prepare();
        let text = format!(
            "dash: MPI did not close on unit {} within DASH_GRACE; exiting without it.\n",
            self.me
        );
        Deadline::set(self.patience(), status, move || {
            if is_good && is_finalized() {
                return;
            }
            say_from_handler(&text);
            std::thread::sleep(TIME_TO_STOP);
            if let Some(sign_off) = &sign_off {
                sign_off.send();
            }
            if is_good {
                Deadline::extend(TIME_TO_EXIT);
                resume_exit(status);
            }
            exit_at_once(status);
        })
    }
}
