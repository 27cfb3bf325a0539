//! Loops over several arrays, strided views, permuted axes and reproducible sums, against serial
//! results.

use std::array::from_fn;

use dash::{
    Array, Complex, Context, Distribution, ErrorKind, Matrix, NArray, Output, Pattern, Result,
};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::samples::position_of;
use crate::support::seeded::{array_of, block_pattern, for_seeds, indices, pattern};
use crate::support::{fails_everywhere, peak_growth};

pub const CASES: &[Case] = &[
    case!(
        zips_agree_with_loops,
        units = [1, 3, 4],
        env = [("DASH_THREADS", "3")]
    ),
    case!(algorithms_take_strided_views, units = [1, 3, 4]),
    case!(axes_are_permuted, units = [1, 3, 4]),
    case!(a_long_inner_axis_is_shared, units = [1, 4]),
    case!(sums_do_not_depend_on_the_pattern, units = [3]),
    case!(mistakes_are_errors, units = [2]),
    job!(large_arrays_need_small_buffers, on = [OneHost]),
    program!(watch_large_arrays),
];

fn zips_agree_with_loops(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 16, |random| {
        let mut shape = [
            [0, 1, 3, 300][random.usize(..4)],
            random.usize(1..4),
            random.usize(1..30),
        ];
        random.shuffle(&mut shape);
        let (pattern, len) = (pattern(ctx, random, shape), shape.iter().product::<usize>());
        let values = Vec::from_iter(0..len as u32);
        let array = |id| array_of::<u32, 3, [usize; 3]>(ctx, id, pattern.clone(), &values);
        let (a, mut b, mut c) = (array("a")?, array("b")?, array("c")?);
        let mut d = NArray::<[u8; 3], 3>::with_pattern(ctx.team(), "d", pattern.clone())?;
        dash::zip(
            ctx,
            ([&a, &a], &mut b, (Output(&mut c), &mut d)),
            |([x, y], b, (c, d))| (*b, *c, d[1]) = (*b + x, *c + 3 * y, 1),
        )?;

        let region = shape.map(|len| random.usize(..=len / 3)..len);
        let operands = (
            dash::indices(&b.slice(region.clone())),
            &mut b.slice_mut(region.clone()),
            &c.slice(region.clone()),
        );
        let add = |(index, b, c): ([usize; 3], &mut u32, u32)| {
            *b += position_of(index, shape) as u32;
            u64::from(*b == c)
        };
        let is_inside = |index: [usize; 3]| (0..3).all(|axis| region[axis].contains(&index[axis]));
        assert_eq!(
            dash::zip_reduce(ctx, operands, 7, add, |a, b| a + b)?,
            7 + indices(shape).filter(|&it| is_inside(it)).count() as u64
        );
        assert!(
            indices(shape)
                .zip(0..)
                .map(|(index, n)| if is_inside(index) { 3 * n } else { 2 * n })
                .eq(b.to_vec(ctx)?)
        );
        assert!(dash::all_of(ctx, &d, |&d| d == [0, 1, 0])?);
        Ok(())
    })
}

fn algorithms_take_strided_views(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 16, |random| {
        let shape = [random.usize(1..12), random.usize(1..70)];
        let mut serial = Vec::from_iter(indices(shape).map(|_| random.u32(..1000)));
        let mut a: Matrix<u32> = array_of(ctx, "a", block_pattern(ctx, random, shape), &serial)?;
        let (first, steps) = (
            shape.map(|len| random.usize(..len.div_ceil(2))),
            [random.usize(1..4), random.usize(1..4)],
        );
        let is_chosen = |index: &[usize; 2]| {
            (0..2).all(|axis| {
                index[axis] >= first[axis]
                    && (index[axis] - first[axis]).is_multiple_of(steps[axis])
            })
        };
        let chosen = Vec::from_iter(indices(shape).filter(is_chosen));
        let mut values = Vec::from_iter(
            chosen
                .iter()
                .map(|&index| serial[position_of(index, shape)]),
        );

        let view = a.slice(first.map(|start| start..)).step_by(steps);
        let least = values
            .iter()
            .zip(&chosen)
            .min()
            .map(|(&value, &index)| (index, value));
        assert_eq!(
            (dash::collect(ctx, &view)?, dash::min_element(ctx, &view)?),
            (values.clone(), least)
        );
        assert_eq!(
            dash::collect(ctx, &view.slice((1.., ..)))?,
            values[view.shape()[1]..]
        );
        assert_eq!(
            ctx.all_reduce(view.local_view().sum(), |a, b| a + b)?,
            values.iter().sum()
        );
        let mut sums =
            Matrix::with_pattern(ctx.team(), "sums", pattern(ctx, random, view.shape()))?;
        dash::inclusive_scan(ctx, &view, &mut sums, |a, b| a + b)?;
        assert_eq!(sums.to_vec(ctx)?.last(), Some(&values.iter().sum()));

        let mut view = a.slice_mut(first.map(|start| start..)).step_by(steps);
        dash::sort(ctx, &mut view)?;
        dash::for_each_indexed(ctx, &mut view, |[i, j], x| *x += (i * j) as u32)?;
        dash::zip(ctx, (dash::indices(&view), &mut view), |([i, _], x)| {
            *x += i as u32
        })?;
        values.sort_unstable();
        chosen
            .iter()
            .zip(values)
            .for_each(|(&[i, j], x)| serial[position_of([i, j], shape)] = x + (i * j + i) as u32);
        assert_eq!(a.to_vec(ctx)?, serial);

        // The odd points stay with the next coarser grid.
        let [rows, columns] = a.pattern().axes();
        let halved = dash::Pattern::from_axes([rows.coarsened()?, columns.coarsened()?])?;
        let mut coarse = Matrix::with_pattern(ctx.team(), "coarse", halved)?;
        dash::zip(
            ctx,
            (&a.slice([1.., 1..]).step_by([2, 2]), &mut coarse),
            |(fine, coarse)| *coarse = fine,
        )?;
        assert!(
            indices(coarse.shape())
                .map(|at| serial[position_of(at.map(|i| 2 * i + 1), shape)])
                .eq(coarse.to_vec(ctx)?)
        );
        Ok(())
    })
}

fn axes_are_permuted(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 12, |random| {
        // The largest takes several rounds.
        let (mut shape, mut axes) = (
            [
                [0, 1, 9, 40, 3000][random.usize(..5)],
                random.usize(1..5),
                random.usize(1..40),
            ],
            [0, 1, 2],
        );
        random.shuffle(&mut shape);
        random.shuffle(&mut axes);
        let mut a =
            NArray::<[usize; 3], 3>::with_pattern(ctx.team(), "a", pattern(ctx, random, shape))?;
        let mut b = NArray::with_pattern(
            ctx.team(),
            "b",
            pattern(ctx, random, axes.map(|axis| shape[axis])),
        )?;
        dash::generate(ctx, &mut a, |index| from_fn(|k| index[axes[k]]))?;
        dash::permute_axes(ctx, &a, &mut b, axes)?;
        assert!(b.local_indices().eq(b.local().iter().copied()));
        Ok(())
    })
}

fn a_long_inner_axis_is_shared(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 6, |random| {
        let [m, depth, n] = [
            random.usize(..5),
            [300, 20_000][random.usize(..2)],
            random.usize(1..5),
        ];
        let [left, right] =
            [m, n].map(|len| Vec::from_iter((0..len * depth).map(|_| random.i64(-9..9))));
        let a: Matrix<i64> = array_of(ctx, "a", pattern(ctx, random, [m, depth]), &left)?;
        let b: Matrix<i64> = array_of(ctx, "b", pattern(ctx, random, [depth, n]), &right)?;
        let mut c = Matrix::with_pattern(ctx.team(), "c", pattern(ctx, random, [m, n]))?;
        dash::matmul(ctx, &a, &b, &mut c)?;
        assert!(
            indices([m, n])
                .map(|[i, j]| (0..depth)
                    .map(|k| left[i * depth + k] * right[k * n + j])
                    .sum::<i64>())
                .eq(c.to_vec(ctx)?)
        );
        Ok(())
    })
}

fn sums_do_not_depend_on_the_pattern(ctx: &Context) -> Result<()> {
    let whole =
        Vec::from_iter((0..5000).map(|i| dash::Random::new(1, i).bits() as i64 >> 38 << (i % 20)));
    let values = Vec::from_iter(whole.iter().map(|&x| x as f64));
    let squares = whole.iter().map(|&x| i128::from(x).pow(2)).sum::<i128>() as f64;
    for_seeds(ctx, 4, |random| {
        let mut a: Array<f64> = array_of(ctx, "a", pattern(ctx, random, [5000]), &values)?;
        let b: Array<f64> = array_of(ctx, "b", pattern(ctx, random, [5000]), &values)?;
        assert_eq!(
            (
                dash::reproducible_dot(ctx, &a, &b)?,
                dash::reproducible_norm(ctx, &a)?
            ),
            (squares, squares.sqrt())
        );
        for exponent in [700, -700] {
            dash::transform(ctx, &b, &mut a, |x| x * 2f64.powi(exponent))?;
            assert_eq!(
                dash::reproducible_norm(ctx, &a)?,
                squares.sqrt() * 2f64.powi(exponent)
            );
        }
        let numbers =
            [1.0, 2.0].map(|re| Vec::from_iter((0..50).map(|im| Complex::new(re, f64::from(im)))));
        let u: Array<_> = array_of(ctx, "u", pattern(ctx, random, [50]), &numbers[0])?;
        let v: Array<_> = array_of(ctx, "v", pattern(ctx, random, [50]), &numbers[1])?;
        assert_eq!(
            (dash::conjugate_dot(ctx, &u, &v)?, dash::sum(ctx, &u)?),
            (Complex::new(40525.0, -1225.0), Complex::new(50.0, 1225.0))
        );
        Ok(())
    })
}

fn mistakes_are_errors(ctx: &Context) -> Result<()> {
    let (team, invalid) = (ctx.team(), ErrorKind::InvalidArgument);
    let (mut a, short) = (
        Array::<u8>::new(team, "a", 8)?,
        Array::<u8>::new(team, "short", 7)?,
    );
    let mut cyclic = Array::<u8>::with_distribution(team, "cyclic", 8, Distribution::Cyclic)?;
    let two_outputs = dash::zip(ctx, (&mut a, &mut cyclic), |(a, _)| *a = 1);
    fails_everywhere(
        ctx,
        two_outputs,
        invalid,
        &["\"cyclic\"", "spread differently"],
    )?;
    let mut set_from =
        |other: &dash::View<'_, u8>| dash::zip(ctx, (&mut a, other), |(a, _)| *a = 1);
    fails_everywhere(
        ctx,
        set_from(&short.slice(..)),
        invalid,
        &["\"short\"", "shape [7]", "shape [8]"],
    )?;

    fails_everywhere(
        ctx,
        set_from(&cyclic.slice(..).step_by(2)),
        invalid,
        &["strided view", "Cyclic"],
    )?;
    fails_everywhere(
        ctx,
        set_from(&short.slice(..).step_by(0)),
        invalid,
        &["at least 1"],
    )?;
    assert_eq!(a.local(), [0; 4]);
    let sum_of_indices =
        |range| dash::zip_reduce(ctx, dash::indices(&a.slice(range)), 0, |i| i, |a, b| a + b);
    fails_everywhere(ctx, sum_of_indices(5..99), ErrorKind::OutOfBounds, &["99"])?;
    fails_everywhere(
        ctx,
        sum_of_indices(team.unit()..8),
        ErrorKind::Mismatch,
        &["zip_reduce", "[0..8]", "[1..8]"],
    )?;
    assert_eq!(sum_of_indices(3..8)?, 25);
    let (m, mut n) = (
        Matrix::<u8>::new(team, "m", [2, 2])?,
        Matrix::new(team, "n", [2, 2])?,
    );
    fails_everywhere(
        ctx,
        dash::permute_axes(ctx, &m, &mut n, [1, 1]),
        invalid,
        &["no order of the axes"],
    )?;
    let mut empty = Matrix::<u8>::with_pattern(
        team,
        "empty",
        Pattern::with_grid([1 << 40, 0], Distribution::Cyclic, [2, 1])?,
    )?;
    dash::transpose(ctx, &Matrix::new(team, "flat", [0, 1 << 40])?, &mut empty)?;
    for (shape, units) in [([3, 1_000_000], 7), ([128, 1], 56)] {
        let pattern = Pattern::balanced(shape, units)?;
        assert!((0..units).all(|unit| pattern.local_len(unit) > 0));
    }
    Ok(())
}

fn large_arrays_need_small_buffers(lane: &Lane) {
    lane.program("algorithms::zips::watch_large_arrays")
        .ranks(2)
        .run()
        .assert_success();
}

fn watch_large_arrays() -> Result<()> {
    dash::run(|ctx| {
        let (mut a, mut b) = (
            Matrix::<f32>::new(ctx.team(), "a", [1 << 21, 3])?,
            Matrix::new(ctx.team(), "b", [3, 1 << 21])?,
        );
        dash::generate(ctx, &mut a, |[i, j]| (3 * i + j) as f32)?;
        dash::fill(ctx, &mut b, 0.0)?;
        let (outcome, growth) = peak_growth(|| dash::transpose(ctx, &a, &mut b));
        assert!(growth < 4 << 20, "it grew by {growth} bytes");
        assert!(
            outcome.is_ok()
                && b.local_indices()
                    .zip(b.local())
                    .step_by(101)
                    .all(|([j, i], &x)| x == (3 * i + j) as f32)
        );

        // An output of this size goes past the cache. Its rows start at every word of a cache line.
        let mut c = Matrix::<usize>::new(ctx.team(), "c", [4200, 2049])?;
        let mut inner = c.slice_mut((.., 1..));
        dash::zip(
            ctx,
            (dash::indices(&inner), Output(&mut inner)),
            |([_, j], c)| *c = j,
        )?;
        assert!(
            c.local()
                .chunks(2049)
                .step_by(7)
                .all(|row| row.iter().copied().eq(0..2049))
        );
        dash::zip(ctx, vec![Output(&mut c)], |mut fields| *fields[0] = 7)?;
        assert!(c.local().iter().step_by(5).all(|&x| x == 7));

        // An error in the middle of a cache line loses none of the writes before it.
        let stopped = dash::try_zip(ctx, (dash::indices(&c), Output(&mut c)), |([_, j], c)| {
            *c = 9;
            if j < 1005 {
                return Ok(());
            }
            Err(dash::Error::new(ErrorKind::InvalidArgument, "too far"))
        });
        assert!(stopped.is_err() && c.local()[..=1005].iter().all(|&x| x == 9));
        Ok(())
    })
}
