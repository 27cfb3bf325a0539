//! Threads as programs use them: work items, tags, witnesses, services and futures, and that one's
//! error is not another's.

pub mod futures;
pub mod isolation;
pub mod items;
pub mod services;
pub mod tags;
pub mod witnesses;

use dash::{Array, Context, Distribution, Result};

/// Element `i` is `3 * i`, so the first that reaches `3 * q` is number `q`.
pub fn table(ctx: &Context, len: usize) -> Result<Array<usize>> {
    let mut table =
        Array::with_distribution(ctx.team(), "table", len, Distribution::BlockCyclic(7))?;
    dash::generate(ctx, &mut table, |i| 3 * i)?;
    Ok(table)
}

fn search(ctx: &Context, table: &Array<usize>, query: usize) -> Result<Option<usize>> {
    dash::find_if(ctx, table, |&x| x >= 3 * query)
}

fn is_last(ctx: &Context) -> bool {
    ctx.team().unit() + 1 == ctx.team().size()
}

/// Runs `work`, after which nothing of it may be left in this unit's heap.
fn without_leaks(ctx: &Context, work: impl FnOnce() -> Result<()>) -> Result<()> {
    ctx.barrier()?;
    let before = ctx.team().counters().heap_bytes;
    work()?;
    // A context's flags stay until this unit has heard that its peers have dropped theirs.
    ctx.barrier()?;
    let is_back = || ctx.team().counters().heap_bytes <= before;
    (0..1000)
        .take_while(|_| !is_back())
        .for_each(|_| crate::support::pause(10));
    assert!(
        is_back(),
        "the heap grew from {before} to {} bytes",
        ctx.team().counters().heap_bytes
    );
    Ok(())
}
