//! How many units of other nodes a node talks to in barriers, all-reduces and broadcasts.

use dash::{Context, Result};

use crate::placement::{print_header, print_lines};

/// In `u64`: one that rides on the header, one just too long for that, and one of many blocks.
const LENGTHS: [usize; 3] = [1, 2049, 1 << 16];

/// Returns the number of misses.
pub fn print() -> Result<usize> {
    print_header("Network partners, on the worst node");
    print_lines(
        ["barriers, all-reduces and broadcasts together"],
        |placement| {
            let counts = placement
                .simulation()
                .run(|world| partners(&placement.context(world)?))?;
            let worst: u64 = counts
                .chunks(placement.per_node)
                .map(|node| node.iter().sum())
                .max()
                .unwrap_or(0);
            Ok([(
                worst.to_string(),
                worst <= 2 * u64::from(placement.nodes().ilog2()) + 2,
            )])
        },
    )
}

/// Since the start of the job, so the making of the team counts too.
fn partners(ctx: &Context) -> Result<u64> {
    ctx.barrier()?;
    for len in LENGTHS {
        let mut values = vec![1u64; len];
        ctx.all_reduce_slice(&mut values, |a, b| a + b)?;
        ctx.broadcast_slice(5, &mut values)?;
        assert!(values.iter().all(|&sum| sum == ctx.team().size() as u64));
    }
    Ok(ctx.team().counters().far_partners)
}
