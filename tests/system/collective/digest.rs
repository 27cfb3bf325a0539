//! Calls that wait for nobody are compared later. A mismatch is always found, and names the first
//! call that differed.

use dash::{Array, Border, Context, Error, ErrorKind, Padded, Pattern, Result, Simulation};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::{argument, fails, fails_everywhere};

pub const CASES: &[Case] = &[
    case!(
        the_next_exchange_of_all_names_the_call,
        units = [2, 3],
        hosts = ["1,2,1"]
    ),
    case!(
        a_neighbour_names_the_call,
        units = [2, 4],
        hosts = ["1,2,1"]
    ),
    case!(a_receiver_names_the_call, units = [2, 3]),
    case!(
        units_that_disagree_on_the_root_do_not_hang,
        units = [2, 3],
        scheduled = [InProcess, InProcessNodes]
    ),
    case!(a_barrier_meets_an_exchange, units = [2, 3]),
    case!(a_long_run_of_calls_is_compared_whole, units = [2]),
    case!(a_mistake_of_one_unit_reaches_all, units = [2, 3]),
    case!(a_mistake_in_a_move_keeps_units_in_step, units = [2, 3]),
    case!(a_common_mistake_leaves_no_trace, units = [1, 3]),
    case!(
        an_asynchronous_call_compares_what_came_before,
        units = [2, 3]
    ),
    case!(a_failed_item_excuses_its_contexts, units = [2, 3]),
    job!(a_job_whose_last_calls_differ_fails),
    program!(end_with_different_calls),
    job!(all_hold_in_any_order, on = [InProcess]),
];

fn is_last(ctx: &Context) -> bool {
    ctx.team().unit() + 1 == ctx.team().size()
}

fn line(ctx: &Context, id: &str) -> Result<Padded<u32, 1>> {
    let units = ctx.team().size();
    Padded::new(
        ctx.team(),
        id,
        Pattern::balanced([4 * units], units)?,
        [1],
        Border::Periodic,
    )
}

/// The last unit makes another call than the others. Returns the lines of both, as an error gives
/// them.
fn part_ways(ctx: &Context, a: &mut Padded<u32, 1>) -> Result<[String; 2]> {
    let first = line!() + 2;
    if is_last(ctx) {
        dash::for_each(ctx, a, |x| *x = 1)?;
    } else {
        dash::fill(ctx, a, 1)?;
    }
    let at = |line| format!("(at {}:{line}:", file!());
    Ok([
        format!("called for_each {}", at(first)),
        format!("called fill {}", at(first + 2)),
    ])
}

fn the_next_exchange_of_all_names_the_call(ctx: &Context) -> Result<()> {
    let mut a = line(ctx, "a")?;
    dash::fill(ctx, &mut a, 0)?;
    let [ours, theirs] = part_ways(ctx, &mut a)?;
    // Unit 0 departs too, but later.
    dash::fill(
        ctx,
        &mut a.slice_mut(usize::from(ctx.team().unit() == 0)..),
        1,
    )?;
    fails_everywhere(
        ctx,
        dash::sum(ctx, &a),
        ErrorKind::Mismatch,
        &[&ours, &theirs],
    )?;

    dash::fill(ctx, &mut a.slice_mut(usize::from(is_last(ctx))..), 1)?;
    let says = ["fill", "disagree on the range", "[0..", "[1.."];
    fails_everywhere(ctx, dash::find(ctx, &a, 1), ErrorKind::Mismatch, &says)?;
    assert_eq!(dash::find(ctx, &a, 1)?, Some([0]));
    Ok(())
}

fn a_neighbour_names_the_call(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let mut a = line(ctx, "a")?;
    ctx.barrier()?;
    let [ours, theirs] = part_ways(ctx, &mut a)?;
    let outcome = a.exchange(ctx).map(drop);
    if me == 0 || me + 2 >= units {
        fails(outcome, ErrorKind::Mismatch, &[&ours, &theirs]);
    } else {
        outcome?;
    }
    dash::fill(ctx, &mut a, 2)?;
    // With two units all have heard of it.
    if units > 3 {
        fails_everywhere(ctx, ctx.barrier(), ErrorKind::Mismatch, &[&ours, &theirs])?;
    }
    let a = a.exchange(ctx)?;
    assert!(a.view().iter().all(|&cell| cell == 2));
    ctx.barrier()
}

fn a_receiver_names_the_call(ctx: &Context) -> Result<()> {
    let mut a = line(ctx, "a")?;
    let root = ctx.team().size() - 1;
    ctx.barrier()?;
    let [ours, theirs] = part_ways(ctx, &mut a)?;
    let outcome = ctx.broadcast(root, 7u8);
    if is_last(ctx) {
        assert_eq!(outcome?, 7);
    } else {
        fails(outcome, ErrorKind::Mismatch, &[&ours, &theirs]);
    }
    fails_everywhere(ctx, ctx.barrier(), ErrorKind::Mismatch, &[&ours, &theirs])?;

    let [ours, theirs] = part_ways(ctx, &mut a)?;
    let outcome = ctx.reduce(root, 1u8, |a, b| a + b);
    if is_last(ctx) {
        fails(outcome, ErrorKind::Mismatch, &[&ours, &theirs]);
    }
    fails_everywhere(ctx, ctx.barrier(), ErrorKind::Mismatch, &[&ours, &theirs])
}

fn units_that_disagree_on_the_root_do_not_hang(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let says = ["broadcast", "disagree on the root"];
    ctx.barrier()?;
    // Each waits for the next, in a ring.
    fails(
        ctx.broadcast((me + 1) % units, 1u8),
        ErrorKind::Mismatch,
        &says,
    );
    ctx.barrier()?;
    // Nobody waits.
    assert_eq!(ctx.broadcast(me, me)?, me);
    fails_everywhere(ctx, ctx.barrier(), ErrorKind::Mismatch, &says)
}

fn a_barrier_meets_an_exchange(ctx: &Context) -> Result<()> {
    let mut a = line(ctx, "a")?;
    ctx.barrier()?;
    let outcome = if is_last(ctx) {
        ctx.barrier()
    } else {
        a.exchange(ctx).map(drop)
    };
    let says = ["called barrier", "called Padded::exchange"];
    fails_everywhere(ctx, outcome, ErrorKind::Mismatch, &says)?;
    a.exchange(ctx).map(drop)
}

fn a_long_run_of_calls_is_compared_whole(ctx: &Context) -> Result<()> {
    let mut a = line(ctx, "a")?;
    for odd_one in [3, 500, 990] {
        let mut lines = None;
        for step in 0..1000 {
            if step == odd_one {
                lines = Some(part_ways(ctx, &mut a)?);
            } else {
                dash::fill(ctx, &mut a, 0)?;
            }
        }
        let [ours, theirs] = lines.expect("the step has come");
        let says = match odd_one {
            500 => ["has made 1001 calls", "no longer on record"],
            _ => [&*ours, &*theirs],
        };
        fails_everywhere(ctx, ctx.barrier(), ErrorKind::Mismatch, &says)?;
    }
    Ok(())
}

fn a_mistake_of_one_unit_reaches_all(ctx: &Context) -> Result<()> {
    let mut a = Array::<u8>::new(ctx.team(), "a", 6)?;
    let outcome = dash::fill(ctx, &mut a.slice_mut(..6 + usize::from(is_last(ctx))), 1);
    if is_last(ctx) {
        fails(outcome, ErrorKind::OutOfBounds, &["fill", "0..7"]);
        assert!(a.local().iter().all(|&element| element == 0));
    } else {
        outcome?;
    }
    fails_everywhere(
        ctx,
        dash::sum(ctx, &a),
        ErrorKind::OutOfBounds,
        &["in fill", file!(), "0..7"],
    )
}

/// The others wait in the call that fails at once on the last unit.
fn a_mistake_in_a_move_keeps_units_in_step(ctx: &Context) -> Result<()> {
    let units = ctx.team().size();
    let blocked = Array::<u8>::new(ctx.team(), "blocked", 6)?;
    let pattern = Pattern::new([6], dash::Distribution::Cyclic, units)?;
    let mut cyclic = Array::<u8>::with_pattern(ctx.team(), "cyclic", pattern)?;
    let source = blocked.slice(..6 + usize::from(is_last(ctx)));
    let is_in_step = || -> Result<()> {
        for round in 0..3 {
            assert_eq!(ctx.all_reduce(round, |a, b| a + b)?, round * units);
        }
        Ok(())
    };

    let copied = dash::copy(ctx, &source, &mut cyclic);
    fails(copied, ErrorKind::OutOfBounds, &["0..7"]);
    fails(ctx.barrier(), ErrorKind::OutOfBounds, &["0..7"]);
    is_in_step()?;

    // Several mistakes in a row, of which the first moves nothing, and then a phase.
    let touched = dash::zip(ctx, &source, |_| ());
    assert_eq!(touched.is_err(), is_last(ctx));
    for _ in 0..2 {
        let zipped = dash::zip(ctx, (&mut cyclic, &source), |(to, from)| *to = from);
        fails(zipped, ErrorKind::OutOfBounds, &["0..7"]);
    }
    let read = blocked.read(ctx, |blocked| blocked.get(0));
    fails(read, ErrorKind::OutOfBounds, &["0..7"]);
    is_in_step()?;

    // Here all units meet in the call with the mistake, so none may make it again.
    let call = dash::plumbing::Call::new("both steps", &[]);
    let both = call.scope(ctx, || call.check(ctx, dash::zip(ctx, &source, |_| ())));
    fails(both, ErrorKind::OutOfBounds, &["0..7"]);
    is_in_step()
}

fn a_common_mistake_leaves_no_trace(ctx: &Context) -> Result<()> {
    let mut a = line(ctx, "a")?;
    fails(
        dash::fill(ctx, &mut a.slice_mut(..99), 1),
        ErrorKind::OutOfBounds,
        &["0..99"],
    );
    fails(
        ctx.broadcast(99, 0u8),
        ErrorKind::OutOfBounds,
        &["the root"],
    );
    a.exchange(ctx)?;
    assert_eq!(dash::sum(ctx, &a)?, 0);
    Ok(())
}

fn an_asynchronous_call_compares_what_came_before(ctx: &Context) -> Result<()> {
    let mut a = line(ctx, "a")?;
    let [ours, theirs] = part_ways(ctx, &mut a)?;
    let first = ctx.barrier_async();
    dash::fill(ctx, &mut a, 0)?;
    let second = ctx.barrier_async();
    dash::fill(ctx, &mut a, 0)?;
    second.wait()?;
    fails_everywhere(ctx, first.wait(), ErrorKind::Mismatch, &[&ours, &theirs])
}

/// Units leave a failed item at different calls, and that must not fail the job at its end.
fn a_failed_item_excuses_its_contexts(ctx: &Context) -> Result<()> {
    let results = dash::par_map(ctx, 0..2, |ctx, fails_before_opening| {
        let mut a = Array::<u8>::new(ctx.team(), "a", 6)?;
        let fail_if = |now: bool| {
            if now && is_last(ctx) {
                Err(Error::other("bad"))
            } else {
                Ok(())
            }
        };
        fail_if(fails_before_opening == 1)?;
        let inner = ctx.team().context("inner")?;
        dash::fill(&inner, &mut a, 1)?;
        fail_if(true)?;
        dash::fill(&inner, &mut a, 2)
    })?;
    assert!(results.iter().all(|result| {
        result
            .as_ref()
            .is_err_and(|error| error.to_string().contains("bad"))
    }));
    Ok(())
}

/// Ways to end a job in which only the ends of the contexts can show a mismatch, each with what the
/// error must say.
const ENDINGS: [&str; 5] = [
    "called for_each",
    "made no such call",
    "made no such call",
    "made no such call",
    "disagree on the root",
];

fn end_differently(ctx: &Context, way: usize) -> Result<()> {
    let mut a = line(ctx, "a")?;
    match way {
        0 => part_ways(ctx, &mut a).map(drop),
        1 if is_last(ctx) => dash::fill(ctx, &mut a, 1),
        // The others never make the context.
        2 if is_last(ctx) => dash::fill(&ctx.team().context("side")?, &mut a, 1),
        // The context is dropped long before the end.
        3 => {
            let side = ctx.team().context("side")?;
            if !is_last(ctx) {
                dash::fill(&side, &mut a, 1)?;
            }
            drop(side);
            ctx.barrier()
        }
        4 => {
            ctx.barrier()?;
            ctx.broadcast(ctx.team().unit(), 0u8).map(drop)
        }
        _ => Ok(()),
    }
}

fn a_job_whose_last_calls_differ_fails(lane: &Lane) {
    for (way, says) in ENDINGS.into_iter().enumerate() {
        let job = lane.program("collective::digest::end_with_different_calls");
        let outcome = job.ranks(3).arg(way.to_string()).run();
        outcome.assert_failure().assert_stdout("Mismatch");
        assert_eq!(outcome.stderr.matches(says).count(), 1, "{outcome}");
    }
}

fn end_with_different_calls() -> Result<()> {
    let outcome = dash::run(|ctx| end_differently(ctx, argument(0)));
    println!(
        "{:?}",
        outcome.as_ref().expect_err("it fails on every unit").kind()
    );
    outcome
}

fn all_hold_in_any_order(_: &Lane) {
    let cases = [
        the_next_exchange_of_all_names_the_call,
        a_neighbour_names_the_call,
        a_receiver_names_the_call,
        units_that_disagree_on_the_root_do_not_hang,
        a_mistake_of_one_unit_reaches_all,
        a_common_mistake_leaves_no_trace,
        an_asynchronous_call_compares_what_came_before,
        a_failed_item_excuses_its_contexts,
    ];
    for case in cases {
        Simulation::new(4).nodes(2).explore(30, case).unwrap();
    }
    Simulation::new(3)
        .nodes(2)
        .explore(30, a_barrier_meets_an_exchange)
        .unwrap();
    for (way, says) in ENDINGS.into_iter().enumerate() {
        for seed in 0..20 {
            let job = Simulation::new(5).nodes(2).deterministic(seed);
            fails(
                job.run(|ctx| end_differently(ctx, way)),
                ErrorKind::Mismatch,
                &[says, file!()],
            );
        }
    }
}
