//! Ghost plans and sparse matrices, against serial results.

use std::collections::{BTreeMap, BTreeSet};

use dash::{Array, Context, Distribution, ErrorKind, GhostPlan, Pattern, Result, SparseMatrix};
use fastrand::Rng;

use crate::harness::Case;
use crate::support::seeded::{array_of, for_seeds, pattern};
use crate::support::{fails, fails_everywhere, on_threads};

pub const CASES: &[Case] = &[
    case!(
        ghosts_go_there_and_back,
        units = [1, 3, 4],
        hosts = ["2,2,1:round-robin"]
    ),
    case!(
        products_agree_with_loops,
        units = [1, 2, 4],
        env = [("DASH_THREADS", "2")]
    ),
    case!(mistakes_are_errors, units = [2]),
];

/// With up to `most` indices a unit, of a matrix of about as many elements.
pub fn exchange_ghosts(ctx: &Context, random: &mut Rng, most: usize) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let shape = [random.usize(1..=most.div_ceil(2)), 3];
    let (pattern, idle) = (pattern(ctx, random, shape), random.usize(..=units));
    let mut list = |unit| {
        Vec::from_iter(
            (0..if unit == idle { 0 } else { most }).map(|_| shape.map(|len| random.usize(..len))),
        )
    };
    let lists = Vec::from_iter((0..units).map(&mut list));
    let plan = GhostPlan::new(ctx, &pattern, lists[me].iter().copied())?;
    let owner = |index| pattern.locate(index).unwrap().0;
    let far = |unit: usize| {
        BTreeSet::from_iter(
            lists[unit]
                .iter()
                .copied()
                .filter(|&index| owner(index) != unit),
        )
    };
    assert_eq!(
        (
            BTreeSet::from_iter(plan.ghost_indices().iter().copied()),
            plan.ghost_len()
        ),
        (far(me), far(me).len())
    );

    let indices =
        Vec::from_iter((0..plan.own_len()).map(|offset| pattern.global_index(me, offset).unwrap()));
    let mut values = indices.clone();
    values.resize(plan.own_len() + plan.ghost_len(), [9; 2]);
    let (own, ghosts) = values.split_at_mut(plan.own_len());
    assert_eq!(
        plan.fetch_while(ctx, own, ghosts, || ctx.all_reduce(1, |a, b| a + b))??,
        units
    );
    assert!(
        plan.local_numbers()
            .iter()
            .map(|&number| values[number as usize])
            .eq(lists[me].iter().copied())
    );

    // Appending a digit shows the order in which an element met its ghosts.
    let (append, fars) = (
        |digits: usize, digit| 10 * digits + digit,
        Vec::from_iter((0..units).map(far)),
    );
    let met = |first, index| {
        (0..units)
            .filter(|&unit| fars[unit].contains(index))
            .map(|unit| unit + 1)
            .fold(first, append)
    };
    let (mut own, ghosts) = (vec![7; plan.own_len()], vec![me + 1; plan.ghost_len()]);
    plan.send_back(ctx, &mut own, &ghosts, append)?;
    assert!(
        indices
            .iter()
            .map(|index| met(7, index))
            .eq(own.iter().copied())
    );
    plan.send_back_while(ctx, &mut own, &ghosts, append, |own| own.fill(8))?;
    assert!(indices.iter().map(|index| met(8, index)).eq(own));
    Ok(())
}

fn ghosts_go_there_and_back(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 12, |random| exchange_ghosts(ctx, random, 40))?;
    // Several blocks to each neighbour, from a part that is too long for the cache.
    let (me, len) = (ctx.team().unit(), 200_000 * ctx.team().size());
    let mut array = Array::<usize>::new(ctx.team(), "array", len)?;
    dash::generate(ctx, &mut array, |i| i)?;
    let plan = GhostPlan::new(ctx, array.pattern(), (me..len).step_by(6))?;
    let mut ghosts = vec![0; plan.ghost_len()];
    plan.fetch(ctx, array.local(), &mut ghosts)?;
    assert!(ghosts == plan.ghost_indices());
    plan.send_back(ctx, array.local_mut(), &ghosts, |a, b| a + b)?;
    let is_wanted = |i: usize| i % 6 < ctx.team().size() && i % 6 != me;
    assert!(
        array
            .local_indices()
            .zip(array.local())
            .all(|(i, &sum)| sum == if is_wanted(i) { 2 * i } else { i })
    );
    Ok(())
}

fn products_agree_with_loops(ctx: &Context) -> Result<()> {
    let (me, team) = (ctx.team().unit(), ctx.team());
    for_seeds(ctx, 16, |random| {
        let shape = [(); 2].map(|()| [0, 1, 7, 60, 2500][random.usize(..5)]);
        let count = if shape.contains(&0) {
            0
        } else {
            [0, 5, 4000][random.usize(..3)]
        };
        // A few rows have most entries, and one unit brings most.
        let mut entry = || {
            (
                random.usize(..shape[0]) >> random.u32(..3).pow(3),
                random.usize(..shape[1]),
                random.i64(-9..9),
            )
        };
        let triplets = Vec::from_iter((0..count).map(|_| entry()));
        let mine = triplets
            .iter()
            .enumerate()
            .filter(|(n, _)| (n % 9).min(team.size() - 1) == me)
            .map(|(_, &it)| it);
        let a = SparseMatrix::with_patterns(
            ctx,
            "a",
            shape.map(|len| pattern(ctx, random, [len])),
            mine,
        )?;

        let mut serial = BTreeMap::new();
        triplets
            .iter()
            .for_each(|&(i, j, value)| *serial.entry((i, j)).or_insert(0) += value);
        let mut held = Vec::from_iter(a.local_triplets().map(|(i, j, value)| ((i, j), value)));
        held.sort_unstable();
        let is_mine = |i| a.row_pattern().locate([i]).unwrap().0 == me;
        assert!(
            serial
                .iter()
                .map(|(&at, &value)| (at, value))
                .filter(|&((i, _), _)| is_mine(i))
                .eq(held)
        );
        assert_eq!((a.shape(), a.nonzeros()), (shape, serial.len()));

        let inputs = shape.map(|len| Vec::from_iter((0..len).map(|_| random.i64(-9..9))));
        let [mut plain, mut transposed] = shape.map(|len| vec![0; len]);
        for (&(i, j), value) in &serial {
            plain[i] += value * inputs[1][j];
            transposed[j] += value * inputs[0][i];
        }
        let policy = ctx.policy();
        on_threads(2, |t| {
            let ctx = &team.context(("product", t))?;
            ctx.set_policy(policy);
            let mut y: Array<i64> =
                array_of(ctx, &format!("y{t}"), a.row_pattern().clone(), &inputs[0])?;
            let mut x: Array<i64> = array_of(
                ctx,
                &format!("x{t}"),
                a.column_pattern().clone(),
                &inputs[1],
            )?;
            match t {
                0 => a
                    .multiply(ctx, &x, &mut y)
                    .and_then(|()| y.to_vec(ctx))
                    .map(|y| assert_eq!(y, plain)),
                _ => a
                    .multiply_transposed(ctx, &y, &mut x)
                    .and_then(|()| x.to_vec(ctx))
                    .map(|x| assert_eq!(x, transposed)),
            }
        })
        .map(drop)
    })
}

fn mistakes_are_errors(ctx: &Context) -> Result<()> {
    let (me, team) = (ctx.team().unit(), ctx.team());
    let blocked = |len, units| Pattern::new([len], Distribution::Blocked, units);
    fails_everywhere(
        ctx,
        GhostPlan::new(ctx, &blocked(4, 2)?, [3 + me]),
        ErrorKind::OutOfBounds,
        &["unit 1", "[4]"],
    )?;
    fails_everywhere(
        ctx,
        GhostPlan::new(ctx, &blocked(4 + me, 2)?, [0]),
        ErrorKind::Mismatch,
        &["pattern"],
    )?;
    fails_everywhere(
        ctx,
        GhostPlan::new(ctx, &blocked(4, 3)?, [0]),
        ErrorKind::InvalidArgument,
        &["3 units"],
    )?;
    let matrix =
        |shape, row| SparseMatrix::from_triplets(ctx, "a", shape, [(row, 3 - 3 * me, 1.0)]);
    fails_everywhere(
        ctx,
        matrix([4, 4], 4 * me),
        ErrorKind::OutOfBounds,
        &["matrix \"a\"", "(4, 0)"],
    )?;
    fails_everywhere(
        ctx,
        matrix([4, 4 + me], 0),
        ErrorKind::Mismatch,
        &["patterns"],
    )?;
    fails_everywhere(
        ctx,
        matrix([1 << 40, 4], 0),
        ErrorKind::InvalidArgument,
        &["2^32"],
    )?;

    // Both units are each other's neighbours, so they fail alike and the context goes on.
    let (a, plans) = (
        matrix([4, 4], 2 * me)?,
        [
            GhostPlan::new(ctx, &blocked(4, 2)?, [0, 3])?,
            GhostPlan::new(ctx, &blocked(4, 2)?, [0, 3])?,
        ],
    );
    fails(
        plans[me].fetch(ctx, &[0; 2], &mut [0]),
        ErrorKind::Mismatch,
        &["GhostPlan::fetch", "disagree on the plan", file!()],
    );
    let mut ghosts = vec![5; 1 + me];
    fails(
        plans[0].fetch(ctx, &[0; 2], &mut ghosts),
        ErrorKind::InvalidArgument,
        &["unit 1 passed 2 elements and 2 ghosts"],
    );
    let (x, mut y) = (
        Array::with_distribution(team, "x", 4, Distribution::Cyclic)?,
        Array::new(team, "y", 4)?,
    );
    dash::fill(ctx, &mut y, 5.0)?;
    fails(
        a.multiply(ctx, &x, &mut y),
        ErrorKind::InvalidArgument,
        &["array \"x\"", "column_pattern"],
    );
    assert_eq!((ghosts[0], y.local()), (5, &[5.0; 2][..]));
    Ok(())
}
