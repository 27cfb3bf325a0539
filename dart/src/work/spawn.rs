//! Any blocking code as a future, on a thread of its own.
//!
//! A pool with a fixed size could fill up with calls whose partners wait in the other units'
//! queues. So no work is queued.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{new_thread, no_thread, threads_are_off};
use crate::base::error::{ErrorExt, Result, error};
use crate::base::failure::Failure;
use crate::base::wait::Origin;
use crate::base::within::Within;
use crate::collective::stream::team::{Team, TeamExt};
use crate::engine::pending::{Pending, PendingExt};
use crate::engine::waiting::promise::Promise;
use crate::thread::try_spawn;

/// A thread that gets no further work for so long ends.
const LONGEST_REST: Duration = Duration::from_secs(1);
const THREAD_NAME: &str = "dash-spawned";
/// A thread takes four of the 65,530 mappings that Linux allows by default, and running out of them
/// can abort the process.
const MOST_AT_ONCE: usize = 8192;

static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

/// Counts one call as under way in this process.
struct Permit(());

impl Permit {
    fn take() -> Result<Self> {
        let permit = Permit(());
        let others = UNDER_WAY.fetch_add(1, Relaxed);
        if others >= MOST_AT_ONCE {
            return Err(error!(
                Exhausted,
                "Team::spawn: {MOST_AT_ONCE} calls are under way. Wait for some, or use `par_map` \
                 or `serve`."
            ));
        }
        Ok(permit)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        UNDER_WAY.fetch_sub(1, Relaxed);
    }
}

impl Team {
    /// Runs `work` on another thread, and returns a handle to wait for or to `.await`. Local; any
    /// thread.
    ///
    /// It is the asynchronous form of every call: `work` gets this team, and may block in
    /// collectives, algorithms, allocations and one-sided calls. Each has a thread for as long as
    /// it runs, so they can be started in any order. A panic becomes an error. It fails at the
    /// single-thread level, if the system refuses a thread, or if the process has 8,192 under way.
    ///
    /// ```
    /// dart::run_in_process(2, |ctx| {
    ///     let mut roots = [0, 1];
    ///     roots.rotate_left(ctx.team().unit());
    ///     let pending = roots.map(|root| {
    ///         ctx.team().spawn(move |team| {
    ///             team.with_context(("from", root), |ctx| ctx.broadcast(root, team.unit()))
    ///         })
    ///     });
    ///     assert_eq!(pending.map(|pending| pending.wait().unwrap()), roots);
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    #[track_caller]
    pub fn spawn<R: Send + 'static>(
        &self,
        work: impl FnOnce(&Team) -> Result<R> + Send + 'static,
    ) -> Pending<R> {
        let promise = Promise::new();
        let started = self
            .engine()
            .step(Origin::here("Team::spawn"), None)
            .and_then(|()| self.start(promise.clone(), work));
        started.map_or_else(
            |error| Pending::ready(Err(error)),
            |()| Pending::of(self.engine(), promise),
        )
    }

    fn start<R: Send + 'static>(
        &self,
        promise: Promise<R>,
        work: impl FnOnce(&Team) -> Result<R> + Send + 'static,
    ) -> Result<()> {
        let engine = self.engine();
        if !engine.can_start_threads() {
            return Err(threads_are_off("Team::spawn"));
        }
        engine.admit(None)?;
        let team = self.clone();
        let within = Within::current();
        let permit = Permit::take()?;
        let job = move || {
            let _entered = within.enter();
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&team)));
            drop(permit);
            promise.keep(outcome.unwrap_or_else(|panic| {
                Err(team.engine().own_failure(Failure::of_panic(&*panic)))
            }));
        };
        // A deterministic run reuses no threads, as its scheduler would wait for an idle one.
        let started = match self.is_deterministic() {
            true => try_spawn(new_thread(THREAD_NAME), job).map(drop),
            false => engine.unit_state().get::<Resting>().run(Box::new(job)),
        };
        started.map_err(|cause| no_thread(&cause).at("Team::spawn"))
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// Idle threads, kept for `LONGEST_REST` to take further jobs.
#[derive(Default)]
struct Resting {
    state: Mutex<JobState>,
    has_job: Condvar,
}

/// `threads` counts the idle threads. `jobs` is never longer, so no job waits for another to
/// finish.
#[derive(Default)]
struct JobState {
    threads: usize,
    jobs: VecDeque<Job>,
}

impl Resting {
    fn run(self: Arc<Self>, job: Job) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.jobs.len() < state.threads {
            state.jobs.push_back(job);
            self.has_job.notify_one();
            return Ok(());
        }
        drop(state);
        new_thread(THREAD_NAME)
            .spawn(move || self.live(job))
            .map(drop)
    }

    fn live(&self, first: Job) {
        first();
        let mut state = self.state.lock();
        loop {
            state.threads += 1;
            self.has_job
                .wait_while_for(&mut state, |state| state.jobs.is_empty(), LONGEST_REST);
            state.threads -= 1;
            let Some(job) = state.jobs.pop_front() else {
                return;
            };
            MutexGuard::unlocked(&mut state, job);
        }
    }
}
