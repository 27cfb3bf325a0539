//! The collectives of a context, against serial results.

use dash::{Builder, Context, ErrorKind, Result, Simulation};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::{fails_everywhere, on_threads};

const TINY_BLOCKS: [(&str, &str); 1] = [("DASH_BLOCK_BYTES", "7")];

pub const CASES: &[Case] = &[
    case!(reductions_keep_unit_order, units = [1, 2, 3, 4]),
    case!(
        reductions_keep_unit_order,
        units = [5, 6, 7, 13],
        on = [InProcess, InProcessNodes]
    ),
    case!(values_move_from_and_to_every_root, units = [1, 2, 3, 4]),
    case!(
        values_move_from_and_to_every_root,
        units = [5, 6, 7, 13],
        on = [InProcess, InProcessNodes]
    ),
    case!(varying_counts, units = [1, 3, 4]),
    case!(varying_counts, units = [3], env = TINY_BLOCKS),
    case!(short_slices, units = [1, 2, 3, 4]),
    case!(short_slices, units = [3], env = TINY_BLOCKS),
    case!(
        short_slices,
        units = [6],
        env = TINY_BLOCKS,
        on = [InProcess, InProcessNodes]
    ),
    case!(long_slices_on_several_threads, units = [2, 3]),
    case!(wide_values, units = [3]),
    case!(buffers_are_filled, units = [1, 2, 3, 4]),
    case!(
        buffers_are_filled,
        units = [3],
        env = TINY_BLOCKS,
        on = [InProcess, InProcessNodes]
    ),
    case!(
        a_wrong_buffer_fails_everywhere_and_changes_none,
        units = [3]
    ),
    case!(sparse_parts_reach_their_units, units = [1, 2, 4]),
    case!(
        every_collective,
        units = [2, 5],
        hosts = ["1,3,2", "3,2,2:round-robin"]
    ),
    job!(any_placement_gives_the_same_results, on = [InProcess]),
];

/// The map x -> ax + b. Composing them is associative but does not commute.
type Affine = [u64; 2];

fn then([a, b]: Affine, [c, d]: Affine) -> Affine {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn map_of(unit: usize, index: usize) -> Affine {
    [
        (2 * (unit + index) + 3) as u64,
        (unit * unit + 7 * index + 1) as u64,
    ]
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
        assert_eq!(
            ctx.reduce(root, mine, then)?,
            composed(size, 0).filter(|_| me == root)
        );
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
        assert_eq!(
            ctx.scatter(root, &if me == root { row(root) } else { Vec::new() })?,
            100 * root + me
        );
    }
    Ok(())
}

fn varying_counts(ctx: &Context) -> Result<()> {
    let (me, size) = (ctx.team().unit(), ctx.team().size());
    let parcel = |from: usize, to: usize| -> Vec<u16> {
        (0..[0, 1, 100, 7][(from + 2 * to) % 4])
            .map(|i| (1000 * from + 200 * to + i) as u16)
            .collect()
    };
    let from = |unit| (0..size).map(|to| parcel(unit, to)).collect::<Vec<_>>();
    let to = |unit| (0..size).map(|from| parcel(from, unit)).collect::<Vec<_>>();
    assert_eq!(ctx.all_to_all_varying(&from(me))?, to(me));
    assert_eq!(ctx.all_gather_varying(&parcel(me, 0))?, to(0));
    for root in 0..size {
        assert_eq!(
            ctx.gather_varying(root, &parcel(me, root))?,
            (me == root).then(|| to(root))
        );
        assert_eq!(
            ctx.scatter_varying(root, &if me == root { from(root) } else { Vec::new() })?,
            parcel(root, me)
        );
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
    assert!(
        values == if me == root { expected } else { slice_of(me) },
        "reduce_slice of {len}"
    );

    let mut values = slice_of(me);
    ctx.broadcast_slice(root, &mut values)?;
    assert!(values == slice_of(root), "broadcast_slice of {len}");
    Ok(())
}

fn short_slices(ctx: &Context) -> Result<()> {
    [0, 1, 2, 13, 100]
        .into_iter()
        .try_for_each(|len| check_slices(ctx, len))
}

fn long_slices_on_several_threads(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    on_threads(3, |t| {
        check_slices(&team.context(("long", t))?, [16_384, 16_385, 200_003][t])
    })?;
    Ok(())
}

fn wide_values(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit() as u64;
    let add = |a: [u64; 1000], b: [u64; 1000]| std::array::from_fn(|i| a[i] + b[i]);
    assert_eq!(ctx.all_reduce([me + 1; 1000], add)?, [6; 1000]);
    assert_eq!(ctx.broadcast(2, [me; 1000])?, [2; 1000]);
    Ok(())
}

/// Lengths that travel with the header, and that follow it in one block or several.
const LENGTHS: [usize; 4] = [0, 3, 9000, 70_001];

fn part(from: usize, to: usize, len: usize) -> Vec<u32> {
    let mut part = vec![(100 * from + to) as u32; len];
    part.iter_mut()
        .enumerate()
        .step_by(97)
        .for_each(|(i, value)| *value += 10_000 * i as u32);
    part
}

fn buffers_are_filled(ctx: &Context) -> Result<()> {
    let (me, size) = (ctx.team().unit(), ctx.team().size());
    let lengths = if ctx.team().info().block_bytes < 100 {
        &LENGTHS[..3]
    } else {
        &LENGTHS
    };
    for (turn, &len) in lengths.iter().enumerate() {
        let root = turn % size;
        let from = |unit| Vec::from_iter((0..size).map(|to| part(unit, to, len))).concat();
        let to = |unit| Vec::from_iter((0..size).map(|from| part(from, unit, len))).concat();
        let (mut all, mut mine) = (vec![1; size * len], vec![1; len]);
        ctx.all_to_all_into(&from(me), &mut all)?;
        assert!(all == to(me), "all_to_all_into of {len}");
        ctx.all_gather_into(&part(me, 50, len), &mut all)?;
        assert!(all == to(50), "all_gather_into of {len}");
        ctx.gather_into(root, &part(me, 60, len), &mut all)?;
        assert!(
            all == to(if me == root { 60 } else { 50 }),
            "gather_into of {len}"
        );
        ctx.scatter_into(root, &from(me), &mut mine)?;
        assert!(mine == part(root, me, len), "scatter_into of {len}");
    }

    let (root, mut received) = (size - 1, vec![1; 5]);
    let uneven = |from: usize, to: usize| part(from, to, lengths[(from + 3 * to) % lengths.len()]);
    let joined =
        |parts: Vec<Vec<u32>>| (parts.concat(), Vec::from_iter(parts.iter().map(Vec::len)));
    let (send, counts) = joined((0..size).map(|to| uneven(me, to)).collect());
    let to = |unit| joined((0..size).map(|from| uneven(from, unit)).collect());
    let got = ctx.all_to_all_varying_into(&send, &counts, &mut received)?;
    assert!((received.clone(), got) == to(me), "all_to_all_varying_into");
    let got = ctx.all_gather_varying_into(&uneven(me, 50), &mut received)?;
    assert!((received.clone(), got) == to(50), "all_gather_varying_into");
    let got = ctx.gather_varying_into(root, &uneven(me, 61), &mut received)?;
    assert!(
        got.map(|got| (received.clone(), got)) == (me == root).then(|| to(61)),
        "gather_varying_into"
    );
    ctx.scatter_varying_into(root, &send, &counts, &mut received)?;
    assert!(received == uneven(root, me), "scatter_varying_into");
    Ok(())
}

fn a_wrong_buffer_fails_everywhere_and_changes_none(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    for len in [2, 5000, 70_000] {
        let (send, mut all, extra) = (
            vec![me as u32; 3 * len],
            vec![9u32; 3 * len + 3],
            usize::from(me == 2),
        );
        let outcome = ctx.all_gather_into(&send[..len], &mut all[..3 * len + extra]);
        fails_everywhere(
            ctx,
            outcome,
            ErrorKind::InvalidArgument,
            &["`all`", "unit 2"],
        )?;
        let outcome = ctx.all_gather_into(&send[..len + extra], &mut all[..3 * (len + extra)]);
        fails_everywhere(ctx, outcome, ErrorKind::Mismatch, &["length"])?;
        let outcome = ctx.all_to_all_into(&send, &mut all[..3 * len + extra]);
        fails_everywhere(
            ctx,
            outcome,
            ErrorKind::InvalidArgument,
            &["`receive`", "unit 2"],
        )?;
        let outcome = ctx.all_to_all_varying_into(&send, &[len, len, len + extra], &mut all);
        fails_everywhere(
            ctx,
            outcome,
            ErrorKind::InvalidArgument,
            &["counts", "unit 2"],
        )?;
        let outcome = ctx.scatter_into(extra, &send, &mut all[..len]);
        fails_everywhere(ctx, outcome, ErrorKind::Mismatch, &["root"])?;
        // The root of a short broadcast does not wait, and so hears of it only in its next call.
        let outcome = ctx.broadcast_slice(0, &mut all[..len + extra]);
        if size_of_val(&all[..len]) > 60 << 10 {
            fails_everywhere(ctx, outcome, ErrorKind::Mismatch, &["length"])?;
        } else {
            assert!(outcome.is_err() || extra == 0);
            fails_everywhere(ctx, ctx.barrier(), ErrorKind::Mismatch, &["length"])?;
        }
        let outcome = ctx.all_reduce_slice(&mut all[..len + extra], |a, b| a + b);
        fails_everywhere(ctx, outcome, ErrorKind::Mismatch, &["length"])?;
        let outcome = ctx.all_to_all_sparse(&[(2 + extra, &send)]);
        fails_everywhere(
            ctx,
            outcome,
            ErrorKind::OutOfBounds,
            &["destination", "unit 2"],
        )?;
        assert!(all == vec![9; 3 * len + 3]);
    }
    Ok(())
}

fn sparse_parts_reach_their_units(ctx: &Context) -> Result<()> {
    let (me, size) = (ctx.team().unit(), ctx.team().size());
    for seed in 0..4 {
        let parts_of = |from: usize| {
            let mut rng = fastrand::Rng::with_seed((100 * seed + from) as u64);
            let count = rng.usize(..6);
            Vec::from_iter(
                (0..count).map(|nth| (rng.usize(..size), part(from, nth, LENGTHS[rng.usize(..4)]))),
            )
        };
        let for_me = |from| {
            parts_of(from)
                .into_iter()
                .filter(|(to, _)| *to == me)
                .map(move |(_, part)| (from, part))
        };
        assert!(
            ctx.all_to_all_sparse(&parts_of(me))?
                .into_iter()
                .eq((0..size).flat_map(for_me)),
            "seed {seed}"
        );
    }
    Ok(())
}

pub fn every_collective(ctx: &Context) -> Result<()> {
    reductions_keep_unit_order(ctx)?;
    values_move_from_and_to_every_root(ctx)?;
    varying_counts(ctx)?;
    [0, 1, 13, 1000, 4001, 20_002]
        .into_iter()
        .try_for_each(|len| check_slices(ctx, len))?;
    buffers_are_filled(ctx)?;
    sparse_parts_reach_their_units(ctx)
}

/// Teams whose units lie on the nodes in any order.
fn any_placement_gives_the_same_results(_: &Lane) {
    let sum_of_floats = |ctx: &Context| {
        let mine = 10f64.powf(fastrand::Rng::with_seed(ctx.team().unit() as u64).f64() * 9.0);
        Result::Ok(
            [
                ctx.all_reduce(mine, |a, b| a + b)?,
                ctx.scan(mine, |a, b| a + b)?,
            ]
            .map(f64::to_bits),
        )
    };
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let units = rng.usize(3..12);
        let (nodes, mut order) = (rng.usize(2..units), Vec::from_iter(0..units));
        if seed % 4 > 0 {
            rng.shuffle(&mut order);
        }
        let simulation = || Simulation::new(units).settings(Builder::new().threads(1));
        let on_one_node = simulation().run(sum_of_floats).unwrap();
        let outcome = simulation().nodes(nodes).run(|world| {
            let ctx = world
                .split_by_list(&order)?
                .expect("every unit is listed")
                .context("shuffled")?;
            assert_eq!(
                sum_of_floats(&ctx)?,
                on_one_node[ctx.team().unit()],
                "seed {seed}"
            );
            every_collective(&ctx)
        });
        outcome.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}
