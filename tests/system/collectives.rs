//! The collectives of a context, against serial results.

use dash::{Context, Result};

use crate::harness::Case;
use crate::support::on_threads;

const TINY_BLOCKS: [(&str, &str); 1] = [("DASH_BLOCK_BYTES", "7")];

pub const CASES: &[Case] = &[
    case!(reductions_keep_unit_order, units = [1, 2, 3, 4]),
    case!(reductions_keep_unit_order, units = [5, 6, 7, 13], on = [InProcess, InProcessNodes]),
    case!(values_move_from_and_to_every_root, units = [1, 2, 3, 4]),
    case!(values_move_from_and_to_every_root, units = [5, 6, 7, 13], on = [InProcess, InProcessNodes]),
    case!(varying_counts, units = [1, 3, 4]),
    case!(varying_counts, units = [3], env = TINY_BLOCKS),
    case!(short_slices, units = [1, 2, 3, 4]),
    case!(short_slices, units = [3], env = TINY_BLOCKS),
    case!(short_slices, units = [6], env = TINY_BLOCKS, on = [InProcess, InProcessNodes]),
    case!(long_slices_on_several_threads, units = [2, 3]),
    case!(wide_values, units = [3]),
];

/// The map x -> ax + b. Composing them is associative but does not commute.
type Affine = [u64; 2];

fn then([a, b]: Affine, [c, d]: Affine) -> Affine {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn map_of(unit: usize, index: usize) -> Affine {
    [(2 * (unit + index) + 3) as u64, (unit * unit + 7 * index + 1) as u64]
}

fn composed(units: usize, index: usize) -> Option<Affine> {
    (0..units).map(|unit| map_of(unit, index)).reduce(then)
}

fn reductions_keep_unit_order(ctx: &Context) -> Result<()> {
    let (me, size) = (ctx.team().unit(), ctx.team().size());
    let mine = map_of(me, 0);
    assert_eq!(Some(ctx.all_reduce(mine, then)?), composed(size, 0));
    assert_eq!(Some(ctx.scan(mine, then)?), composed(me + 1, 0));
    assert_eq!(ctx.exclusive_scan(mine, then)?, composed(me, 0));
    for root in 0..size {
        assert_eq!(ctx.reduce(root, mine, then)?, composed(size, 0).filter(|_| me == root));
    }
    Ok(())
}

fn values_move_from_and_to_every_root(ctx: &Context) -> Result<()> {
    let (me, size) = (ctx.team().unit(), ctx.team().size());
    let row = |unit: usize| (0..size).map(|to| 100 * unit + to).collect::<Vec<_>>();
    let column = |unit: usize| (0..size).map(|from| 100 * from + unit).collect::<Vec<_>>();
    assert_eq!(ctx.all_gather(100 * me)?, column(0));
    assert_eq!(ctx.all_to_all(&row(me))?, column(me));
    for root in 0..size {
        assert_eq!(ctx.broadcast(root, 100 * me)?, 100 * root);
        assert_eq!(ctx.gather(root, 100 * me)?, (me == root).then(|| column(0)));
        assert_eq!(ctx.scatter(root, &if me == root { row(root) } else { Vec::new() })?, 100 * root + me);
    }
    Ok(())
}

fn varying_counts(ctx: &Context) -> Result<()> {
    let (me, size) = (ctx.team().unit(), ctx.team().size());
    let parcel = |from: usize, to: usize| -> Vec<u16> {
        (0..[0, 1, 100, 7][(from + 2 * to) % 4]).map(|i| (1000 * from + 200 * to + i) as u16).collect()
    };
    let from = |unit| (0..size).map(|to| parcel(unit, to)).collect::<Vec<_>>();
    let to = |unit| (0..size).map(|from| parcel(from, unit)).collect::<Vec<_>>();
    assert_eq!(ctx.all_to_all_varying(&from(me))?, to(me));
    assert_eq!(ctx.all_gather_varying(&parcel(me, 0))?, to(0));
    for root in 0..size {
        assert_eq!(ctx.gather_varying(root, &parcel(me, root))?, (me == root).then(|| to(root)));
        assert_eq!(ctx.scatter_varying(root, &if me == root { from(root) } else { Vec::new() })?, parcel(root, me));
    }
    Ok(())
}

fn check_slices(ctx: &Context, len: usize) -> Result<()> {
    let (me, size) = (ctx.team().unit(), ctx.team().size());
    let slice_of = |unit| (0..len).map(|i| map_of(unit, i)).collect::<Vec<_>>();
    let expected: Vec<Affine> = (0..len).filter_map(|i| composed(size, i)).collect();
    let root = len % size;

    let mut values = slice_of(me);
    ctx.all_reduce_slice(&mut values, then)?;
    assert!(values == expected, "all_reduce_slice of {len}");

    let mut values = slice_of(me);
    ctx.reduce_slice(root, &mut values, then)?;
    assert!(values == if me == root { expected } else { slice_of(me) }, "reduce_slice of {len}");

    let mut values = slice_of(me);
    ctx.broadcast_slice(root, &mut values)?;
    assert!(values == slice_of(root), "broadcast_slice of {len}");
    Ok(())
}

fn short_slices(ctx: &Context) -> Result<()> {
    [0, 1, 2, 13, 100].into_iter().try_for_each(|len| check_slices(ctx, len))
}

fn long_slices_on_several_threads(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    on_threads(3, |t| check_slices(&team.context(("long", t))?, [16_384, 16_385, 200_003][t]))?;
    Ok(())
}

fn wide_values(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit() as u64;
    let add = |a: [u64; 1000], b: [u64; 1000]| std::array::from_fn(|i| a[i] + b[i]);
    assert_eq!(ctx.all_reduce([me + 1; 1000], add)?, [6; 1000]);
    assert_eq!(ctx.broadcast(2, [me; 1000])?, [2; 1000]);
    Ok(())
}
