//! Teams, contexts and arrays may go in any order.

use dash::{Array, Builder, Context, ErrorKind, Result, SharedArray};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::{fails, pause};

pub const CASES: &[Case] = &[
    case!(contexts_and_arrays_outlive_their_team, units = [1, 3]),
    case!(destroy_names_what_is_alive, units = [1, 3]),
    case!(units_drop_in_any_order_on_any_thread, units = [3]),
    case!(dropping_a_context_settles_its_pending_work, units = [2]),
    job!(things_outlive_run, on = [Alone, OneHost, TwoHosts]),
    program!(use_things_after_run),
    job!(leaks_are_listed_when_asked, on = [OneHost]),
    program!(leak),
];

fn contexts_and_arrays_outlive_their_team(ctx: &Context) -> Result<()> {
    let team = ctx.split(0, 0)?;
    let (inner, mut a) = (team.context("inner")?, Array::<u64>::new(&team, "a", 9)?);
    let name = team.name().to_owned();
    drop(team);
    dash::fill(&inner, &mut a, 2)?;
    assert_eq!(a.read(&inner, |h| h.get(8))?, 2);
    assert_eq!(inner.team().name(), name);
    assert_eq!(
        dash::sum(&inner, &Array::<u64>::new(inner.team(), "b", 9)?)?,
        0
    );
    Ok(())
}

fn destroy_names_what_is_alive(ctx: &Context) -> Result<()> {
    let team = ctx.split(0, 0)?;
    let array = Array::<u64>::new(&team, "ballast", 9)?;
    let context = team.context("straggler")?;
    // One unit's leftovers are enough to stop all.
    let leftovers = (team.unit() + 1 == team.size()).then_some((
        array,
        context,
        SharedArray::<u8>::new_local(&team, 1)?,
    ));
    fails(
        team.context("destroy")?.destroy_team(),
        ErrorKind::StillAlive,
        &["ballast", "straggler", "local to unit"],
    );
    assert_eq!(
        team.context("intact")?.all_reduce(1, |a, b| a + b)?,
        team.size()
    );
    drop(leftovers);
    team.context("destroy")?.destroy_team()?;
    assert!(Array::<u64>::new(&team, "late", 9).is_err());
    ctx.barrier()
}

fn units_drop_in_any_order_on_any_thread(ctx: &Context) -> Result<()> {
    let mut order = fastrand::Rng::with_seed(ctx.team().unit() as u64);
    let before = ctx.team().counters().heap_bytes;
    for _ in 0..20 {
        let team = ctx.split(0, 0)?;
        let mut things: Vec<Box<dyn Send>> = vec![Box::new(team.context("idle")?)];
        for i in 0..4 {
            things.push(Box::new(Array::<u64>::new(&team, i, 10_000)?));
        }
        things.push(Box::new(team));
        order.shuffle(&mut things);
        dash::thread::scope(|scope| {
            things
                .into_iter()
                .for_each(|thing| drop(scope.spawn(move || drop(thing))))
        });
    }
    // A context's flags stay until this unit has heard that its peers have dropped theirs.
    ctx.barrier()?;
    let is_back = || ctx.team().counters().heap_bytes <= before;
    (0..1000).take_while(|_| !is_back()).for_each(|_| pause(10));
    assert!(
        is_back(),
        "the heap grew from {before} to {} bytes",
        ctx.team().counters().heap_bytes
    );
    Ok(())
}

fn dropping_a_context_settles_its_pending_work(ctx: &Context) -> Result<()> {
    let inner = ctx.team().context("abandoned")?;
    let done = inner.all_reduce_async(1, |a, b| a + b);
    inner.barrier()?;
    if ctx.team().unit() == 0 {
        let lonely = inner.barrier_async();
        drop(inner);
        fails(lonely.wait(), ErrorKind::Cancelled, &["abandoned"]);
        assert_eq!(done.wait()?, 2);
        ctx.barrier()
    } else {
        assert_eq!(done.wait()?, 2);
        ctx.barrier()
    }
}

fn things_outlive_run(lane: &Lane) {
    lane.program("engine::lifetimes::use_things_after_run")
        .ranks(2)
        .run()
        .assert_success();
}

fn use_things_after_run() -> Result<()> {
    let (ctx, mut a) = dash::run(|ctx| {
        let mut a = Array::<u64>::new(ctx.team(), "survivor", 1 << 16)?;
        dash::fill(ctx, &mut a, 7)?;
        Result::Ok((ctx.team().context("survivor")?, a))
    })?;
    assert!(a.local().iter().all(|&x| x == 7));
    a.local_mut().fill(8);
    fails(ctx.barrier(), ErrorKind::ShutDown, &[]);
    fails(a.read(&ctx, |h| h.get(0)), ErrorKind::ShutDown, &[]);
    fails(
        Array::<u64>::new(ctx.team(), "late", 1),
        ErrorKind::ShutDown,
        &[],
    );
    Ok(())
}

fn leaks_are_listed_when_asked(lane: &Lane) {
    let job = lane.program("engine::lifetimes::leak").ranks(2);
    let quiet = job.run();
    assert!(
        !quiet.assert_success().stderr.contains("forgotten"),
        "{quiet}"
    );
    let asked = job.env("DASH_REPORT_LEAKS", "on").run();
    asked
        .assert_success()
        .assert_stderr("forgotten array")
        .assert_stderr("forgotten context")
        .assert_stderr("local to unit");
    assert!(!asked.stderr.contains("tidy"), "{asked}");
}

fn leak() -> Result<()> {
    Builder::new().run(|ctx| {
        drop(Array::<u64>::new(ctx.team(), "tidy", 10)?);
        std::mem::forget(Array::<u64>::new(ctx.team(), "forgotten array", 10)?);
        std::mem::forget(SharedArray::<u64>::new_local(ctx.team(), 10)?);
        std::mem::forget(ctx.team().context("forgotten context")?);
        Ok(())
    })
}
