//! Small collectives cost a unit O(log P) messages. `scripts/bench --counts` prints the whole table.

use dash::{Array, Builder, Context, Result, Simulation};
use dash_system_tests::Lane;

use crate::harness::Case;

pub const CASES: &[Case] = &[job!(messages_grow_with_the_logarithm, on = [InProcess])];

fn messages_grow_with_the_logarithm(_: &Lane) {
    for units in [2usize, 13, 64, 256] {
        let doublings = u64::from(units.next_power_of_two().ilog2());
        let sent = Simulation::new(units).nodes(units).settings(Builder::new().threads(1)).run(count).unwrap();
        let most = [0, 1, 2].map(|operation| sent.iter().map(|unit| unit[operation]).max().unwrap_or(0));
        let limits = [2, 2, 4].map(|each| each * doublings);
        assert!(most.iter().zip(limits).all(|(sent, limit)| (1..=limit).contains(sent)), "{most:?} on {units} units");
    }
}

/// The messages of a barrier, an all-reduce, and an allocation with its release.
fn count(ctx: &Context) -> Result<[u64; 3]> {
    let messages = |operation: &dyn Fn() -> Result<()>| {
        ctx.barrier()?;
        let before = ctx.team().counters().messages_sent;
        operation().map(|()| ctx.team().counters().messages_sent - before)
    };
    let sent = [
        messages(&|| ctx.barrier())?,
        messages(&|| ctx.all_reduce(1u64, |a, b| a + b).map(drop))?,
        messages(&|| Array::<u64>::new(ctx.team(), "scratch", 1024).map(drop))?,
    ];
    ctx.barrier().map(|()| sent)
}
