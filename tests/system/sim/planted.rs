//! Bugs that people make. Each is found within 1,000 schedules and replays under load, and its
//! mended twin passes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use dash::{Array, Context, ErrorKind, Result, Shared, SharedArray, Simulation, Team, thread};
use dash_system_tests::Lane;

use super::{ensure, seed_in};
use crate::harness::Case;
use crate::support::on_threads;

pub const CASES: &[Case] = &[
    job!(a_flag_without_a_flush, on = [InProcess]),
    job!(a_lost_update_between_units, on = [InProcess]),
    job!(a_lost_update_between_threads, on = [InProcess]),
    job!(workers_that_pair_different_queries, on = [InProcess]),
    job!(a_counter_beside_a_queue, on = [InProcess]),
    job!(names_in_opposite_orders, on = [InProcess]),
    job!(a_second_death_during_recovery, on = [InProcess]),
    job!(the_variable_replays_a_failure, on = [InProcess]),
    program!(explore_a_lost_update),
];

/// `program` takes whether it is mended.
fn find_and_replay(
    simulation: Simulation,
    program: fn(&Context, bool) -> Result<()>,
    says: &[&str],
) {
    let report = simulation
        .explore(1000, |ctx| program(ctx, false))
        .expect_err("the bug was not found")
        .to_string();
    for text in says
        .iter()
        .chain(&["unit 0, thread 0: ", concat!(file!(), ":")])
    {
        assert!(report.contains(text), "{text:?} is not in: {report}");
    }
    let (replay, is_over) = (
        simulation.clone().deterministic(seed_in(&report)),
        AtomicBool::new(false),
    );
    let outcomes = std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    (0..10_000).for_each(|_| std::hint::spin_loop());
                    std::thread::yield_now();
                }
            });
        }
        let outcomes = Vec::from_iter((0..100).map(|_| replay.run(|ctx| program(ctx, false))));
        is_over.store(true, Relaxed);
        outcomes
    });
    let errors = Vec::from_iter(
        outcomes
            .into_iter()
            .map(|outcome| outcome.expect_err("a replay passed").to_string()),
    );
    assert!(errors.iter().all(|error| *error == errors[0]), "{errors:?}");
    assert_eq!(errors[0].lines().next(), report.lines().next());
    simulation.explore(1000, |ctx| program(ctx, true)).unwrap();
}

fn a_flag_without_a_flush(_: &Lane) {
    let program = |ctx: &Context, is_mended| {
        let (data, flag) = (
            SharedArray::<u64>::new(ctx.team(), "data", 2)?,
            Shared::<u64>::new(ctx.team(), "flag")?,
        );
        if ctx.team().unit() == 0 {
            let _put = data.put_async(1, 42);
            if is_mended {
                data.flush()?;
            }
            flag.store(1)?;
        } else {
            flag.wait_until(|flag| flag == 1)?;
            ensure(data.get(1)? == 42, "the flag came before the data")?;
        }
        ctx.barrier()
    };
    for nodes in [1, 2] {
        find_and_replay(
            Simulation::new(2).nodes(nodes),
            program,
            &["before the data", "put_async on \"data\""],
        );
    }
}

/// So many threads of each unit add 1.
fn count(ctx: &Context, threads: usize, is_mended: bool) -> Result<()> {
    let counter = Shared::<u64>::new(ctx.team(), "counter")?;
    on_threads(threads, |_| {
        if is_mended {
            counter.fetch_add(1).map(drop)
        } else {
            counter.store(counter.load()? + 1)
        }
    })?;
    ctx.barrier()?;
    ensure(
        counter.load()? as usize == threads * ctx.team().size(),
        "an update was lost",
    )
}

fn a_lost_update_between_units(_: &Lane) {
    for nodes in [1, 3] {
        let says = [
            "an update was lost",
            "unit 2, thread 1: load on \"counter\"",
        ];
        find_and_replay(
            Simulation::new(3).nodes(nodes),
            |ctx, is_mended| count(ctx, 1, is_mended),
            &says,
        );
    }
}

fn a_lost_update_between_threads(_: &Lane) {
    let says = [
        "an update was lost",
        "unit 0, thread 2: load on \"counter\"",
    ];
    find_and_replay(
        Simulation::new(1),
        |ctx, is_mended| count(ctx, 2, is_mended),
        &says,
    );
}

fn workers_that_pair_different_queries(_: &Lane) {
    let program = |ctx: &Context, is_mended| {
        let (team, queue) = (ctx.team(), thread::Mutex::new(vec![10, 70]));
        let mut table = Array::<usize>::new(team, "table", 100)?;
        dash::generate(ctx, &mut table, |i| i)?;
        let work = |worker| {
            let query = queue.lock().unwrap().pop().expect("one for each worker");
            let ctx = team.context(if is_mended {
                ("query", query)
            } else {
                ("worker", worker)
            })?;
            ensure(
                dash::find_if(&ctx, &table, |&x| x >= query)? == Some(query),
                "another query's answer",
            )
        };
        on_threads(2, work).map(drop)
    };
    find_and_replay(
        Simulation::new(2),
        program,
        &["units pass different closures", "find_if on (\"worker\", "],
    );
}

/// Only a switch between `recv` and the line after it shows this one.
fn a_counter_beside_a_queue(_: &Lane) {
    let program = |ctx: &Context, is_mended| {
        let (sender, receiver) = thread::channel();
        (0..2).try_for_each(|query| sender.send(query)).unwrap();
        let receiver = thread::Mutex::new(receiver);
        let counter = AtomicUsize::new(0);
        let team = ctx.team();
        let work = |_| {
            let query: usize = receiver.lock().unwrap().recv().unwrap();
            let ctx = team.context(if is_mended {
                query
            } else {
                counter.fetch_add(1, Relaxed)
            })?;
            ensure(
                ctx.all_reduce(query, |a, b| a + b)? == 2 * query,
                "another query's answer",
            )
        };
        on_threads(2, work).map(drop)
    };
    find_and_replay(
        Simulation::new(2),
        program,
        &["another query's answer", "Receiver::recv"],
    );
}

fn names_in_opposite_orders(_: &Lane) {
    let program = |ctx: &Context, is_mended: bool| {
        // Each unit allocates in the order in which its threads happened to ask.
        let ((sender, receiver), asked) = (thread::channel(), AtomicUsize::new(0));
        on_threads(2, |t| {
            sender.send(["first", "second"][t]).unwrap();
            Ok(asked.fetch_add(1, Relaxed))
        })?;
        let mut names = Vec::from_iter(receiver.iter().take(asked.into_inner()));
        if is_mended {
            names.sort();
        }
        names
            .into_iter()
            .try_for_each(|name| Array::<u8>::new(ctx.team(), name, 9).map(drop))
    };
    let says = [
        "deadlock",
        "waits in allocate on \"first\" at",
        "waits in allocate on \"second\" at",
    ];
    find_and_replay(Simulation::new(2), program, &says);
}

fn a_second_death_during_recovery(_: &Lane) {
    let program = |ctx: &Context, is_mended: bool| {
        let attempt =
            |team: &Team| team.with_context("attempt", |ctx| ctx.all_reduce(1, |a, b| a + b));
        let (mut team, mut recoveries) = (ctx.team().clone(), 0);
        loop {
            match attempt(&team) {
                Err(error)
                    if error.kind() == ErrorKind::PeerDied && (is_mended || recoveries == 0) =>
                {
                    (team, recoveries) = (team.shrink()?, recoveries + 1);
                }
                outcome => return ensure(outcome? == team.size(), "a wrong count"),
            }
        }
    };
    find_and_replay(
        Simulation::new(4).nodes(2).deaths(2),
        program,
        &["/survivors", " dies\n"],
    );
}

fn explore_a_lost_update() -> Result<()> {
    let outcome = Simulation::new(3)
        .nodes(2)
        .explore(1000, |ctx| count(ctx, 1, false));
    println!(
        "{}",
        outcome.map_or_else(|error| error.to_string(), |()| "passed".into())
    );
    Ok(())
}

fn the_variable_replays_a_failure(lane: &Lane) {
    let job = lane.program("sim::planted::explore_a_lost_update");
    let report = job.clone().run().stdout;
    let replay = job
        .clone()
        .env("DASH_SEED", seed_in(&report).to_string())
        .run();
    assert_eq!(
        replay.assert_success().assert_stderr("alone").stdout,
        report
    );
    assert!(!replay.stderr.contains("not a setting"), "{replay}");
    job.env("DASH_SEED", "seven")
        .run()
        .assert_stdout("DASH_SEED is \"seven\"");
}
