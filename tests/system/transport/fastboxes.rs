//! Posts between the units of a node, once a context has made enough of them to use shared memory.

use dash::{Array, Border, Context, ErrorKind, GhostPlan, Padded, Pattern, Result, Shared};

use crate::harness::Case;
use crate::support::{fails, pause};

pub const CASES: &[Case] = &[
    case!(
        a_root_runs_ahead_with_posts_of_any_length,
        units = [2, 3],
        scheduled = [InProcess]
    ),
    case!(exchanges_nest, units = [2], scheduled = [InProcess]),
    case!(
        a_small_step_only_stores,
        units = [2],
        on = [InProcess, OneHost]
    ),
    case!(a_sleeping_neighbour_is_woken, units = [2]),
    case!(
        a_mistake_is_still_found,
        units = [2, 3],
        scheduled = [InProcess]
    ),
    case!(
        their_memory_comes_back,
        units = [2],
        on = [InProcess, OneHost]
    ),
];

fn ring(ctx: &Context, id: &str) -> Result<Padded<usize, 1>> {
    let units = ctx.team().size();
    Padded::new(
        ctx.team(),
        id,
        Pattern::balanced([2 * units], units)?,
        [1],
        Border::Periodic,
    )
}

fn step(ctx: &Context, ring: &mut Padded<usize, 1>, value: usize) -> Result<()> {
    dash::fill(ctx, ring, value)?;
    assert!(ring.exchange(ctx)?.view().iter().all(|&cell| cell == value));
    Ok(())
}

/// The slots fill up, so posts go now there and now as messages, and longer ones need new slots.
fn a_root_runs_ahead_with_posts_of_any_length(ctx: &Context) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..600 {
        let len = [1, 3, 100, 109, 1000, 7000][random.usize(..1 + round / 100)];
        let root = round / 150 % 2;
        if round % 50 == 0 && ctx.team().unit() != root {
            pause(1);
        }
        let mut words = vec![if ctx.team().unit() == root { round } else { 0 }; len];
        ctx.broadcast_slice(root, &mut words)?;
        assert!(words.iter().all(|&word| word == round));
    }
    Ok(())
}

/// The inner exchanges are over first, and must not free the outer one's slot.
fn exchanges_nest(ctx: &Context) -> Result<()> {
    let mut outer = ring(ctx, "outer")?;
    let mut inner = ring(ctx, "inner")?;
    for round in 0..8 {
        dash::fill(ctx, &mut outer, round)?;
        let work = |_: [&_; 1]| (100..110).try_for_each(|value| step(ctx, &mut inner, value));
        let ([outer], worked) = dash::exchange_while(ctx, [&mut outer], work)?;
        worked?;
        assert!(outer.view().iter().all(|&cell| cell == round));
    }
    Ok(())
}

/// A neighbour that slept would be woken by a message, so both have posted before either waits.
fn a_small_step_only_stores(ctx: &Context) -> Result<()> {
    let posts = Shared::<u64>::new(ctx.team(), "posts")?;
    let mut grid = ring(ctx, "grid")?;
    let mut next = ring(ctx, "next")?;
    let mut counts = Vec::new();
    for round in 1..=60 {
        let meet = |_: [&_; 1]| {
            counts.push(ctx.team().counters());
            posts.fetch_add(1)?;
            while posts.load()? < 2 * round {
                pause(1);
            }
            Result::Ok(())
        };
        let ([cells], met) = dash::exchange_while(ctx, [&mut grid], meet)?;
        met?;
        let operands = (cells.taps([[-1], [1]]), &mut next);
        dash::zip(ctx, operands, |([left, right], out)| *out = left.max(right))?;
        std::mem::swap(&mut grid, &mut next);
    }
    let sent_and_stored = |from: usize, to: usize| {
        (
            counts[to].messages_sent - counts[from].messages_sent,
            counts[to].stored_messages - counts[from].stored_messages,
        )
    };
    // The first posts come before the fastbox.
    let (sent, stored) = sent_and_stored(0, 19);
    assert!(stored < sent);
    assert_eq!(sent_and_stored(19, 59), (40, 40));
    Ok(())
}

/// The last pause is long enough for a knock too.
fn a_sleeping_neighbour_is_woken(ctx: &Context) -> Result<()> {
    let mut ring = ring(ctx, "ring")?;
    for (value, milliseconds) in [0, 0, 0, 0, 0, 60, 0, 300, 0].into_iter().enumerate() {
        if ctx.team().unit() == 1 {
            pause(milliseconds);
        }
        step(ctx, &mut ring, value)?;
    }
    Ok(())
}

/// Unit 1 passes a wrong buffer, and so sends nothing. Then it takes another array.
fn a_mistake_is_still_found(ctx: &Context) -> Result<()> {
    let is_wrong = ctx.team().unit() == 1;
    let values = Array::<u8>::new(ctx.team(), "values", ctx.team().size())?;
    let plan = GhostPlan::new(ctx, values.pattern(), 0..values.len())?;
    let mut ghosts = vec![0; plan.ghost_len()];
    for _ in 0..6 {
        plan.fetch(ctx, values.local(), &mut ghosts)?;
    }
    let outcome = plan.fetch(ctx, values.local(), &mut ghosts[usize::from(is_wrong)..]);
    fails(outcome, ErrorKind::InvalidArgument, &["unit 1 passed"]);
    ctx.barrier()?;

    let mut rings = [ring(ctx, "a")?, ring(ctx, "b")?];
    for value in 0..6 {
        step(ctx, &mut rings[0], value)?;
    }
    let outcome = rings[usize::from(is_wrong)].exchange(ctx).map(drop);
    fails(outcome, ErrorKind::Mismatch, &["\"a\"", "\"b\"", file!()]);
    Ok(())
}

fn their_memory_comes_back(ctx: &Context) -> Result<()> {
    let heap_bytes = || ctx.team().counters().heap_bytes;
    let before = heap_bytes();
    for round in 0..40 {
        let side = ctx.team().context(("side", round))?;
        for turn in 0..8 {
            side.broadcast_slice(turn % 2, &mut [0u8; 50_000])?;
        }
        assert!(heap_bytes() > before + 100_000);
    }
    for _ in 0..1000 {
        if heap_bytes() <= before {
            break;
        }
        pause(10);
    }
    assert!(heap_bytes() <= before);
    ctx.barrier()
}
