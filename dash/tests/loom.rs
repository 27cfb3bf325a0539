//! DASH in a program's own loom models. `scripts/loom` runs them.
#![cfg(loom)]

use dash::{Context, ErrorKind, GlobalMutex, Result, Shared, SharedArray, Simulation};

fn model(nodes: usize, main: fn(&Context) -> Result<()>) {
    loom::model(move || drop(Simulation::new(2).nodes(nodes).run_in_loom(main).unwrap()));
}

fn count(ctx: &Context, add: impl Fn(&Shared<u64>) -> Result<()>) -> Result<()> {
    let counter = Shared::new(ctx.team(), "counter")?;
    add(&counter)?;
    ctx.barrier()?;
    assert!(
        ctx.team().unit() == 1 || counter.load()? == 2,
        "an update was lost"
    );
    Ok(())
}

#[test]
fn loom_fetch_add_loses_nothing() {
    for nodes in [1, 2] {
        model(nodes, |ctx| {
            count(ctx, |counter| counter.fetch_add(1).map(drop))
        });
    }
}

#[test]
#[should_panic = "an update was lost"]
fn loom_finds_a_lost_update() {
    model(1, |ctx| {
        count(ctx, |counter| counter.store(counter.load()? + 1))
    });
}

#[test]
fn loom_a_mutex_excludes() {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(|| {
        let guarded = |ctx: &Context| {
            let mutex = GlobalMutex::new(ctx.team(), "mutex")?;
            count(ctx, |counter| {
                mutex.lock(|| counter.store(counter.load()? + 1))
            })
        };
        Simulation::new(2).nodes(2).run_in_loom(guarded).unwrap();
    });
}

fn signal(ctx: &Context, flushes: bool) -> Result<()> {
    let words = SharedArray::<u64>::new(ctx.team(), "words", 2)?;
    if ctx.team().unit() == 1 {
        words.wait_until(0, |flag| flag == 1)?;
        assert!(words.get(1)? == 42, "the flag came before the data");
        return Ok(());
    }
    let put = words.put_async(1, 42);
    if flushes {
        words.flush()?;
    }
    words.store(0, 1)?;
    put.wait()
}

#[test]
fn loom_a_flush_comes_before_the_flag() {
    model(2, |ctx| signal(ctx, true));
}

#[test]
#[should_panic = "the flag came before the data"]
fn loom_finds_a_missing_flush() {
    model(2, |ctx| signal(ctx, false));
}

#[test]
#[should_panic = "deadlock"]
fn loom_finds_a_deadlock() {
    model(1, |ctx| {
        ctx.team()
            .context(("mistyped", ctx.team().unit()))?
            .barrier()
    });
}

#[test]
fn loom_leaves_other_simulations_alone() {
    assert_eq!(
        dash::run_in_process(3, |ctx| ctx.all_reduce(1, |a, b| a + b)).unwrap(),
        [3; 3]
    );
    let outcome =
        Simulation::new(2).explore(10, |ctx| ctx.team().context(ctx.team().unit())?.barrier());
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Timeout);
}
