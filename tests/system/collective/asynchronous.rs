//! One thread keeps many collectives in flight, in any order.

use std::sync::Arc;

use dash::{Array, Context, ErrorKind, Result, SharedArray};

use crate::harness::Case;
use crate::support::block_on;
use crate::support::{fails_everywhere, pause};

pub const CASES: &[Case] = &[
    case!(allocations_start_in_any_order, units = [1, 3]),
    case!(reductions_start_in_any_order, units = [1, 3]),
    case!(searches_start_in_any_order, units = [1, 3]),
    case!(a_barrier_is_pending_until_all_arrive, units = [3]),
    case!(
        futures_are_woken,
        units = [1, 2, 3],
        scheduled = [InProcess, InProcessNodes]
    ),
    case!(dropped_handles_still_take_part, units = [3]),
    case!(a_mismatch_reaches_the_handles, units = [2]),
    case!(an_operation_may_wait_for_a_get, units = [2, 3]),
];

/// `0..count` in an order of this unit's own.
fn shuffled(ctx: &Context, count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    fastrand::Rng::with_seed(ctx.team().unit() as u64).shuffle(&mut order);
    order
}

fn allocations_start_in_any_order(ctx: &Context) -> Result<()> {
    let start = |i: usize| {
        (
            i,
            Array::<usize>::new_async(ctx.team(), ("async", i), 10 + i),
        )
    };
    let mut pending: Vec<_> = shuffled(ctx, 40).into_iter().map(start).collect();
    pending.sort_by_key(|&(i, _)| i);
    for (i, allocation) in pending {
        let mut a = allocation.wait()?;
        dash::fill(ctx, &mut a, 1)?;
        assert_eq!(dash::sum(ctx, &a)?, 10 + i);
    }
    Ok(())
}

fn reductions_start_in_any_order(ctx: &Context) -> Result<()> {
    let contexts = (0..20)
        .map(|i| ctx.team().context(("async", i)))
        .collect::<Result<Vec<_>>>()?;
    let mut pending = Vec::new();
    for i in shuffled(ctx, 20) {
        pending.extend(
            [i, 100 + i].map(|value| (value, contexts[i].all_reduce_async(value, |a, b| a + b))),
        );
    }
    for (value, reduction) in pending.into_iter().rev() {
        assert_eq!(reduction.wait()?, value * ctx.team().size());
    }
    Ok(())
}

fn searches_start_in_any_order(ctx: &Context) -> Result<()> {
    let mut a =
        Array::<usize>::with_distribution(ctx.team(), "a", 100, dash::Distribution::Cyclic)?;
    dash::generate(ctx, &mut a, |i| i)?;
    let contexts = (0..12)
        .map(|i| ctx.team().context(("search", i)))
        .collect::<Result<Vec<_>>>()?;
    let start = |i: usize| {
        (
            10 * i,
            dash::find_if_async(&contexts[i], &a, move |&x| x >= 10 * i),
        )
    };
    for (wanted, search) in shuffled(ctx, 12).into_iter().map(start).collect::<Vec<_>>() {
        assert_eq!(search.wait()?, (wanted < 100).then_some(wanted));
    }
    Ok(())
}

fn a_barrier_is_pending_until_all_arrive(ctx: &Context) -> Result<()> {
    let gate = ctx.team().context("gate")?;
    if ctx.team().unit() == 0 {
        ctx.barrier()?;
        return gate.barrier_async().wait();
    }
    let mut pending = gate.barrier_async();
    pause(20);
    assert!(!pending.test());
    ctx.barrier()?;
    while !pending.test() {
        dash::thread::yield_now();
    }
    pending.wait()
}

fn futures_are_woken(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    pause(20 * me as u64);
    let mut a = block_on(Array::<usize>::new_async(ctx.team(), "future", 30))?;
    pause(20 * me as u64);
    assert_eq!(
        block_on(ctx.all_reduce_async(me, usize::max))?,
        ctx.team().size() - 1
    );
    dash::generate(ctx, &mut a, |i| i)?;
    assert_eq!(a.read(ctx, |h| block_on(h.get_async(29)))?, 29);
    block_on(ctx.barrier_async())
}

fn dropped_handles_still_take_part(ctx: &Context) -> Result<()> {
    for careless in 0..ctx.team().size() {
        let pending = ctx.all_reduce_async(1, |a, b| a + b);
        if ctx.team().unit() == careless {
            drop(pending);
        } else {
            assert_eq!(pending.wait()?, 3);
        }
    }
    ctx.barrier()
}

fn a_mismatch_reaches_the_handles(ctx: &Context) -> Result<()> {
    let pending = Array::<u8>::new_async(ctx.team(), "uneven", 1010 + ctx.team().unit());
    fails_everywhere(
        ctx,
        pending.wait(),
        ErrorKind::Mismatch,
        &["uneven", "1010", "1011"],
    )
}

/// The operation runs on whichever thread drives the engine, which must go on delivering meanwhile.
fn an_operation_may_wait_for_a_get(ctx: &Context) -> Result<()> {
    let (me, size) = (ctx.team().unit(), ctx.team().size());
    let table = Arc::new(SharedArray::<usize>::new(ctx.team(), "table", size)?);
    table.put(me, 100)?;
    ctx.barrier()?;
    for late in 0..size {
        pause(if me == late { 30 } else { 0 });
        let table = table.clone();
        let add = move |a, b| {
            a + b
                + table
                    .get_async((me + 1) % size)
                    .wait()
                    .expect("the get succeeds")
        };
        assert_eq!(
            ctx.all_reduce_async(1, add).wait()?,
            size + 100 * (size - 1)
        );
    }
    ctx.barrier()
}
