//! One seed is one outcome, time is virtual, and what the scheduler cannot see is an error.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Barrier, Mutex};
use std::time::Duration;

use dash::{
    Builder, Context, ErrorKind, GlobalMutex, HashMap, Result, Shared, Simulation, ThreadLevel,
    thread,
};
use dash_system_tests::Lane;

use super::ensure;
use crate::harness::Case;
use crate::support::{fails, on_threads};

pub const CASES: &[Case] = &[
    job!(a_seed_is_an_outcome, on = [InProcess]),
    job!(timeouts_are_in_virtual_time, on = [InProcess]),
    job!(waits_that_cannot_end_are_errors, on = [InProcess]),
    job!(an_unknown_thread_is_an_error, on = [InProcess]),
    job!(an_unseen_block_is_an_error, on = [InProcess]),
    job!(a_panic_is_reported_with_its_seed, on = [InProcess]),
    job!(results_are_compared, on = [InProcess]),
    job!(a_bad_plan_is_refused, on = [InProcess]),
    job!(the_single_thread_level_is_explored, on = [InProcess]),
];

/// All that a race can decide, and the time at the end.
fn races(ctx: &Context) -> Result<String> {
    let (team, start) = (ctx.team(), thread::now());
    let (tickets, mutex) = (
        Shared::<u64>::new(team, "tickets")?,
        GlobalMutex::new(team, "mutex")?,
    );
    let drawn = on_threads(2, |_| {
        Ok([tickets.fetch_add(1)?, mutex.lock(|| tickets.fetch_add(1))?])
    })?;
    let mut map = HashMap::<u64, u64>::new(team, "map")?;
    map.insert(ctx, (0..40).map(|key| (key, key)))?;
    let (mut pending, mut polls) = (ctx.barrier_async(), 0);
    while !pending.test() {
        polls += 1;
    }
    Ok(format!(
        "{drawn:?} {polls} {:?} {:?}",
        Vec::from_iter(map.local()),
        thread::now() - start
    ))
}

fn a_seed_is_an_outcome(_: &Lane) {
    let outcomes = |_| {
        Result::<Vec<_>>::from_iter(
            (0..60).map(|seed| Simulation::new(3).nodes(2).deterministic(seed).run(races)),
        )
    };
    // The four are each other's load.
    let rounds = on_threads(4, outcomes).unwrap();
    assert!(rounds.iter().all(|round| *round == rounds[0]));
    assert!(BTreeSet::from_iter(&rounds[0]).len() > 50);
}

fn timeouts_are_in_virtual_time(_: &Lane) {
    let late_by = |seconds| {
        let settings = Builder::new()
            .timeout(Duration::from_secs(500))
            .stall_report(Duration::from_secs(400));
        Simulation::new(2)
            .settings(settings)
            .deterministic(1)
            .run(|ctx| {
                thread::sleep(Duration::from_secs(seconds * ctx.team().unit() as u64));
                ctx.barrier()
            })
    };
    late_by(499).unwrap();
    fails(
        late_by(502),
        ErrorKind::Timeout,
        &["DASH_TIMEOUT", "unit 0 has waited 500.", "barrier", file!()],
    );
}

fn waits_that_cannot_end_are_errors(_: &Lane) {
    let simulation = Simulation::new(2)
        .nodes(2)
        .step_limit(5000)
        .deterministic(3);
    let for_a_word =
        simulation.run(|ctx| Shared::<u32>::new(ctx.team(), "word")?.wait_until(|word| word == 1));
    fails(
        for_a_word,
        ErrorKind::Timeout,
        &[
            "deadlock",
            "unit 1, thread 0 waits in wait_until on \"word\"",
            file!(),
        ],
    );

    let polling = simulation.run(|ctx| {
        let word = Shared::<u32>::new(ctx.team(), "word")?;
        while word.load()? == 0 {}
        Ok(())
    });
    fails(
        polling,
        ErrorKind::Timeout,
        &["5000 steps", "was last in load on \"word\"", "step_limit"],
    );

    let locks_in_opposite_orders = Simulation::new(1).explore(100, |_| {
        let locks = [thread::Mutex::new(()), thread::Mutex::new(())];
        on_threads(2, |t| Ok((locks[t].lock(), locks[1 - t].lock()).1.is_ok())).map(drop)
    });
    fails(
        locks_in_opposite_orders,
        ErrorKind::Timeout,
        &["deadlock", "thread 2 waits in Mutex::lock", file!()],
    );
}

/// Even if the program ignores the error of the call.
fn an_unknown_thread_is_an_error(_: &Lane) {
    let by_std = Simulation::new(2).explore(1, |ctx| {
        let team = ctx.team();
        std::thread::scope(|scope| drop(scope.spawn(|| team.context("worker")?.barrier()).join()));
        Ok(())
    });
    fails(
        by_std,
        ErrorKind::WrongThread,
        &[
            "Team::context on \"worker\"",
            file!(),
            "dash::thread::scope",
        ],
    );

    let by_rayon = Simulation::new(1).explore(1, |ctx| {
        let word = Shared::<u32>::new(ctx.team(), "word")?;
        drop(
            rayon::ThreadPoolBuilder::new()
                .num_threads(1)
                .build()
                .unwrap()
                .install(|| word.fetch_add(1)),
        );
        Ok(())
    });
    fails(
        by_rayon,
        ErrorKind::WrongThread,
        &["fetch_add on \"word\"", "rayon"],
    );
}

fn an_unseen_block_is_an_error(_: &Lane) {
    let (barrier, lock, flags) = (
        Barrier::new(2),
        Mutex::new(()),
        [AtomicBool::new(false), AtomicBool::new(false)],
    );
    let spin = |ctx: &Context| {
        flags[ctx.team().unit()].store(true, SeqCst);
        while !flags[1 - ctx.team().unit()].load(SeqCst) {
            std::hint::spin_loop();
        }
        Ok(())
    };
    let wait = |_: &Context| {
        barrier.wait();
        Ok(())
    };
    type Program<'a> = &'a (dyn Fn(&Context) -> Result<()> + Sync);
    let programs: [(Program<'_>, _); 3] = [
        (&wait, "blocks"),
        (
            &|ctx| lock.lock().map(|_held| ctx.barrier()).unwrap(),
            "blocks",
        ),
        (&spin, "spins"),
    ];
    let check = |t: usize| {
        let says = [programs[t].1, "cannot see", "dash::thread"];
        Ok(fails(
            Simulation::new(2).explore(1, programs[t].0),
            ErrorKind::WrongThread,
            &says,
        ))
    };
    on_threads(programs.len(), check).unwrap();
}

fn a_panic_is_reported_with_its_seed(_: &Lane) {
    let outcome = Simulation::new(2).explore(100, |ctx| {
        let ticket = Shared::<u32>::new(ctx.team(), "tickets")?.fetch_add(1)?;
        assert!(ticket as usize == ctx.team().unit(), "out of turn");
        ctx.barrier()
    });
    fails(
        outcome,
        ErrorKind::PeerFailed,
        &[
            "out of turn",
            "thread 0 fails\nTo replay it, set DASH_SEED=",
        ],
    );
}

fn results_are_compared(_: &Lane) {
    let by_schedule = Simulation::new(2).same_result(100, &[], |ctx| {
        ctx.broadcast(0, Shared::<u32>::new(ctx.team(), "tickets")?.fetch_add(1)?)
    });
    fails(
        by_schedule,
        ErrorKind::Mismatch,
        &["on 2 unit(s)", "returned 0", "returned 1", "DASH_SEED="],
    );

    let shares = |ctx: &Context| ctx.all_reduce(12 / ctx.team().size(), |a, b| a + b);
    assert_eq!(
        Simulation::new(2)
            .same_result(5, &[1, 3, 4], shares)
            .unwrap(),
        12
    );
    fails(
        Simulation::new(2).same_result(5, &[3, 5], shares),
        ErrorKind::Mismatch,
        &["on 5 unit(s)", "10", "12"],
    );
}

fn a_bad_plan_is_refused(_: &Lane) {
    fails(
        Simulation::new(2).deaths(1).run(Context::barrier),
        ErrorKind::InvalidArgument,
        &["deterministic"],
    );
    fails(
        Simulation::new(2).explore(0, Context::barrier),
        ErrorKind::InvalidArgument,
        &["0 schedules"],
    );
    fails(
        Simulation::new(0).deaths(1).explore(1, Context::barrier),
        ErrorKind::InvalidArgument,
        &["needs a unit"],
    );
}

/// There no service thread answers.
fn the_single_thread_level_is_explored(_: &Lane) {
    let simulation = Simulation::new(3)
        .nodes(2)
        .settings(Builder::new().thread_level(ThreadLevel::Single));
    let count = |ctx: &Context| {
        let (counter, mutex) = (
            Shared::<u32>::new(ctx.team(), "counter")?,
            GlobalMutex::new(ctx.team(), "mutex")?,
        );
        mutex.lock(|| counter.put(counter.get()? + 1))?;
        ctx.barrier()?;
        ensure(
            counter.get()? == 3 && !dash::is_threaded(),
            "an update was lost",
        )
    };
    simulation.explore(200, count).unwrap();
}
