//! One job saves to a directory, and one of its teams at a time. Any may restore from it.

use std::fs;
use std::io::ErrorKind::ResourceBusy;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dash::io::{Checkpoints, Snapshot};
use dash::{Array, Context, Result};
use dash_system_tests::{Lane, Place, Scratch, Signal};

use super::network::{Lockless, Preloaded};
use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    job!(
        a_second_job_is_refused_until_the_first_is_killed,
        on = [InProcess, OneHost, TwoHosts]
    ),
    job!(heat_started_twice_resumes_nothing, on = [OneHost]),
    job!(jobs_of_one_process_save_in_turn_only, on = [InProcess]),
    job!(a_copied_claim_lapses, on = [InProcess]),
    case!(teams_and_stores_of_one_job_save_in_turn, units = [2]),
    case!(a_save_during_another_is_refused, units = [2]),
    case!(a_save_that_lost_its_turn_publishes_nothing, units = [2]),
    job!(a_job_that_was_overtaken_saves_no_more, on = [InProcess]),
    job!(
        a_successor_that_has_only_claimed_is_not_overruled,
        on = [InProcess]
    ),
    job!(a_job_that_wakes_up_anywhere_does_no_harm, on = [InProcess]),
    case!(latest_follows_a_team_that_is_saving, units = [2]),
    program!(save_and_stay),
    program!(save_a_few),
];

fn save(ctx: &Context, store: &Checkpoints, by: &str) -> Result<u64> {
    store.save(
        ctx,
        Snapshot::new()
            .array("a", &Array::<u8>::new(ctx.team(), by, 100)?)
            .value("by", by),
    )
}

fn newest(ctx: &Context, dir: &Path) -> Result<(u64, String)> {
    let saved = Checkpoints::new(dir).latest(ctx)?.unwrap();
    Ok((saved.number(), saved.value("by")?))
}

fn await_file(path: &Path) {
    while !path.exists() {
        dash::thread::sleep(Duration::from_millis(10));
    }
}

/// Arguments: a directory, the job's name, and the lane. The job named `first` saves again when
/// told, and never ends.
fn save_and_stay() -> Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let (dir, name) = (Path::new(&args[1]), &args[2]);
    let body = |ctx: &Context| {
        for signal in ["again", "never"] {
            println!(
                "saved {} .",
                save(ctx, &Checkpoints::new(dir.join("saves")), name)?
            );
            if name != "first" {
                break;
            }
            await_file(&dir.join(signal));
        }
        Ok(())
    };
    if args[3] == "in-process" {
        dash::run_in_process(2, body).map(drop)
    } else {
        dash::run(body)
    }
}

fn a_second_job_is_refused_until_the_first_is_killed(lane: &Lane) {
    let (dir, library) = (Scratch::new(), Lockless::build());
    let job = |name| {
        library
            .program(lane, "io::claims::save_and_stay")
            .ranks(2)
            .arg(&*dir)
            .args([name, lane.place().name()])
    };
    let restored = || {
        dash::run_in_process(1, |ctx| newest(ctx, &dir.join("saves")))
            .unwrap()
            .remove(0)
    };
    let mut first = job("first").spawn();
    first.wait_for("saved 1 .");
    job("second")
        .run()
        .assert_failure()
        .assert_stderr("another running job");
    if lane.place() == Place::InProcess {
        assert!(first.signal(0, Signal::Stop));
        job("second")
            .run()
            .assert_failure()
            .assert_stderr("another running job");
        assert!(first.signal(0, Signal::Continue));
    }
    assert_eq!(restored(), (1, "first".into()));

    fs::write(dir.join("again"), "").unwrap();
    first.wait_for("saved 2 .");
    assert!(first.signal(0, Signal::Kill));
    first.finish();
    assert!(dir.join("saves/.claim").exists());
    job("third").run().assert_success();
    assert_eq!(restored(), (3, "third".into()));
    assert_eq!(
        names_in(&dir.join("saves")),
        ["checkpoint-00000002", "checkpoint-00000003"]
    );
}

fn heat_started_twice_resumes_nothing(lane: &Lane) {
    let dir = Scratch::new();
    let outcomes = dash::run_in_process(1, |ctx| {
        let plate = dash::Matrix::<f64>::new(ctx.team(), "plate", [8, 8])?;
        Checkpoints::new(&*dir)
            .save(ctx, Snapshot::new().array("plate", &plate).value("step", 1))?;
        Ok(lane
            .example("heat")
            .ranks(2)
            .args(["--size", "8", "--steps", "2", "--checkpoint"])
            .arg(&*dir)
            .run())
    });
    assert!(
        !outcomes.unwrap()[0]
            .assert_failure()
            .assert_stderr("another running job")
            .stdout
            .contains("resumed_at")
    );
}

/// Runs a job of its own, on another thread.
pub fn other_job<R: Send>(body: impl Fn(&Context) -> Result<R> + Sync + Send) -> Result<R> {
    std::thread::scope(|scope| {
        scope
            .spawn(|| dash::run_in_process(2, body))
            .join()
            .unwrap()
    })
    .map(|mut all| all.remove(0))
}

fn jobs_of_one_process_save_in_turn_only(_: &Lane) {
    let dir = Scratch::new();
    let store = Checkpoints::new(&*dir);
    let first = dash::run_in_process(1, |ctx| {
        store.claim(ctx)?;
        other_job(|ctx| {
            assert_refused(
                ctx,
                save(ctx, &store, "second"),
                ResourceBusy,
                &["another running job"],
            )
        })?;
        save(ctx, &store, "first")
    });
    assert_eq!(first.unwrap(), [1]);
    assert!(
        dash::run_in_process(2, |ctx| save(ctx, &store, "failing")
            .and(ctx.broadcast(9, 0u8)))
        .is_err()
    );
    assert_eq!(
        names_in(&dir),
        ["checkpoint-00000001", "checkpoint-00000002"]
    );
    assert_eq!(
        other_job(|ctx| save(ctx, &Checkpoints::new(&*dir), "last")).unwrap(),
        3
    );
}

/// Nobody renews the copy, and `/proc` cannot settle it: just as when a job on another host was
/// killed.
fn a_copied_claim_lapses(_: &Lane) {
    let (dir, copy) = (Scratch::new(), Scratch::new());
    let saved = dash::run_in_process(1, |ctx| {
        Checkpoints::new(&*dir).claim(ctx)?;
        fs::copy(dir.join(".claim"), copy.join(".claim"))?;
        other_job(|ctx| save(ctx, &Checkpoints::new(&*copy), "fork"))
    });
    assert_eq!(saved.unwrap(), [1]);
    assert_eq!(names_in(&copy), ["checkpoint-00000001"]);
}

fn teams_and_stores_of_one_job_save_in_turn(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (me, saves) = (ctx.team().unit(), dir.join("saves"));
        let (store, second, alone) = (
            Checkpoints::new(&saves),
            Checkpoints::new(dir.join("./saves")),
            ctx.split(me, 0)?.context("alone")?,
        );
        store.claim(&alone)?;
        for (number, unit) in (1..).zip([0, 1, 0, 1]) {
            ctx.barrier()?;
            if unit == me {
                assert_eq!(save(&alone, &store, "part")?, number);
            }
        }
        assert_eq!(save(ctx, &second, "whole")?, 5);
        once(ctx, || fs::remove_dir_all(&saves))?;
        assert_eq!(save(ctx, &store, "afresh")?, 1);
        assert_eq!(names_in(&saves), [".claim", "checkpoint-00000001"]);
        Ok(())
    })
}

fn a_save_during_another_is_refused(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (me, saves) = (ctx.team().unit(), dir.join("saves"));
        let alone = ctx.split(me, 0)?.context("alone")?;
        if me == 0 {
            let pause = |_| {
                fs::write(dir.join("begun"), "").unwrap();
                await_file(&dir.join("refused"));
            };
            save(&alone, &Checkpoints::new(&saves).on_progress(pause), "slow")?;
        } else {
            await_file(&dir.join("begun"));
            let outcome = save(&alone, &Checkpoints::new(&saves), "hasty");
            fs::write(dir.join("refused"), "")?;
            assert_refused(&alone, outcome, ResourceBusy, &["another team or thread"])?;
        }
        ctx.barrier()?;
        assert_eq!(newest(ctx, &saves)?, (1, "slow".into()));
        Ok(())
    })
}

/// What a job finds that was suspended for so long that another host took over.
fn a_save_that_lost_its_turn_publishes_nothing(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        save(ctx, &Checkpoints::new(dir), "before")?;
        let leads = ctx.team().unit() == 0;
        let take_over = |_| {
            for lease in [".claim", ".saving"].into_iter().filter(|_| leads) {
                fs::remove_file(dir.join(lease)).unwrap();
                fs::write(dir.join(lease), "123 456").unwrap();
            }
        };
        assert_refused(
            ctx,
            save(ctx, &Checkpoints::new(dir).on_progress(take_over), "late"),
            ResourceBusy,
            &["another running job"],
        )?;
        ctx.barrier()?;
        assert_eq!(names_in(dir), [".claim", ".saving", "checkpoint-00000001"]);
        Ok(())
    })
}

/// Removing the lease stands for the silence of a suspended job.
fn a_job_that_was_overtaken_saves_no_more(_: &Lane) {
    let dir = Scratch::new();
    let store = Checkpoints::new(&*dir).keep(1);
    let outcome = dash::run_in_process(1, |ctx| {
        save(ctx, &store, "first")?;
        fs::remove_file(dir.join(".claim"))?;
        assert_eq!(save(ctx, &store, "first")?, 2, "nobody has saved meanwhile");

        fs::remove_file(dir.join(".claim"))?;
        other_job(|ctx| save(ctx, &store, "second"))?;
        for _ in 0..2 {
            assert_refused(
                ctx,
                save(ctx, &store, "first"),
                ResourceBusy,
                &["lost its claim"],
            )?;
        }
        newest(ctx, &dir)
    });
    assert_eq!(outcome.unwrap(), [(3, "second".into())]);
    assert_eq!(names_in(&dir), ["checkpoint-00000003"]);
}

fn a_successor_that_has_only_claimed_is_not_overruled(_: &Lane) {
    let dir = Scratch::new();
    let take_over = |_| {
        fs::remove_file(dir.join(".claim")).unwrap();
        other_job(|ctx| Checkpoints::new(&*dir).claim(ctx)).unwrap();
        // Without its scratch directory the first job cannot publish, even if it has already
        // confirmed its leases.
        assert_eq!(names_in(&dir), [".saving", "checkpoint-00000001"]);
    };
    let outcome = dash::run_in_process(1, |ctx| {
        save(ctx, &Checkpoints::new(&*dir), "before")?;
        let late = save(ctx, &Checkpoints::new(&*dir).on_progress(take_over), "late");
        assert_refused(ctx, late, ResourceBusy, &["another running job"])?;
        newest(ctx, &dir)
    });
    assert_eq!(outcome.unwrap(), [(1, "before".into())]);
}

/// Runs a program, with a fresh directory and one more argument, once for each of its calls that
/// change a file while it has the `lease`. Before that call the program pauses, its lease goes, and
/// `take_over` runs. `check` runs after the program's end. Returns the number of such calls.
pub fn at_every_pause<Left>(
    lane: &Lane,
    (program, argument): (&str, &str),
    lease: &str,
    take_over: impl Fn(&Path) -> Left,
    check: impl Fn(&Path, Left),
) -> usize {
    let tools = Scratch::new();
    let library = Preloaded::build("pausing.c");
    let mut point = 0;
    loop {
        let dir = Scratch::new();
        let resume = tools.join(format!("resume-{point}"));
        let job = library
            .program(lane, program)
            .arg(&*dir)
            .arg(argument)
            .env("TEST_PAUSE_AT", point.to_string());
        let mut job = job
            .env("TEST_LEASE", dir.join(lease))
            .env("TEST_RESUME", &resume)
            .spawn();
        if !job.wait_until(|job| job.stdout().contains("paused")) {
            job.finish().assert_success();
            return point;
        }
        fs::remove_file(dir.join(lease)).unwrap();
        let left = take_over(&dir);
        fs::write(resume, "").unwrap();
        job.finish().assert_success();
        check(&dir, left);
        point += 1;
    }
}

/// Argument: a directory. It tries every save, whatever became of the one before.
fn save_a_few() -> Result<()> {
    let store = Checkpoints::new(std::env::args().nth(1).unwrap()).keep(1);
    let outcome = dash::run_in_process(1, |ctx| {
        store.claim(ctx)?;
        for _ in 0..3 {
            let _ = save(ctx, &store, "first");
        }
        Ok(())
    });
    match outcome {
        Err(error) if error.io_kind() == Some(ResourceBusy) => Ok(()),
        outcome => outcome.map(drop),
    }
}

fn a_job_that_wakes_up_anywhere_does_no_harm(lane: &Lane) {
    let take_over = |dir: &Path| {
        let _ = fs::remove_file(dir.join(".saving"));
        let store = Checkpoints::new(dir);
        other_job(|ctx| Ok([save(ctx, &store, "second")?, save(ctx, &store, "second")?])).unwrap()
    };
    let check = |dir: &Path, numbers: [u64; 2]| {
        assert_eq!(
            other_job(|ctx| newest(ctx, dir)).unwrap(),
            (numbers[1], "second".into())
        );
        assert_eq!(
            names_in(dir),
            numbers.map(|number| format!("checkpoint-{number:08}"))
        );
    };
    let points = at_every_pause(
        lane,
        ("io::claims::save_a_few", ""),
        ".claim",
        take_over,
        check,
    );
    assert!(points > 20, "only {points} points");
}

fn latest_follows_a_team_that_is_saving(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (me, saves) = (ctx.team().unit(), dir.join("saves"));
        let (store, alone) = (
            Checkpoints::new(&saves).keep(1),
            ctx.split(me, 0)?.context("alone")?,
        );
        let array = Array::<u8>::new(ctx.team(), "a", 10)?;
        store.save(ctx, Snapshot::new().array("a", &array).array("b", &array))?;
        if me == 0 {
            await_file(&dir.join("verifying"));
            save(&alone, &store, "newer")?;
            return Ok(fs::write(dir.join("pruned"), "")?);
        }
        // The checkpoint goes between its first array and its second.
        let paused = AtomicBool::new(false);
        let pause = |_| {
            if !paused.swap(true, Ordering::Relaxed) {
                fs::write(dir.join("verifying"), "").unwrap();
                await_file(&dir.join("pruned"));
            }
        };
        let saved = Checkpoints::new(&saves)
            .on_progress(pause)
            .latest(&alone)?
            .unwrap();
        assert_eq!((saved.number(), saved.skipped().len()), (2, 0));
        Ok(())
    })
}
