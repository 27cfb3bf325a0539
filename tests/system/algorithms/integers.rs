//! Sums and products of integers are exact or an error, whatever the layout and the build profile.

use std::fmt::Debug;
use std::num::Wrapping;

use dash::Distribution::{Blocked, Cyclic};
use dash::ErrorKind::Overflow;
use dash::{
    Array, Border, Complex, Context, Matrix, Number, Op, Padded, Pattern, Result, SparseMatrix,
};
use fastrand::Rng;
use num_traits::PrimInt;

use crate::harness::Case;
use crate::support::seeded::{array_of, for_seeds, pattern};
use crate::support::{fails, fails_everywhere};

pub const CASES: &[Case] = &[
    case!(sums_that_do_not_fit_are_errors, units = [1, 3]),
    case!(partial_sums_may_overflow, units = [1, 2]),
    case!(sums_agree_with_wide_loops, units = [3]),
    case!(
        dense_products_are_exact_or_errors,
        units = [1, 4],
        env = [("DASH_THREADS", "2")]
    ),
    case!(sparse_matrices_are_exact_or_errors, units = [2]),
    case!(levels_are_exact_or_errors, units = [1, 3]),
    case!(deposits_are_exact_or_errors, units = [3]),
    case!(a_batch_of_atomics_reports_overflow, units = [2]),
];

/// Checks a call's `outcome` against `exact` results: the same numbers if all fit `T`, and else an
/// error on all units. Returns whether they fit.
#[track_caller]
fn expect<T: PrimInt + Debug>(
    ctx: &Context,
    outcome: Result<Vec<T>>,
    exact: &[i128],
) -> Result<bool> {
    match exact
        .iter()
        .map(|&number| T::from(number))
        .collect::<Option<Vec<T>>>()
    {
        Some(expected) => assert_eq!(outcome?, expected),
        None => {
            return fails_everywhere(ctx, outcome, Overflow, &[std::any::type_name::<T>()])
                .map(|()| false);
        }
    }
    Ok(true)
}

fn sums_that_do_not_fit_are_errors(ctx: &Context) -> Result<()> {
    let mut ones = Array::<u8>::new(ctx.team(), "ones", 1000)?;
    dash::fill(ctx, &mut ones, 1)?;
    fails_everywhere(
        ctx,
        dash::sum(ctx, &ones),
        Overflow,
        &["\"ones\"", "`u8`", "wider"],
    )?;
    fails_everywhere(
        ctx,
        dash::dot(ctx, &ones, &ones),
        Overflow,
        &["\"ones\"", "dot product"],
    )?;
    assert_eq!(dash::sum(ctx, &ones.slice(..255))?, 255);

    let mut sums = Array::<u8>::with_distribution(ctx.team(), "sums", 1000, Cyclic)?;
    fails_everywhere(
        ctx,
        dash::inclusive_sum(ctx, &ones, &mut sums),
        Overflow,
        &["\"sums\"", "at 255"],
    )?;
    fails_everywhere(
        ctx,
        dash::exclusive_sum(ctx, &ones, &mut sums),
        Overflow,
        &["\"sums\"", "at 256"],
    )?;
    dash::exclusive_sum(ctx, &ones.slice(..256), &mut sums.slice_mut(..256))?;

    let mut wrapping = Array::new(ctx.team(), "wrapping", 1000)?;
    dash::fill(ctx, &mut wrapping, Wrapping(1u8))?;
    assert_eq!(dash::sum(ctx, &wrapping)?, Wrapping(232));

    let mut complex = Array::new(ctx.team(), "complex", 1000)?;
    dash::fill(ctx, &mut complex, Complex::<i16>::new(1, -40))?;
    assert_eq!(
        dash::sum(ctx, &complex.slice(..800))?,
        Complex::new(800, -32_000)
    );
    assert_eq!(
        dash::dot(ctx, &complex.slice(..2), &complex.slice(998..))?,
        Complex::new(-3198, -160)
    );
    fails_everywhere(ctx, dash::sum(ctx, &complex), Overflow, &["Complex<i16>"])
}

fn partial_sums_may_overflow(ctx: &Context) -> Result<()> {
    fn check<T: Number + PrimInt + Debug>(ctx: &Context) -> Result<()> {
        let large = T::max_value();
        for distribution in [Blocked, Cyclic] {
            let mut a = Array::<T>::with_distribution(ctx.team(), "a", 10_001, distribution)?;
            let mut b = Array::<T>::new(ctx.team(), "b", 10_001)?;
            dash::generate(ctx, &mut a, |i| [large, T::zero() - large][i % 2])?;
            dash::fill(ctx, &mut b.slice_mut(1..), large)?;
            assert_eq!(dash::sum(ctx, &a)?, large);
            assert_eq!(dash::dot(ctx, &a, &b)?, T::zero());
            dash::inclusive_sum(ctx, &a, &mut b)?;
            assert_eq!(dash::count_if(ctx, &b, |&sum| sum == large)?, 5001);
        }
        Ok(())
    }
    check::<i8>(ctx)?;
    check::<i32>(ctx)?;
    check::<i64>(ctx)?;
    check::<i128>(ctx)
}

/// Numbers of at most `bits` bits, of both signs if `T` has them.
fn numbers<T: PrimInt>(random: &mut Rng, len: usize, bits: u32) -> Vec<T> {
    let least = if T::min_value().is_zero() {
        0
    } else {
        -1 << bits
    };
    (0..len)
        .map(|_| T::from(random.i128(least..1 << bits)).unwrap())
        .collect()
}

fn wide<T: PrimInt>(numbers: &[T]) -> Vec<i128> {
    numbers
        .iter()
        .map(|number| number.to_i128().unwrap())
        .collect()
}

fn sums_agree_with_wide_loops(ctx: &Context) -> Result<()> {
    fn check<T: Number + PrimInt + Debug>(ctx: &Context, random: &mut Rng) -> Result<()> {
        let len = random.usize(1..600) >> random.u32(..8);
        let most_bits = (8 * size_of::<T>() as u32 - 1).min(58);
        let [x, y] = [(); 2].map(|()| {
            let bits = random.u32(1..=most_bits);
            numbers::<T>(random, len, bits)
        });
        let a: Array<T> = array_of(ctx, "a", pattern(ctx, random, [len]), &x)?;
        let mut b: Array<T> = array_of(ctx, "b", pattern(ctx, random, [len]), &y)?;
        let mut running = vec![0];
        for term in wide(&x) {
            running.push(running[running.len() - 1] + term);
        }
        let dot = wide(&x).iter().zip(wide(&y)).map(|(x, y)| x * y).sum();

        expect(
            ctx,
            dash::sum(ctx, &a).map(|sum| vec![sum]),
            &running[len..],
        )?;
        expect(ctx, dash::dot(ctx, &a, &b).map(|sum| vec![sum]), &[dot])?;
        expect(
            ctx,
            dash::inclusive_sum(ctx, &a, &mut b).and_then(|()| b.to_vec(ctx)),
            &running[1..],
        )?;
        expect(
            ctx,
            dash::exclusive_sum(ctx, &a, &mut b).and_then(|()| b.to_vec(ctx)),
            &running[..len],
        )?;
        Ok(())
    }
    for_seeds(ctx, 12, |random| {
        check::<u8>(ctx, random)?;
        check::<i16>(ctx, random)?;
        check::<u32>(ctx, random)?;
        check::<i64>(ctx, random)
    })
}

fn dense_products_are_exact_or_errors(ctx: &Context) -> Result<()> {
    ctx.set_policy(dash::Policy::Parallel);
    // The second shape has a small product and a long inner axis, so the units share that axis.
    for [m, k, n] in [[5, 3, 4], [2, 300, 2], [18, 258, 17]] {
        let random = &mut Rng::with_seed(k as u64);
        let mut outcomes = Vec::new();
        for bits in [1, 5, 10] {
            let x = numbers::<i16>(random, m * k, bits);
            let y = numbers::<i16>(random, k * n, bits);
            let a: Matrix<i16> = array_of(ctx, "a", pattern(ctx, random, [m, k]), &x)?;
            let b: Matrix<i16> = array_of(ctx, "b", pattern(ctx, random, [k, n]), &y)?;
            let mut c: Matrix<i16> =
                array_of(ctx, "c", pattern(ctx, random, [m, n]), &vec![7; m * n])?;
            let (x, y) = (wide(&x), wide(&y));
            let exact = Vec::from_iter(
                (0..m * n).map(|at| (0..k).map(|l| x[at / n * k + l] * y[l * n + at % n]).sum()),
            );

            let fits = expect(
                ctx,
                dash::matmul(ctx, &a, &b, &mut c).and_then(|()| c.to_vec(ctx)),
                &exact,
            )?;
            assert!(
                fits || c.to_vec(ctx)? == vec![7; m * n],
                "an error changes nothing"
            );
            outcomes.push(fits);
        }
        assert_eq!(outcomes, [true, true, false]);
    }

    // The product fits, but not the sum of either panel.
    let new = |id, shape| Matrix::<i8>::new(ctx.team(), id, shape);
    let (mut row, mut column, mut product) = (
        new("row", [1, 259])?,
        new("column", [259, 1])?,
        new("product", [1, 1])?,
    );
    dash::fill(ctx, &mut row.slice_mut((.., 254..)), 100)?;
    dash::generate(ctx, &mut column, |[k, _]| if k < 256 { -1 } else { 1 })?;
    dash::matmul(ctx, &row, &column, &mut product)?;
    assert_eq!(product.to_vec(ctx)?, [100]);
    Ok(())
}

fn sparse_matrices_are_exact_or_errors(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    let too_large = SparseMatrix::from_triplets(ctx, "a", [2, 2], [(1, 0, [200u8, 100][me])]);
    fails_everywhere(
        ctx,
        too_large,
        Overflow,
        &["matrix \"a\"", "(1, 0)", "`u8`"],
    )?;
    let cancelling = SparseMatrix::from_triplets(ctx, "a", [2, 2], [(1, 0, [100i8, -90][me]); 3])?;
    assert_eq!(
        Vec::from_iter(cancelling.local_triplets()),
        [vec![], vec![(1, 0, 30)]][me]
    );

    // Each unit's own column overflows, and the other's brings the sum back.
    let a = SparseMatrix::from_triplets(ctx, "b", [2, 2], [(me, me, 100i8), (me, 1 - me, -99)])?;
    let mut x = Array::new(ctx.team(), "x", 2)?;
    let mut y = Array::new(ctx.team(), "y", 2)?;
    for multiply in [SparseMatrix::multiply, SparseMatrix::multiply_transposed] {
        x.local_mut()[0] = 50;
        dash::fill(ctx, &mut y, 1)?;
        multiply(&a, ctx, &x, &mut y)?;
        assert_eq!(y.to_vec(ctx)?, [50, 50]);

        // The product is [-49, 150], so only unit 1 sees it overflow.
        x.local_mut()[0] = [50, 51][me];
        fails_everywhere(
            ctx,
            multiply(&a, ctx, &x, &mut y),
            Overflow,
            &["matrix \"b\"", "element 1"],
        )?;
        assert_eq!(y.to_vec(ctx)?, [50, 50]);
    }
    Ok(())
}

fn levels_are_exact_or_errors(ctx: &Context) -> Result<()> {
    let pattern = Pattern::balanced([4, 6], ctx.team().size())?;
    let mut coarse = Padded::<i8, 2>::new(
        ctx.team(),
        "coarse",
        pattern.coarsened()?,
        [1, 1],
        Border::Periodic,
    )?;
    let mut fine = Padded::<i8, 2>::new(ctx.team(), "fine", pattern, [1, 1], Border::Periodic)?;

    // Two rows add up to 240 and to -238, and two columns then to 2.
    dash::generate(ctx, &mut fine, |[_, j]| [120, -119][j % 2])?;
    dash::restrict(ctx, &mut fine, &mut coarse, [1, 1])?;
    assert_eq!(dash::collect(ctx, &coarse)?, [2; 6]);
    dash::prolong(ctx, &mut coarse, &mut fine, [1, 1])?;
    let before = dash::collect(ctx, &fine)?;
    assert_eq!(before, [122, -117].repeat(12));

    dash::fill(ctx, &mut coarse.slice_mut([1.., 2..]), 6)?;
    fails_everywhere(
        ctx,
        dash::prolong(ctx, &mut coarse, &mut fine, [1, 1]),
        Overflow,
        &["\"fine\"", "[2, 4]"],
    )?;
    assert_eq!(dash::collect(ctx, &fine)?, before);
    dash::fill(ctx, &mut fine.slice_mut([0..2, 4..6]), 32)?;
    fails_everywhere(
        ctx,
        dash::restrict(ctx, &mut fine, &mut coarse, [1, 1]),
        Overflow,
        &["\"coarse\"", "[0, 2]"],
    )?;
    assert_eq!(dash::collect(ctx, &coarse)?, [2, 2, 2, 2, 2, 6]);
    Ok(())
}

fn deposits_are_exact_or_errors(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    let mut a = Padded::<i8, 1>::new(
        ctx.team(),
        "a",
        Pattern::balanced([3], 3)?,
        [1],
        Border::Periodic,
    )?;
    // Cell 1 gets unit 0's ghost first, which overflows.
    a.add_back(ctx, |cells| cells[[1]] += [100, 100, -90][me])?;
    assert_eq!(dash::collect(ctx, &a)?, [0, 110, 0]);
    let outcome = a.add_back(ctx, |cells| cells[[1]] += [10, 0, 8][me]);
    fails_everywhere(ctx, outcome, Overflow, &["array \"a\"", "cell [1]"])
}

fn a_batch_of_atomics_reports_overflow(ctx: &Context) -> Result<()> {
    let theirs = 1 - ctx.team().unit();
    let mut counts = Array::<u32>::new(ctx.team(), "counts", 2)?;
    counts.share(ctx, |h| {
        h.store(theirs, u32::MAX - 1)?;
        h.update(Op::Add, &[(theirs, 1)])?;
        fails(
            h.update(Op::Add, &[(theirs, 1)]),
            Overflow,
            &["\"counts\"", "wrapped around"],
        );
        h.store(theirs, u32::MAX)?;
        fails(
            h.accumulate(theirs..=theirs, Op::Add, &[1]),
            Overflow,
            &["\"counts\""],
        );
        // These would overflow as the aggregator combines them.
        let stream = h.aggregate(Op::Add, |sums| {
            (0..20_000).try_for_each(|n| sums.push(theirs, (n / 10_000) << 20))
        });
        fails(stream, Overflow, &["\"counts\""]);

        h.store(theirs, u32::MAX)?;
        assert_eq!([h.fetch_add(theirs, 2)?, h.load(theirs)?], [u32::MAX, 1]);
        Result::Ok(())
    })?;

    let mut signed = Array::<i64>::new(ctx.team(), "signed", 2)?;
    signed.share(ctx, |h| {
        h.update(
            Op::Add,
            &[
                (theirs, -1),
                (theirs, i64::MAX),
                (theirs, i64::MIN),
                (theirs, i64::MIN + 2),
            ],
        )?;
        fails(
            h.update(Op::Add, &[(theirs, -1)]),
            Overflow,
            &["\"signed\""],
        );
        Ok(())
    })
}
