//! Trying a program under many schedules.

use std::fmt::Debug;

use super::simulation::Simulation;
use crate::base::error::{ErrorExt, Result, error};
use crate::base::notice::notice;
use crate::base::settings::SEED_VARIABLE;
use crate::base::wait::Origin;
use crate::collective::stream::context::Context;
use crate::thread::scheduler::strategy::seed_for;

/// The guess at a run's number of steps, until the first run has measured it.
const FIRST_STEPS: u64 = 64;

impl Simulation {
    /// Runs `main` under `schedules` [deterministic](Self::deterministic) schedules, and returns
    /// the first failure, with its seed and its last steps.
    ///
    /// The schedules are the same each time; a seed given to `deterministic` chooses others. With
    /// the variable `DASH_SEED`, only the schedule that it names runs.
    ///
    /// ```
    /// dart::Simulation::new(3)
    ///     .nodes(2)
    ///     .explore(20, |ctx| {
    ///         assert_eq!(ctx.all_reduce(1, |a, b| a + b)?, 3);
    ///         Ok(())
    ///     })
    ///     .unwrap();
    /// ```
    #[track_caller]
    pub fn explore(
        &self,
        schedules: u64,
        main: impl Fn(&Context) -> Result<()> + Sync,
    ) -> Result<()> {
        self.try_schedules(
            schedules,
            Origin::here("the end of `explore`"),
            &main,
            |_| Ok(()),
        )
    }

    /// As [`explore`](Self::explore), and also with each of `other_unit_counts`. Every surviving
    /// unit of every run must return the same value, which this returns.
    ///
    /// ```
    /// let total = dart::Simulation::new(2).same_result(20, &[1, 5], |ctx| {
    ///     let mine: usize = (ctx.team().unit()..100).step_by(ctx.team().size()).sum();
    ///     ctx.all_reduce(mine, |a, b| a + b)
    /// });
    /// assert_eq!(total.unwrap(), 4950);
    /// ```
    #[track_caller]
    pub fn same_result<R: Debug + PartialEq + Send>(
        &self,
        schedules: u64,
        other_unit_counts: &[usize],
        main: impl Fn(&Context) -> Result<R> + Sync,
    ) -> Result<R> {
        let origin = Origin::here("the end of `same_result`");
        // The reference run. It is made even under `DASH_SEED`, since the replayed run is compared
        // with it.
        let first_seed = seed_for(self.first_index(), FIRST_STEPS);
        let first = self.run_schedule(first_seed, origin, &main)?;
        let expected = first
            .outcome
            .map_err(|error| first.record.report(&error))?
            .into_iter()
            .next();
        let expected =
            expected.ok_or_else(|| error!(InvalidArgument, "no unit survives. Kill fewer."))?;
        for &units in [self.units].iter().chain(other_unit_counts) {
            let compare = |results: Vec<R>| match results.iter().find(|result| **result != expected)
            {
                None => Ok(()),
                Some(other) => Err(error!(
                    Mismatch,
                    "a unit returned {other:?}, but the first of {} units returned {expected:?} \
                     with seed {first_seed}.",
                    self.units
                )),
            };
            let outcome = Simulation {
                units,
                ..self.clone()
            }
            .try_schedules(schedules, origin, &main, compare);
            outcome.map_err(|error| error.at(format_args!("on {units} unit(s)")))?;
        }
        Ok(expected)
    }

    /// Explorations that start from neighbouring seeds share no schedule.
    fn first_index(&self) -> u64 {
        self.seed.unwrap_or(0).rotate_left(24)
    }

    fn try_schedules<R: Send>(
        &self,
        schedules: u64,
        origin: Origin,
        main: &(dyn Fn(&Context) -> Result<R> + Sync),
        check: impl Fn(Vec<R>) -> Result<()>,
    ) -> Result<()> {
        if schedules == 0 {
            return Err(error!(
                InvalidArgument,
                "an exploration of 0 schedules would check nothing. Ask for more."
            ));
        }
        let plan = self.clone().with_environment()?;
        let replay = seed_to_replay()?;
        let mut steps = FIRST_STEPS;
        for index in 0..if replay.is_some() { 1 } else { schedules } {
            let seed =
                replay.unwrap_or_else(|| seed_for(self.first_index().wrapping_add(index), steps));
            let run = plan.run_schedule(seed, origin, main)?;
            run.outcome
                .and_then(&check)
                .map_err(|error| run.record.report(&error))?;
            steps = if index == 0 {
                run.record.steps
            } else {
                (3 * steps + run.record.steps) / 4
            };
        }
        Ok(())
    }
}

fn seed_to_replay() -> Result<Option<u64>> {
    let text = std::env::var_os(SEED_VARIABLE).unwrap_or_default();
    let text = text.to_string_lossy();
    if text.trim().is_empty() {
        return Ok(None);
    }
    let refusal = |_| {
        error!(
            Setting,
            "{SEED_VARIABLE} is {text:?}, but must be the whole number that a failure printed."
        )
    };
    let seed = text.trim().parse().map_err(refusal)?;
    notice(format_args!(
        "{SEED_VARIABLE} is set, so this exploration runs seed {seed} alone."
    ));
    Ok(Some(seed))
}
