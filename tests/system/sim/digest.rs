//! Random programs of calls that wait for all, for some and for nobody, under many schedules: with
//! one unit's mistake, with a planted error, and with deaths.

use std::sync::Mutex;

use dash::{Border, Context, Error, ErrorKind, Padded, Pattern, Result, Simulation};
use dash_system_tests::Lane;

use super::schedules;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    job!(a_right_program_ends_well, on = [InProcess]),
    job!(
        no_mistake_gives_a_wrong_value_or_a_good_end,
        on = [InProcess]
    ),
    job!(an_error_ends_every_wait, on = [InProcess]),
    job!(survivors_of_a_death_end_well, on = [InProcess]),
];

const STEPS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    /// Enough exchanges for later posts on a node to go through shared memory.
    WarmUp,
    Add,
    Double,
    Exchange,
    Broadcast(usize),
    Reduce(usize),
    Sum,
    /// A `fill` with a bad range.
    Blunder,
}

fn random_step(rng: &mut fastrand::Rng) -> Step {
    let root = rng.usize(..2);
    let steps = [
        Step::Add,
        Step::Double,
        Step::Exchange,
        Step::Broadcast(root),
        Step::Reduce(root),
        Step::Sum,
    ];
    steps[rng.usize(..steps.len())]
}

fn random_program(rng: &mut fastrand::Rng) -> Vec<Step> {
    let mut program = Vec::from_iter((0..STEPS).map(|_| random_step(rng)));
    if rng.bool() {
        program[0] = Step::WarmUp;
    }
    program
}

/// All elements have one value, which every step that changes it changes differently. So a value
/// from a unit that has made other calls is wrong, and is added to `wrong`.
fn run(ctx: &Context, program: &[Step], wrong: &Mutex<Vec<String>>) -> Result<()> {
    let units = ctx.team().size();
    let pattern = Pattern::balanced([2 * units], units)?;
    let mut a = Padded::<u64, 1>::new(ctx.team(), "a", pattern, [1], Border::Periodic)?;
    let mut value = 0;
    for (number, &step) in program.iter().enumerate() {
        let is_right = match step {
            Step::WarmUp => (0..4)
                .try_for_each(|_| a.exchange(ctx).map(drop))
                .map(|()| true)?,
            Step::Add => {
                value += 1;
                dash::fill(ctx, &mut a, value).map(|()| true)?
            }
            Step::Double => {
                value = 2 * value + 10;
                dash::for_each(ctx, &mut a, |x| *x = value).map(|()| true)?
            }
            Step::Exchange => a.exchange(ctx)?.view().iter().all(|&cell| cell == value),
            Step::Broadcast(root) => ctx.broadcast(root, value)? == value,
            Step::Reduce(root) => {
                let sum = ctx.reduce(root, value, |a, b| a + b)?;
                sum.is_none_or(|sum| sum == value * units as u64)
            }
            Step::Sum => dash::sum(ctx, &a)? == value * a.len() as u64,
            Step::Blunder => dash::fill(ctx, &mut a.slice_mut(..99), 0).map(|()| false)?,
        };
        if !is_right {
            wrong
                .lock()
                .unwrap()
                .push(format!("unit {}, step {number}", ctx.team().unit()));
        }
    }
    Ok(())
}

fn simulation(seed: u64) -> Simulation {
    let (units, nodes) = [(2, 2), (3, 1), (4, 2), (5, 3)][seed as usize % 4];
    Simulation::new(units).nodes(nodes).deterministic(seed)
}

fn a_right_program_ends_well(_: &Lane) {
    for seed in 0..2 * schedules() {
        let program = random_program(&mut fastrand::Rng::with_seed(seed));
        let wrong = Mutex::default();
        simulation(seed)
            .run(|ctx| run(ctx, &program, &wrong))
            .unwrap();
        assert_eq!(wrong.into_inner().unwrap(), [""; 0], "seed {seed}");
    }
}

fn no_mistake_gives_a_wrong_value_or_a_good_end(_: &Lane) {
    for seed in 0..10 * schedules() {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let program = random_program(rng);
        let mut mistaken = program.clone();
        // Leaving out the warm-up could be made up for by the exchanges after it.
        let place = rng.usize(usize::from(program[0] == Step::WarmUp)..STEPS);
        match rng.usize(..4) {
            0 => mistaken[place] = random_step(rng),
            1 => mistaken.insert(place, random_step(rng)),
            2 => _ = mistaken.remove(place),
            _ => mistaken[place] = Step::Blunder,
        }
        if mistaken == program {
            continue;
        }
        let culprit = rng.usize(..60);
        let wrong = Mutex::default();
        let outcome = simulation(seed).run(|ctx| {
            let is_culprit = ctx.team().unit() == culprit % ctx.team().size();
            run(ctx, if is_culprit { &mistaken } else { &program }, &wrong)
        });

        let about = format!("seed {seed}: {program:?} beside {mistaken:?}");
        assert_eq!(wrong.into_inner().unwrap(), [""; 0], "{about}");
        let error = outcome.expect_err(&about);
        let is_explained = match error.kind() {
            ErrorKind::Mismatch => error.to_string().contains(file!()),
            ErrorKind::OutOfBounds => mistaken.contains(&Step::Blunder),
            // A unit that has run out of calls is simply gone.
            kind => kind == ErrorKind::PeerLeft,
        };
        assert!(is_explained, "{about}: {error}");
    }
}

fn an_error_ends_every_wait(_: &Lane) {
    for seed in 0..4 * schedules() {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let program = random_program(rng);
        let wrong = Mutex::default();
        let job = simulation(seed).fail(rng.usize(..2), rng.u64(..STEPS as u64), || {
            Error::other("planted")
        });
        let error = job.run(|ctx| run(ctx, &program, &wrong)).unwrap_err();
        assert!(
            error.to_string().contains("planted"),
            "seed {seed}: {error}"
        );
        assert_eq!(wrong.into_inner().unwrap(), [""; 0], "seed {seed}");
    }
}

/// The survivors have got unequally far, which is no mismatch.
fn survivors_of_a_death_end_well(_: &Lane) {
    for seed in 0..8 {
        let program = random_program(&mut fastrand::Rng::with_seed(seed));
        let wrong = Mutex::default();
        let recover = |ctx: &Context| {
            let mut team = ctx.team().clone();
            loop {
                // The context is dropped without the error, as by `?`.
                match team
                    .context("attempt")
                    .and_then(|ctx| run(&ctx, &program, &wrong))
                {
                    Err(error) if error.kind() == ErrorKind::PeerDied => team = team.shrink()?,
                    outcome => return outcome,
                }
                if team.size() < 2 {
                    return Ok(());
                }
            }
        };
        Simulation::new(4)
            .nodes(2)
            .deaths(2)
            .explore(schedules(), recover)
            .unwrap();
        assert_eq!(wrong.into_inner().unwrap(), [""; 0], "seed {seed}");
    }
}
