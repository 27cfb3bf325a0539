//! Halos and stencils, against a serial reading of each border rule.

use std::array::from_fn;

use dash::Distribution::{Blocked, Whole};
use dash::{Array, Border, Context, ErrorKind, Halo, Matrix, NArray, Policy, Result, Stencil};
use fastrand::Rng;

use crate::harness::Case;
use crate::support::samples::position_of;
use crate::support::seeded::{array_of, block_pattern, for_seeds, indices, pattern};
use crate::support::{fails, fails_everywhere};

pub const CASES: &[Case] = &[
    case!(random_halos_and_stencils, units = [1, 2, 3, 4]),
    case!(random_halos_on_many_units, units = [12], on = [InProcess]),
    case!(
        fixed_halo,
        units = [8],
        on = [InProcess, InProcessNodes, OneHost]
    ),
    case!(periodic_corners, units = [4]),
    case!(own_neighbour, units = [2, 4]),
    case!(
        long_rows_are_shared_among_threads,
        units = [1],
        on = [InProcess]
    ),
    case!(long_rows_are_shared_among_threads, units = [2]),
    case!(
        large_arrays_of_any_row_length,
        units = [2, 4],
        on = [InProcess]
    ),
    case!(many_steps_are_single_steps, units = [1, 2, 4]),
    case!(walls_are_tiled_in_time, units = [1, 2, 4]),
    case!(
        large_blocks_are_tiled_in_time,
        units = [1, 2],
        on = [InProcess]
    ),
    case!(
        steps_share_their_messages,
        units = [2],
        on = [InProcessNodes, TwoHosts]
    ),
    case!(other_steps_or_arrays_are_refused, units = [2]),
    case!(only_neighbours_take_part, units = [4]),
    case!(bad_halos_are_refused, units = [1, 4]),
    case!(different_taps_and_values_are_refused, units = [2]),
    case!(different_arrays_are_noticed, units = [2]),
];

fn beyond_the_edge<const N: usize>(index: [isize; N]) -> i64 {
    index.iter().fold(7, |sum, &i| 100 * sum + i as i64)
}

/// A serial array with its borders.
struct Model<const N: usize> {
    shape: [usize; N],
    values: Vec<i64>,
    borders: [Border<i64, N>; N],
}

impl<const N: usize> Model<N> {
    fn new(random: &mut Rng, shape: [usize; N]) -> Self {
        let borders = from_fn(|_| match random.u8(..6) {
            0 => Border::None,
            1 => Border::Mirror,
            2 => Border::Fixed(random.i64(-99..0)),
            3 => Border::computed(beyond_the_edge),
            _ => Border::Periodic,
        });
        Self {
            shape,
            values: indices(shape).map(|_| random.i64(1..1 << 20)).collect(),
            borders,
        }
    }

    fn at(&self, mut index: [isize; N]) -> Option<i64> {
        let mut beyond = None;
        for axis in (0..N).rev() {
            let (i, n) = (index[axis], self.shape[axis] as isize);
            match &self.borders[axis] {
                _ if (0..n).contains(&i) => {}
                Border::None => return None,
                Border::Periodic => index[axis] = (i + n) % n,
                Border::Mirror => index[axis] = n - 1 - (i + n) % n,
                border => beyond = Some(border),
            }
        }
        Some(match beyond {
            Some(Border::Fixed(value)) => *value,
            Some(_) => beyond_the_edge(index),
            _ => self.values[position_of(index.map(|i| i as usize), self.shape)],
        })
    }
}

fn random_halos_and_stencils(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 24, |random| {
        check_halo::<1>(ctx, random, 30)?;
        check_halo::<2>(ctx, random, 12)?;
        check_halo::<3>(ctx, random, 6)?;
        let shape: [usize; 3] = from_fn(|_| random.usize(..14));
        check_stencil(ctx, random, [3 * shape[0]])?;
        check_stencil(ctx, random, [shape[0], 2 * shape[1]])?;
        check_stencil(ctx, random, shape)
    })
}

fn random_halos_on_many_units(ctx: &Context) -> Result<()> {
    random_halos_and_stencils(ctx)
}

/// Reads every index in and around the array: each has the model's value if it is within reach, and
/// else none.
fn check_halo<const N: usize>(ctx: &Context, random: &mut Rng, limit: usize) -> Result<()> {
    let shape: [usize; N] = from_fn(|_| random.usize(1..=limit));
    let (mut model, pattern, corners) = (
        Model::new(random, shape),
        pattern(ctx, random, shape),
        random.bool(),
    );
    let widths = shape.map(|extent| random.usize(..=extent.min(3)));
    let mut a: NArray<i64, N> = array_of(ctx, "a", pattern.clone(), &model.values)?;
    let borders = model.borders.clone();
    let mut halo = if corners {
        Halo::new(ctx, &a, widths, borders)
    } else {
        Halo::without_corners(ctx, &a, widths, borders)
    }?;

    let me = pattern
        .coordinates_of(ctx.team().unit())
        .unwrap_or(pattern.grid());
    let distance = |axis: usize, i: isize| {
        pattern.axes()[axis]
            .runs(me[axis])
            .flatten()
            .map(|own| i.abs_diff(own as isize))
            .min()
    };
    for _ in 0..2 {
        let cells = halo.exchange(ctx, &a)?;
        for index in
            indices(shape.map(|extent| extent + 8)).map(|index| index.map(|i| i as isize - 4))
        {
            let is_near = (0..N)
                .all(|axis| distance(axis, index[axis]).is_some_and(|steps| steps <= widths[axis]));
            let is_kept = is_near
                && (corners
                    || (0..N)
                        .filter(|&axis| distance(axis, index[axis]) > Some(0))
                        .count()
                        <= 1);
            assert_eq!(
                cells.get(index),
                is_kept.then(|| model.at(index)).flatten(),
                "{index:?} in {pattern}, {halo:?}",
                halo = cells
            );
        }
        a.local_mut()
            .iter_mut()
            .chain(&mut model.values)
            .for_each(|value| *value *= 3);
    }
    Ok(())
}

/// Either all along the axes, or in any direction.
fn random_taps<const N: usize>(
    random: &mut Rng,
    shape: [usize; N],
    most: usize,
) -> [[isize; N]; 3] {
    let is_star = random.bool();
    let reach = shape.map(|extent| extent.min(most) as isize);
    from_fn(|_| {
        let arm = random.usize(..N);
        from_fn(|axis| match is_star && axis != arm {
            true => 0,
            false => random.isize(-reach[axis]..=reach[axis]),
        })
    })
}

fn check_stencil<const N: usize>(ctx: &Context, random: &mut Rng, shape: [usize; N]) -> Result<()> {
    let model = Model::new(random, shape);
    let pattern = pattern(ctx, random, shape);
    let taps = random_taps(random, shape, 3);
    let input: NArray<i64, N> = array_of(ctx, "in", pattern.clone(), &model.values)?;
    let mut output: NArray<i64, N> = array_of(ctx, "out", pattern, &model.values)?;
    // Adding shows a point that is updated twice.
    let formula =
        |index, [a, b, c]: [i64; 3]| a + 5 * b - 11 * c + position_of(index, shape) as i64;
    let mut stencil = Stencil::new(ctx, &input, taps, model.borders.clone())?;
    stencil.apply_indexed(ctx, &input, &mut output, |index, values, out| {
        *out += formula(index, values)
    })?;

    let expected = indices(shape).zip(&model.values).map(|(index, old)| {
        match taps.map(|tap| model.at(from_fn(|axis| index[axis] as isize + tap[axis]))) {
            [Some(a), Some(b), Some(c)] => old + formula(index, [a, b, c]),
            _ => *old,
        }
    });
    assert!(
        output.to_vec(ctx)?.into_iter().eq(expected),
        "{stencil:?} on {shape:?}, {}",
        input.pattern()
    );
    Ok(())
}

/// Up to `most` steps of taps that reach up to `reach`, at any depth.
fn check_steps<const N: usize>(
    ctx: &Context,
    random: &mut Rng,
    shape: [usize; N],
    [most, reach]: [usize; 2],
) -> Result<()> {
    let mut model = Model::new(random, shape);
    let pattern = match random.u8(..8) {
        0 => pattern(ctx, random, shape),
        _ => block_pattern(ctx, random, shape),
    };
    let taps = random_taps(random, shape, reach);
    let mut grid: NArray<i64, N> = array_of(ctx, "grid", pattern.clone(), &model.values)?;
    let mut spare = NArray::with_pattern(ctx.team(), "spare", pattern)?;
    let formula = |index, [a, b, c]: [i64; 3]| {
        (a + 5 * b - 11 * c + position_of(index, shape) as i64) % 1_000_003
    };
    let mut stencil = Stencil::new(ctx, &grid, taps, model.borders.clone())?;
    if random.u8(..4) > 0 {
        stencil.set_depth(random.usize(1..=most));
    }
    let steps = random.usize(most / 4..=most);
    stencil.advance_indexed(ctx, &mut grid, &mut spare, steps, formula)?;

    for _ in 0..steps {
        let next = indices(shape).zip(&model.values).map(|(index, old)| {
            match taps.map(|tap| model.at(from_fn(|axis| index[axis] as isize + tap[axis]))) {
                [Some(a), Some(b), Some(c)] => formula(index, [a, b, c]),
                _ => *old,
            }
        });
        model.values = next.collect();
    }
    let about = format!(
        "{steps} steps at depth {} of {stencil:?} on {shape:?}",
        stencil.depth()
    );
    assert!(
        grid.to_vec(ctx)? == model.values,
        "{about}, {}",
        grid.pattern()
    );
    Ok(())
}

fn many_steps_are_single_steps(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 24, |random| {
        let shape: [usize; 3] = from_fn(|_| random.usize(..11));
        check_steps(ctx, random, [5 * shape[0]], [9, 3])?;
        check_steps(ctx, random, [2 * shape[0], 2 * shape[1]], [7, 2])?;
        check_steps(ctx, random, shape, [5, 2])
    })
}

fn random_wall<const N: usize>(random: &mut Rng) -> Border<i64, N> {
    let factor = random.i64(2..9);
    match random.u8(..6) {
        0 => Border::None,
        1 => Border::Mirror,
        2 => Border::Fixed(-factor),
        3 => Border::computed(beyond_the_edge),
        // Two of these do not commute, so a corner shows their order.
        _ => Border::reflected(move |index, inside| factor * inside + beyond_the_edge(index)),
    }
}

/// Compares `advance` with a loop of `apply`, where each face has a border of its own.
fn check_walls<const N: usize>(ctx: &Context, random: &mut Rng, shape: [usize; N]) -> Result<()> {
    let borders: [_; N] = from_fn(|_| match random.u8(..5) {
        0 => Border::Periodic,
        _ => Border::sides(random_wall(random), random_wall(random)),
    });
    let pattern = block_pattern(ctx, random, shape);
    let values = Vec::from_iter(indices(shape).map(|_| random.i64(1..1 << 20)));
    let array = |id| -> Result<NArray<i64, N>> { array_of(ctx, id, pattern.clone(), &values) };
    let [mut grid, mut spare] = [array("grid")?, array("spare")?];
    let [mut old, mut new] = [array("old")?, array("new")?];
    let formula = |[a, b, c]: [i64; 3]| (a + 5 * b - 11 * c) % 1_000_003;
    let mut stencil = Stencil::new(ctx, &grid, random_taps(random, shape, 2), borders)?;
    stencil.set_depth(random.usize(2..5));

    let steps = random.usize(2..6);
    stencil.advance(ctx, &mut grid, &mut spare, steps, formula)?;
    for _ in 0..steps {
        stencil.apply(ctx, &old, &mut new, |taps, new| *new = formula(taps))?;
        std::mem::swap(&mut old, &mut new);
    }
    assert!(
        grid.local() == old.local(),
        "{steps} steps of {stencil:?} on {pattern}"
    );
    Ok(())
}

fn walls_are_tiled_in_time(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 24, |random| {
        let shape: [usize; 3] = from_fn(|_| random.usize(4..9));
        check_walls(ctx, random, [5 * shape[0]])?;
        check_walls(ctx, random, [2 * shape[0], 2 * shape[1]])?;
        check_walls(ctx, random, shape)
    })?;
    // Layers of this length are streamed.
    for_seeds(ctx, 8, |random| check_walls(ctx, random, [8, 1100]))
}

/// Long layers are streamed, and long rows, many short ones and large planes are cut into tiles.
fn large_blocks_are_tiled_in_time(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 16, |random| {
        check_steps(ctx, random, [7, 1100], [5, 2])?;
        check_steps(ctx, random, [6, 30, 40], [4, 2])
    })?;
    for_seeds(ctx, 4, |random| {
        check_steps(ctx, random, [60_000], [4, 2])?;
        check_steps(ctx, random, [4, 4200], [4, 1])?;
        check_steps(ctx, random, [9000, 3], [4, 1])
    })?;
    check_steps(ctx, &mut Rng::with_seed(3), [2, 330, 400], [4, 1])
}

fn steps_share_their_messages(ctx: &Context) -> Result<()> {
    let mut grid = Matrix::<f32>::new(ctx.team(), "grid", [128, 8])?;
    let mut spare = Matrix::<f32>::new(ctx.team(), "spare", [128, 8])?;
    let walls = Border::sides(Border::Fixed(1.0), Border::reflected(|_, cell: f32| -cell));
    let mut stencil = Stencil::new(ctx, &grid, [[-1, 0], [1, 0], [0, 1]], walls)?;
    assert_eq!(stencil.depth(), 8);
    let mut messages_of = |steps| {
        let before = ctx.team().counters().far_messages;
        stencil.advance(ctx, &mut grid, &mut spare, steps, |[a, b, c]| {
            (a + b + c) / 3.0
        })?;
        Result::Ok(ctx.team().counters().far_messages - before)
    };
    messages_of(1)?;
    assert_eq!(
        [messages_of(0)?, messages_of(32)?, messages_of(33)?],
        [0, 4, 5]
    );
    Ok(())
}

fn other_steps_or_arrays_are_refused(ctx: &Context) -> Result<()> {
    let array = |id, len| Array::<u8>::new(ctx.team(), id, len);
    let [mut grid, mut spare, mut longer] = [
        array("grid", 64)?,
        array("spare", 64)?,
        array("longer", 65)?,
    ];
    let mut stencil = Stencil::new(ctx, &grid, [[1]], Border::Periodic)?;
    let outcome = stencil.advance(ctx, &mut grid, &mut longer, 5, |[next]| next + 1);
    fails_everywhere(
        ctx,
        outcome,
        ErrorKind::InvalidArgument,
        &["\"longer\"", "one pattern"],
    )?;
    let steps = 20 + ctx.team().unit();
    let outcome = stencil.advance(ctx, &mut grid, &mut spare, steps, |[next]| next + 1);
    fails(outcome, ErrorKind::Mismatch, &["steps", "20", "21"]);
    assert!(grid.local().iter().all(|&cell| cell == 0));
    Ok(())
}

fn long_rows_are_shared_among_threads(ctx: &Context) -> Result<()> {
    ctx.set_policy(Policy::Parallel);
    let random = &mut Rng::with_seed(5);
    check_stencil(ctx, random, [100_001])?;
    check_stencil(ctx, random, [7, 15_001])?;
    check_walls(ctx, random, [16, 3001])
}

fn fixed_halo(ctx: &Context) -> Result<()> {
    let mut a = NArray::<i32, 3>::new(ctx.team(), "a", [4, 4, 4])?;
    dash::fill(ctx, &mut a, 1)?;
    let mut halo = Halo::new(ctx, &a, [1, 1, 1], Border::Fixed(-1))?;
    let cells = halo.exchange(ctx, &a)?;
    let around = indices([6; 3])
        .filter_map(|index| cells.get(index.map(|i| i as isize - 1)))
        .collect::<Vec<_>>();
    let count = |value| around.iter().filter(|&&cell| cell == value).count();
    assert_eq!((count(-1), count(1) - a.local().len()), (37, 19));
    Ok(())
}

fn periodic_corners(ctx: &Context) -> Result<()> {
    let mut a = Matrix::<usize>::new(ctx.team(), "a", [4, 4])?;
    dash::generate(ctx, &mut a, |[i, j]| 10 * i + j)?;
    let mut halo = Halo::new(ctx, &a, [1, 1], Border::Periodic)?;
    let cells = halo.exchange(ctx, &a)?;
    if ctx.team().unit() == 0 {
        assert_eq!(
            [[-1, -1], [-1, 2], [2, -1], [2, 2]].map(|index| cells.get(index)),
            [33, 32, 23, 22].map(Some)
        );
    }
    Ok(())
}

fn own_neighbour(ctx: &Context) -> Result<()> {
    let mut a =
        NArray::<usize, 3>::with_distribution(ctx.team(), "a", [4, 4, 4], [Blocked, Whole, Whole])?;
    dash::generate(ctx, &mut a, |[i, j, k]| 100 * i + 10 * j + k)?;
    let mut halo = Halo::new(ctx, &a, [0, 0, 1], Border::Periodic)?;
    let cells = halo.exchange(ctx, &a)?;
    for [i, j, _] in a.local_indices() {
        assert_eq!(
            cells.get([i as isize, j as isize, -1]),
            Some(100 * i + 10 * j + 3)
        );
        assert_eq!(
            cells.get([i as isize, j as isize, 4]),
            Some(100 * i + 10 * j)
        );
    }
    Ok(())
}

/// The last unit starts its exchange only when the first has finished its own.
fn only_neighbours_take_part(ctx: &Context) -> Result<()> {
    let mut a = Array::<usize>::new(ctx.team(), "a", 8)?;
    dash::generate(ctx, &mut a, |i| i)?;
    let mut halo = Halo::new(ctx, &a, [1], Border::None)?;
    let unit = ctx.team().unit();
    let ends = ctx
        .split_by_list(&[0, 3])?
        .map(|team| team.context("ends"))
        .transpose()?;
    if unit == 3 {
        ends.as_ref().unwrap().barrier()?;
    }
    let (cells, overlapped) = halo.exchange_while(ctx, &a, || a.local()[0])?;
    if unit == 0 {
        ends.as_ref().unwrap().barrier()?;
    }
    assert_eq!(
        (overlapped, cells.get([2 * unit as isize + 2])),
        (2 * unit, (unit < 3).then_some(2 * unit + 2))
    );
    Ok(())
}

fn bad_halos_are_refused(ctx: &Context) -> Result<()> {
    let a = Matrix::<u8>::new(ctx.team(), "grid", [4, 6])?;
    let mut other = Matrix::<u8>::new(ctx.team(), "other", [6, 4])?;
    let says = ["grid", "width 5 on axis 0", "at most 4"];
    fails_everywhere(
        ctx,
        Halo::new(ctx, &a, [5, 1], Border::Mirror),
        ErrorKind::InvalidArgument,
        &says,
    )?;
    let far = Stencil::new(ctx, &a, [[0, isize::MIN]], Border::None);
    fails_everywhere(ctx, far, ErrorKind::InvalidArgument, &["axis 1"])?;
    if ctx.team().size() > 1 {
        let uneven = Halo::new(ctx, &a, [1, ctx.team().unit()], Border::Periodic);
        fails_everywhere(ctx, uneven, ErrorKind::Mismatch, &["[1, 0]"])?;
    }

    let mut stencil = Stencil::new(ctx, &a, [[1, 1]], Border::Periodic)?;
    let result = stencil.apply(ctx, &a, &mut other, |_, out| *out = 1);
    fails_everywhere(
        ctx,
        result,
        ErrorKind::InvalidArgument,
        &["other", "[6, 4]", "[4, 6]"],
    )?;
    assert_eq!(dash::sum(ctx, &other)?, 0);
    Ok(())
}

fn different_taps_and_values_are_refused(ctx: &Context) -> Result<()> {
    let (a, sign) = (
        Array::<i8>::new(ctx.team(), "a", 4)?,
        [-1, 1][ctx.team().unit()],
    );
    let taps = Stencil::new(ctx, &a, [[sign]], Border::Periodic);
    fails_everywhere(ctx, taps, ErrorKind::Mismatch, &["taps", "[[-1]]", "[[1]]"])?;
    fails_everywhere(
        ctx,
        Halo::new(ctx, &a, [1], Border::Fixed(sign as i8)),
        ErrorKind::Mismatch,
        &["fixed"],
    )
}

/// Unit 1 passes another array of the halo's pattern, and then one of another pattern.
fn different_arrays_are_noticed(ctx: &Context) -> Result<()> {
    let (team, right) = (ctx.team(), Array::<u8>::new(ctx.team(), "right", 4)?);
    let mut halo = Halo::new(ctx, &right, [1], Border::None)?;
    for (len, kind) in [(4, ErrorKind::Mismatch), (6, ErrorKind::InvalidArgument)] {
        let (wrong, side) = (
            Array::<u8>::new(team, "wrong", len)?,
            team.context(("side", len))?,
        );
        halo.exchange(&side, &right)?;
        if team.unit() == 0 {
            fails(
                halo.exchange(&side, &right),
                kind,
                &["Halo::exchange", "unit 1", "\"wrong\""],
            );
        } else {
            fails(halo.exchange(&side, &wrong), kind, &[]);
        }
        halo.exchange(&side, &right)?;
        side.barrier()?;
    }
    Ok(())
}

/// Short rows are updated column by column, and a large output through a copy.
fn large_arrays_of_any_row_length(ctx: &Context) -> Result<()> {
    for shape @ [rows, columns] in [[400_000, 3], [500, 2500]] {
        let (mut a, mut b) = (
            Matrix::<usize>::new(ctx.team(), "a", shape)?,
            Matrix::<usize>::new(ctx.team(), "b", shape)?,
        );
        dash::generate(ctx, &mut a, |[i, j]| i * columns + j)?;
        dash::fill(ctx, &mut b, 1)?;
        let mut stencil = Stencil::new(ctx, &a, [[-1, 1], [2, 0]], Border::Periodic)?;
        stencil.apply_indexed(ctx, &a, &mut b, |[i, _], [x, y], out| *out += x + 2 * y + i)?;
        let at = |i: usize, j: usize| i % rows * columns + j % columns;
        assert!(
            b.local_indices()
                .zip(b.local())
                .all(|([i, j], &x)| x == 1 + at(i + rows - 1, j + 1) + 2 * at(i + 2, j) + i)
        );
    }
    Ok(())
}
