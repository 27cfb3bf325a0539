//! Matrix multiplication by SUMMA.
//!
//! `c` stays where it is. For each panel of the inner dimension a unit fetches its rows of `a` and its columns of `b`,
//! and adds their product. One-sided gets stand in for SUMMA's broadcasts, so the three distributions need not match
//! and no unit waits for another between panels.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use dart::{Call, Context, Error, ErrorKind, Piece, Result, Workers};
use dash_algorithms::{Element, GlobalRange, GlobalRangeMut, with_wrapping};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, LinalgScalar};

use crate::{Matrix, Pattern};

/// The depth that the GEMM kernel packs at once, so panels cost it no further pass over `c`.
const PANEL: usize = 256;
/// A product with at most so many elements costs little on every unit, and gives the units too little to share.
const SMALL_PRODUCT: usize = 1 << 14;
const LONG_PANEL_BYTES: usize = 256 << 10;

/// Sets `c` to the matrix product of `a` and `b`, whatever their distributions. Collective.
///
/// `f32` and `f64` use the `matrixmultiply` kernels through `ndarray`. Beyond the matrices, a unit holds two panels of
/// 256 elements for each of its rows and columns of `c`. If `c` is small, the inner axis long and `b` on no fewer units
/// than `c`, the units share that axis instead. Integers wrap around, as in [`sum`](crate::sum).
///
/// ```
/// use dash::Matrix;
///
/// dash::run_in_process(3, |ctx| {
///     let mut a = Matrix::<f64>::new(ctx.team(), "a", [2, 2])?;
///     let mut square = Matrix::<f64>::new(ctx.team(), "square", [2, 2])?;
///     dash::generate(ctx, &mut a, |[i, j]| (2 * i + j + 1) as f64)?;
///     dash::matmul(ctx, &a, &a, &mut square)?;
///     assert_eq!(square.to_vec(ctx)?, [7.0, 10.0, 15.0, 22.0]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn matmul<T: Element + LinalgScalar>(ctx: &Context, a: &Matrix<T>, b: &Matrix<T>, c: &mut Matrix<T>) -> Result<()> {
    let _timed = ctx.stopwatch("matmul");
    let ([m, depth], [inner, n], of_c) = (a.shape(), b.shape(), c.pattern().clone());
    let (left, right, (product, target)) = (a.parts().0, b.parts().0, c.parts_mut());
    let args = [left.arg("a"), right.arg("b"), product.arg("c")];
    let call = Call::new("matmul", &args);
    let fits = [&left, &right, &product].into_iter().try_for_each(|range| range.check(ctx)).and_then(|()| {
        if depth == inner && of_c.shape() == [m, n] {
            return Ok(());
        }
        let message = format!(
            "array {} of shape [{m}, {depth}] times array {} of shape [{inner}, {n}] does not give array {} of shape \
             {:?}. The shapes must be [m, k], [k, n] and [m, n].",
            left.id,
            right.id,
            product.id,
            of_c.shape()
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    });
    call.check(ctx, fits)?;
    if depth == 0 {
        target.fill(T::zero());
        return Ok(());
    }

    let holders = |pattern: &Pattern<2>| (0..pattern.units()).filter(|&unit| pattern.local_len(unit) > 0).count();
    if m * n <= SMALL_PRODUCT && depth >= PANEL.max(m * n) && holders(b.pattern()) >= holders(&of_c) {
        return call.scope(ctx, || with_wrapping!(T, multiply_where_b_is(ctx, a, b, (&of_c, target))));
    }

    let unit = ctx.team().unit();
    let me = of_c.parts_of(unit);
    let [rows, columns]: [Vec<_>; 2] = [0, 1].map(|axis| of_c.axes()[axis].runs(me[axis]).collect());
    let [height, width] = of_c.local_shape(unit);
    let needed = if target.is_empty() { 0 } else { depth };
    let mut panels = (0..needed).step_by(PANEL).map(|start| start..depth.min(start + PANEL));

    call.scope(ctx, || {
        a.segment.read(ctx, |from_a| {
            b.segment.read(ctx, |from_b| {
                let fetch = |panel: Range<usize>| {
                    let inner = std::slice::from_ref(&panel);
                    let left = from_a.get_pieces_async(pieces(a.pattern(), &rows, inner));
                    (left, from_b.get_pieces_async(pieces(b.pattern(), inner, &columns)), panel.clone())
                };
                let mut next = panels.next().map(fetch);
                while let Some((left, right, panel)) = next {
                    let (left, right) = (left.wait()?, right.wait()?);
                    next = panels.next().map(fetch);
                    let shape = [height, panel.len(), width];
                    with_wrapping!(T, add_product(ctx, shape, [&left, &right], panel.start > 0, target));
                }
                Ok(())
            })
        })
    })
}

/// For a small product of a long inner axis. Each unit multiplies its own part of `b`, and the units add up their
/// results.
fn multiply_where_b_is<T: Element, W: Element + LinalgScalar>(
    ctx: &Context,
    a: &Matrix<T>,
    b: &Matrix<T>,
    (of_c, c): (&Pattern<2>, &mut [T]),
) -> Result<()> {
    let ([m, n], unit, [depth, width]) = (of_c.shape(), ctx.team().unit(), b.local_shape());
    let ([of_inner, of_columns], me) = (b.pattern().axes(), b.pattern().parts_of(unit));
    let (panel_len, all_rows) = ((LONG_PANEL_BYTES / size_of::<T>() / m.max(1)).max(1), 0..m);
    let (mut partial, mut left) = (vec![W::zero(); m * width], Vec::new());
    a.segment.read(ctx, |from_a| {
        for start in (0..if width > 0 { depth } else { 0 }).step_by(panel_len) {
            let (end, mut inner, mut place) = (depth.min(start + panel_len), Vec::new(), start);
            while place < end {
                let run = of_inner.run_at(me[0], place);
                inner.push(run.start..run.end.min(run.start + end - place));
                place += run.len();
            }
            left.resize(m * (end - start), T::zeroed());
            from_a.get_pieces(pieces(a.pattern(), std::slice::from_ref(&all_rows), &inner), &mut left)?;
            let right = &b.local()[start * width..end * width];
            add_product::<T, W>(ctx, [m, end - start, width], [&left, right], true, cast_slice_mut(&mut partial));
        }
        Result::Ok(())
    })?;
    let mut product = vec![W::zero(); m * n];
    for (place, column) in of_columns.runs(me[1]).flatten().enumerate() {
        (0..m).for_each(|row| product[row * n + column] = partial[row * width + place]);
    }
    ctx.all_reduce_slice(&mut product, |a, b| a + b)?;
    let own = of_c.clone().into_indices(unit).map(|[row, column]| product[row * n + column]);
    cast_slice_mut(c).iter_mut().zip(own).for_each(|(slot, value)| *slot = value);
    Ok(())
}

/// Sets `c` to the product of an `m` by `k` and a `k` by `n` panel, computed in `W`, or adds that to it.
fn add_product<T: Element, W: Element + LinalgScalar>(
    ctx: &Context,
    [m, k, n]: [usize; 3],
    [a, b]: [&[T]; 2],
    adds: bool,
    c: &mut [T],
) {
    let a = ArrayView2::<W>::from_shape((m, k), cast_slice(a)).expect("fetched in this shape");
    let b = ArrayView2::from_shape((k, n), cast_slice(b)).expect("fetched in this shape");
    let c = ArrayViewMut2::from_shape((m, n), cast_slice_mut(c)).expect("the local shape");
    let (keep, workers) = (if adds { W::one() } else { W::zero() }, Workers::of(ctx, m * n));
    let parallel = workers.is_parallel();
    workers.run(|| multiply(a, b, keep, c, if parallel { rayon::current_num_threads() } else { 1 }));
}

/// Where the elements of some rows by some columns are, in row-major order.
fn pieces(pattern: &Pattern<2>, rows: &[Range<usize>], columns: &[Range<usize>]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for row in rows.iter().cloned().flatten() {
        for mut run in columns.iter().cloned() {
            while !run.is_empty() {
                let piece = pattern.piece([row, run.start]);
                let len = piece.len.min(run.len());
                run.start += len;
                match pieces.last_mut() {
                    Some(Piece { unit, offset, len: before })
                        if (*unit, *offset + *before) == (piece.unit, piece.offset) =>
                    {
                        *before += len;
                    }
                    _ => pieces.push(Piece { len, ..piece }),
                }
            }
        }
    }
    pieces
}

/// `c = a b + keep c`, with the longer side of `c` shared among `threads`.
fn multiply<T: Element + LinalgScalar>(
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    keep: T,
    mut c: ArrayViewMut2<T>,
    threads: usize,
) {
    let axis = Axis(usize::from(c.ncols() > c.nrows()));
    let (half, cut) = (threads / 2, c.len_of(axis) * (threads / 2) / threads);
    if cut == 0 {
        return general_mat_mul(T::one(), &a, &b, keep, &mut c);
    }
    let (c0, c1) = c.split_at(axis, cut);
    let ((a0, a1), (b0, b1)) =
        if axis == Axis(0) { (a.split_at(axis, cut), (b, b)) } else { ((a, a), b.split_at(axis, cut)) };
    rayon::join(|| multiply(a0, b0, keep, c0, half), || multiply(a1, b1, keep, c1, threads - half));
}
