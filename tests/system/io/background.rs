//! Writing in the background: the copies, the order, and errors.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use dash::ErrorKind::{InvalidArgument, Io, Mismatch, PeerDied};
use dash::io::{Checkpoints, Snapshot, in_background};
use dash::{Array, Context, Distribution, Error, Result, Simulation};
use dash_system_tests::{Lane, Scratch};

use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(saves_are_those_of_their_moment, units = [1, 3]),
    case!(
        saves_are_those_of_their_moment,
        units = [2],
        env = [("DASH_THREAD_LEVEL", "single")]
    ),
    case!(the_program_goes_on_meanwhile, units = [2]),
    case!(an_error_is_never_lost, units = [3]),
    #[cfg(feature = "hdf5")]
    case!(no_checkpoint_passes_a_lost_frame, units = [2]),
    #[cfg(feature = "hdf5")]
    case!(direct_writes_wait_for_the_background, units = [2]),
    job!(under_many_schedules_and_deaths, on = [InProcess]),
    job!(an_unseen_error_is_printed, on = [OneHost]),
    program!(fail_twice),
];

fn saves_are_those_of_their_moment(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let store = Checkpoints::new(dir).keep(4);
        let mut grid = zeroed::<u64, 2>(ctx, "grid", [6, 9], Distribution::Cyclic)?;
        in_background(ctx, |background| {
            (1..=4).try_for_each(|step| {
                dash::generate(ctx, &mut grid, |[i, j]| 100 * step + (9 * i + j) as u64)?;
                background.save(
                    &store,
                    Snapshot::new()
                        .array("grid", &grid)
                        .range("row", &grid.row(1)),
                )?;
                dash::fill(ctx, &mut grid, 0)
            })
        })?;
        for step in 1..=4 {
            for (name, expected) in [("grid", 0..54), ("row", 9..18)] {
                let file = dash::io::Npy::new(dir.join(format!("checkpoint-{step:08}/{name}.npy")));
                let saved: Array<u64> = file.flattened().read(ctx, "saved")?;
                assert!(
                    saved
                        .to_vec(ctx)?
                        .into_iter()
                        .eq(expected.map(|i| 100 * step + i))
                );
            }
        }
        Ok(())
    })
}

fn the_program_goes_on_meanwhile(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (may_finish, a) = (
            AtomicBool::new(false),
            Array::<u8>::new(ctx.team(), "a", 10)?,
        );
        let store = Checkpoints::new(dir).on_progress(|_| {
            while !may_finish.load(SeqCst) {
                dash::thread::sleep(Duration::from_millis(1));
            }
        });
        in_background(ctx, |background| {
            (0..2).try_for_each(|_| background.save(&store, Snapshot::new().array("a", &a)))?;
            assert!(dash::sum(ctx, &a)? == 0 && Checkpoints::new(dir).latest(ctx)?.is_none());
            may_finish.store(true, SeqCst);
            background.wait()?;
            assert_eq!(store.latest(ctx)?.unwrap().number(), 2);
            Ok(())
        })
    })
}

fn an_error_is_never_lost(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        once(ctx, || fs::write(dir.join("file"), ""))?;
        let (good, bad) = (
            Checkpoints::new(dir.join("good")),
            Checkpoints::new(dir.join("file/bad")),
        );
        let words = ["background", "file/bad"];
        assert_fails(
            ctx,
            in_background(ctx, |background| background.save(&bad, Snapshot::new())),
            Io,
            &words,
        )?;
        let ignoring_errors = in_background(ctx, |background| {
            let outcomes = [&good, &bad, &good, &good, &good]
                .map(|store| background.save(store, Snapshot::new()).is_ok());
            assert!(outcomes[1] && !outcomes[3] && !outcomes[4], "{outcomes:?}");
            assert!(
                ctx.all_gather(outcomes.map(u8::from))?
                    .iter()
                    .all(|other| *other == outcomes.map(u8::from))
            );
            Ok(())
        });
        assert_fails(ctx, ignoring_errors, Io, &words)?;
        assert_eq!(good.latest(ctx)?.unwrap().number(), 1);

        // A call that is refused queues nothing, and spoils nothing.
        in_background(ctx, |background| {
            assert_fails(
                ctx,
                background.save(&good, Snapshot::new().value("a", ctx.team().unit())),
                Mismatch,
                &["a = 0"],
            )?;
            assert_fails(
                ctx,
                background.save(&good, Snapshot::new().value("a b", 1)),
                InvalidArgument,
                &["a b"],
            )?;
            background.save(&good, Snapshot::new())
        })?;
        assert_eq!(good.latest(ctx)?.unwrap().number(), 2);
        Ok(())
    })
}

#[cfg(feature = "hdf5")]
fn no_checkpoint_passes_a_lost_frame(ctx: &Context) -> Result<()> {
    use dash::io::{Frame, Series};
    in_scratch(ctx, |dir| {
        let (store, series) = (
            Checkpoints::new(dir.join("saves")),
            Series::new(dir.join("run.h5")),
        );
        let mut a = Array::<u64>::new(ctx.team(), "a", 50)?;
        let outcome = in_background(ctx, |background| {
            [100, 200, 300, 0].into_iter().try_for_each(|step| {
                dash::fill(ctx, &mut a, step)?;
                background.append(&series, Frame::new(step, 0.0).field_as::<u8>("a", &a))?;
                background.save(&store, Snapshot::new().value("step", step))
            })
        });
        assert_fails(ctx, outcome, InvalidArgument, &["300 does not fit u8"])?;
        assert_eq!(
            (
                series.frames(ctx)?.len(),
                store.latest(ctx)?.unwrap().value::<u64>("step")?
            ),
            (2, 200)
        );
        assert_numbered(
            &series.field(100, "a").read::<u8, 1, usize>(ctx, "again")?,
            |_| 100,
        );
        Ok(())
    })
}

#[cfg(feature = "hdf5")]
fn direct_writes_wait_for_the_background(ctx: &Context) -> Result<()> {
    use dash::io::{Frame, Series};
    in_scratch(ctx, |dir| {
        let store = Checkpoints::new(dir.join("saves"));
        let series = Series::new(dir.join("run.h5"))
            .on_progress(|_| dash::thread::sleep(Duration::from_millis(50)));
        let mut a = Array::<u64>::new(ctx.team(), "a", 50)?;
        let outcome = in_background(ctx, |background| {
            background.append(&series, Frame::new(1, 1.0).field("a", &a))?;
            store.save(ctx, Snapshot::new().value("step", 1))?;
            assert_eq!(series.frames(ctx)?, [(1, 1.0)]);

            background.append(&series, Frame::new(2, 2.0).field("a", &a))?;
            series.append(ctx, Frame::new(3, 3.0).field("a", &a))?;

            dash::fill(ctx, &mut a, 300)?;
            background.append(&series, Frame::new(4, 4.0).field_as::<u8>("a", &a))?;
            let saved = store.save(ctx, Snapshot::new().value("step", 4));
            assert_fails(
                ctx,
                saved,
                InvalidArgument,
                &["background", "300 does not fit u8"],
            )
        });
        assert_fails(ctx, outcome, InvalidArgument, &["300 does not fit u8"])?;
        assert_eq!(series.frames(ctx)?, [(1, 1.0), (2, 2.0), (3, 3.0)]);
        assert_eq!(store.save(ctx, Snapshot::new())?, 2);
        Ok(())
    })
}

fn under_many_schedules_and_deaths(_: &Lane) {
    Simulation::new(3)
        .nodes(2)
        .explore(15, an_error_is_never_lost)
        .unwrap();
    for seed in 0..40 {
        let dir = Scratch::new();
        let save_steps = |ctx: &Context| {
            let (store, a) = (
                Checkpoints::new(&*dir),
                Array::<u8>::new(ctx.team(), "a", 10)?,
            );
            in_background(ctx, |background| {
                (0..3).try_for_each(|step| {
                    background.save(&store, Snapshot::new().array("a", &a).value("step", step))
                })
            })?;
            store.latest(ctx)?.unwrap().value::<u32>("step")
        };
        let survivors = Simulation::new(3)
            .nodes(2)
            .deterministic(seed)
            .kill(seed as usize % 3, seed)
            .run(|ctx| match ctx.team().with_context("first", save_steps) {
                Err(error) if error.kind() == PeerDied => {
                    ctx.team().shrink()?.with_context("again", save_steps)
                }
                outcome => outcome,
            });
        let steps = survivors.unwrap();
        assert!(
            steps.iter().all(|&step| step == 2) && (seed > 30 || steps.len() == 2),
            "seed {seed}: {steps:?}"
        );
    }
}

fn fail_twice() -> Result<()> {
    dash::run(|ctx| {
        let store = Checkpoints::new("/dev/null/saves");
        in_background(ctx, |background| {
            background.save(&store, Snapshot::new())?;
            assert!(std::env::args().len() == 1, "the solver panicked");
            Err(Error::other("the solver diverged"))
        })
    })
}

fn an_unseen_error_is_printed(lane: &Lane) {
    for (args, level, words) in [
        (&[][..], "multiple", "diverged"),
        (&[], "single", "diverged"),
        (&["panic"], "multiple", "panicked"),
    ] {
        let outcome = lane
            .program("io::background::fail_twice")
            .ranks(2)
            .args(args)
            .env("DASH_THREAD_LEVEL", level)
            .run();
        outcome
            .assert_failure()
            .assert_stderr(words)
            .assert_stderr("in the background failed too")
            .assert_stderr("saves");
    }
}
