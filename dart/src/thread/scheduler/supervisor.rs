//! The thread that called `run` stays outside the schedule, and watches in real time for a thread
//! that keeps the baton.
//!
//! The machine's load must not change a run's outcome. So the baton's holder is charged only for
//! time asleep and for CPU time, not for time in which it waits for a core.

use std::time::Duration;

use super::baton::Baton;
use super::stage::{Stage, ThreadStatus};
use crate::base::error::{Error, error};
use crate::base::notice::notice;
use crate::base::settings::SEED_VARIABLE;
use crate::sync::scheduler::Scheduler;
use crate::sys::threads;

const LOOK_EVERY: Duration = Duration::from_millis(20);
const LONGEST_BLOCK: Duration = Duration::from_secs(3);
const LONGEST_COMPUTATION: Duration = Duration::from_secs(10);
/// While no thread can run: after `TIME_TO_RETURN`, virtual time goes on without the threads that
/// are `Astray`. After `TIME_TO_END`, the process exits.
const TIME_TO_RETURN: Duration = Duration::from_secs(1);
const TIME_TO_END: Duration = Duration::from_secs(5);

/// What a finished run leaves.
pub(crate) struct RunRecord {
    pub verdict: Option<Error>,
    pub steps: u64,
    seed: u64,
    baton: std::sync::Arc<Baton>,
}

impl RunRecord {
    /// The run's failure, with its last steps and the way to replay it.
    pub fn report(&self, failure: &Error) -> Error {
        let (seed, trace) = (self.seed, &self.baton.stage.lock().trace);
        let text = format!(
            "{failure}\nThe last steps with seed {seed}:{trace}\nTo replay it, set \
             {SEED_VARIABLE}={seed} for an exploration, or run with `.deterministic({seed})`."
        );
        failure.caused(failure.kind(), failure.unit(), text)
    }
}

/// A stretch in which the scheduler has made no choice.
#[derive(Default)]
struct SimulatedStandstill {
    turns: u64,
    length: Duration,
    asleep: Duration,
    processor_time_at_start: Option<Duration>,
}

impl Baton {
    /// Starts the run, and returns at its end. `break_down` makes all calls fail with an error.
    pub fn supervise(
        self: &std::sync::Arc<Self>,
        longest_quiet: Duration,
        break_down: impl FnOnce(Error) + Send + 'static,
    ) -> RunRecord {
        let (mut stage, mut standstill) = (self.stage.lock(), SimulatedStandstill::default());
        stage.longest_quiet = longest_quiet;
        stage.break_down = Some(Box::new(break_down));
        hand_to_anyone(&mut stage);
        while !stage.is_over() {
            self.is_over.wait_for(&mut stage, LOOK_EVERY);
            if stage.turns != standstill.turns {
                standstill = SimulatedStandstill {
                    turns: stage.turns,
                    ..SimulatedStandstill::default()
                };
            } else if !stage.is_over() {
                standstill.judge(&mut stage);
            }
        }
        // Breaks a reference cycle: these closures own engines, which own the scheduler.
        let leftovers = (
            stage.break_down.take(),
            std::mem::take(&mut stage.appointments),
        );
        let record = RunRecord {
            verdict: stage.verdict.clone(),
            steps: stage.steps,
            seed: stage.strategy.seed,
            baton: self.clone(),
        };
        drop((stage, leftovers));
        self.writes().forget_wakers();
        record
    }
}

/// Every sleep may end early, so any thread will do to make the next choice.
fn hand_to_anyone(stage: &mut Stage) {
    stage.running = stage
        .live
        .iter()
        .copied()
        .find(|&place| stage.threads[place].status != ThreadStatus::Astray);
    stage
        .running
        .inspect(|&place| stage.threads[place].turn.give());
}

impl SimulatedStandstill {
    fn judge(&mut self, stage: &mut Stage) {
        self.length += LOOK_EVERY;
        let Some(place) = stage.running else {
            return self.judge_idleness(stage);
        };
        let activity = threads::activity(stage.threads[place].system_id);
        self.asleep = if activity.is_asleep {
            self.asleep + LOOK_EVERY
        } else {
            Duration::ZERO
        };
        let computed = activity.processor_time.saturating_sub(
            *self
                .processor_time_at_start
                .get_or_insert(activity.processor_time),
        );
        let offence = match () {
            // The outcome is settled, and the run only has to end.
            () if stage.verdict.is_some() && stage.threads[place].system_id != 0 => "",
            () if self.asleep >= LONGEST_BLOCK => "blocks",
            () if computed >= LONGEST_COMPUTATION => "spins, or computes for long,",
            () => return,
        };
        let thread = &stage.threads[place];
        let who = thread
            .who
            .map_or("a service thread".into(), |who| who.to_string());
        let since = thread
            .last_step
            .as_ref()
            .map_or("its start".into(), ToString::to_string);
        stage.set_status(place, ThreadStatus::Astray);
        stage.object(error!(
            WrongThread,
            "{who} {offence} where the deterministic simulation cannot see, after {since}. No \
             other thread runs meanwhile. Use the threads, mutex, channel, sleep and `yield_now` \
             of `dash::thread`, not those of std."
        ));
        *self = SimulatedStandstill {
            turns: self.turns,
            ..SimulatedStandstill::default()
        };
        hand_to_anyone(stage);
    }

    fn judge_idleness(&mut self, stage: &mut Stage) {
        if self.length >= TIME_TO_RETURN && std::mem::take(&mut stage.awaits_strays) {
            hand_to_anyone(stage);
        } else if self.length >= TIME_TO_END {
            // The threads borrow from the caller, so `run` cannot return without them.
            let verdict = stage
                .verdict
                .as_ref()
                .map_or(String::new(), ToString::to_string);
            notice(format_args!(
                "{verdict}\nA thread cannot be ended, so the process is. The last steps:{}",
                stage.trace
            ));
            std::process::exit(101);
        }
    }
}
