//! Matrix multiplication by SUMMA.
//!
//! `c` stays where it is. For each panel of the inner dimension a unit fetches its rows of `a` and
//! its columns of `b`, and adds their product. One-sided gets stand in for SUMMA's broadcasts, so
//! the three distributions need not match and no unit waits for another between panels.

use std::ops::{Mul, Range};

use bytemuck::cast_slice_mut;
use dart::internal::{EnterExt, ReadExt, Workers};
use dart::{AllocId, Call, Context, Error, ErrorKind, Piece, Result};
use dash_algorithms::internal::{Accumulator, Sums, magnitude_bits, never_overflows};
use dash_algorithms::{Element, GlobalRange, GlobalRangeMut, with_accumulator};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, LinalgScalar};
use num_traits::Zero;

use crate::{Matrix, Pattern};

/// The depth that the GEMM kernel packs at once, so panels cost it no further pass over `c`.
const PANEL: usize = 256;
/// A product with at most so many elements costs little on every unit, and gives the units too
/// little to share.
const SMALL_PRODUCT: usize = 1 << 14;
const LONG_PANEL_BYTES: usize = 256 << 10;

/// Sets `c` to the matrix product of `a` and `b`, whatever their distributions. Collective.
///
/// `f32` and `f64` use the `matrixmultiply` kernels through `ndarray`. Beyond the matrices, a unit
/// holds two panels of 256 elements for each of its rows and columns of `c`. If `c` is small, the
/// inner axis long and `b` on no fewer units than `c`, the units share that axis instead.
///
/// Integers are exact or an error, as in [`sum`](crate::sum), and after that error `c` is as it
/// was. If the largest elements could overflow, a unit also holds a copy of its part of `c` in
/// wider integers.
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
pub fn matmul<T: Element + LinalgScalar>(
    ctx: &Context,
    a: &Matrix<T>,
    b: &Matrix<T>,
    c: &mut Matrix<T>,
) -> Result<()> {
    let _entered = ctx.enter("matmul");
    let ([m, depth], [inner, n], of_c) = (a.shape(), b.shape(), c.pattern().clone());
    let (left, right, (product, target)) = (a.parts().0, b.parts().0, c.parts_mut());
    let args = [left.arg("a"), right.arg("b"), product.arg("c")];
    let call = Call::new("matmul", &args);
    let fits = [&left, &right, &product]
        .into_iter()
        .try_for_each(|range| range.check(ctx))
        .and_then(|()| {
            if depth == inner && of_c.shape() == [m, n] {
                return Ok(());
            }
            let message = format!(
                "array {} of shape [{m}, {depth}] times array {} of shape [{inner}, {n}] does not \
                 give array {} of shape {:?}. The shapes must be [m, k], [k, n] and [m, n].",
                left.id(),
                right.id(),
                product.id(),
                of_c.shape()
            );
            Err(Error::new(ErrorKind::InvalidArgument, message))
        });
    let own_bits = fits.map(|()| [magnitude_bits(a.local()), magnitude_bits(b.local())]);
    let [a_bits, b_bits] = call.reduce(ctx, own_bits, |x, y| [x[0].max(y[0]), x[1].max(y[1])])?;
    if depth == 0 {
        target.fill(T::zero());
        return Ok(());
    }
    let product = Product {
        call: &call,
        a,
        b,
        id: product.id(),
        pattern: &of_c,
    };
    if never_overflows::<T>(a_bits + b_bits + depth.next_power_of_two().ilog2()) {
        multiply_in::<T, T>(ctx, product, target)
    } else {
        with_accumulator!(T, multiply_in(ctx, product, target))
    }
}

/// A product whose shapes fit, with the name and the pattern of `c`.
#[derive(Clone, Copy)]
struct Product<'a, T: Element> {
    call: &'a Call<'a>,
    a: &'a Matrix<T>,
    b: &'a Matrix<T>,
    id: &'a AllocId,
    pattern: &'a Pattern<2>,
}

fn multiply_in<T: Element + LinalgScalar, W: Accumulator<T> + Zero + Mul<Output = W>>(
    ctx: &Context,
    Product {
        call,
        a,
        b,
        id,
        pattern,
    }: Product<'_, T>,
    c: &mut [T],
) -> Result<()> {
    let sums = Sums::<T, W>::new(c, id);
    if W::IS_WIDE {
        call.check(ctx, sums.as_ref().map(drop).map_err(Error::clone))?;
    }
    let mut sums = sums?;

    let [_, depth] = a.shape();
    let is_small = pattern.len() <= SMALL_PRODUCT && depth >= PANEL.max(pattern.len());
    let holders = |pattern: &Pattern<2>| {
        (0..pattern.units())
            .filter(|&unit| pattern.local_len(unit) > 0)
            .count()
    };
    if is_small && holders(b.pattern()) >= holders(pattern) {
        multiply_where_b_is(ctx, a, b, (pattern, sums.as_mut_slice()))?;
    } else {
        multiply_where_c_is(ctx, a, b, (pattern, sums.as_mut_slice()))?;
    }
    sums.finish(ctx, call, |offset| {
        let index = pattern
            .global_index(ctx.team().unit(), offset)
            .expect("the unit holds the element");
        format!("array {id}: element {index:?} of the product")
    })
}

fn multiply_where_c_is<T: Element + LinalgScalar, W: Accumulator<T> + Zero + Mul<Output = W>>(
    ctx: &Context,
    a: &Matrix<T>,
    b: &Matrix<T>,
    (of_c, c): (&Pattern<2>, &mut [W]),
) -> Result<()> {
    let unit = ctx.team().unit();
    let me = of_c.parts_of(unit);
    let [rows, columns]: [Vec<_>; 2] =
        [0, 1].map(|axis| of_c.axes()[axis].runs(me[axis]).collect());
    let [height, width] = of_c.local_shape(unit);
    let [_, depth] = a.shape();
    let needed = if c.is_empty() { 0 } else { depth };
    let mut panels = (0..needed)
        .step_by(PANEL)
        .map(|start| start..depth.min(start + PANEL));

    a.segment.read(ctx, |from_a| {
        b.segment.read(ctx, |from_b| {
            let fetch = |panel: Range<usize>| {
                let inner = std::slice::from_ref(&panel);
                let left = from_a.get_pieces_async(pieces(a.pattern(), &rows, inner), Vec::new());
                (
                    left,
                    from_b.get_pieces_async(pieces(b.pattern(), inner, &columns), Vec::new()),
                    panel.clone(),
                )
            };
            let mut next = panels.next().map(fetch);
            while let Some((left, right, panel)) = next {
                let left = left.wait()?;
                let right = right.wait()?;
                next = panels.next().map(fetch);
                add_product(
                    ctx,
                    [height, panel.len(), width],
                    [&left, &right],
                    panel.start > 0,
                    c,
                );
            }
            Ok(())
        })
    })
}

/// For a small product of a long inner axis. Each unit multiplies its own part of `b`, and the
/// units add up their results.
fn multiply_where_b_is<T: Element + LinalgScalar, W: Accumulator<T> + Zero + Mul<Output = W>>(
    ctx: &Context,
    a: &Matrix<T>,
    b: &Matrix<T>,
    (of_c, c): (&Pattern<2>, &mut [W]),
) -> Result<()> {
    let ([m, n], unit, [depth, width]) = (of_c.shape(), ctx.team().unit(), b.local_shape());
    let ([of_inner, of_columns], me) = (b.pattern().axes(), b.pattern().parts_of(unit));
    let panel_len = (LONG_PANEL_BYTES / size_of::<T>() / m.max(1)).max(1);
    let all_rows = 0..m;
    let mut partial = vec![W::zero(); m * width];
    let mut left = Vec::new();
    a.segment.read(ctx, |from_a| {
        for start in (0..if width > 0 { depth } else { 0 }).step_by(panel_len) {
            let end = depth.min(start + panel_len);
            let mut inner = Vec::new();
            let mut place = start;
            while place < end {
                let run = of_inner.run_at(me[0], place);
                inner.push(run.start..run.end.min(run.start + end - place));
                place += run.len();
            }
            left.resize(m * (end - start), T::zeroed());
            from_a.get_pieces(
                pieces(a.pattern(), std::slice::from_ref(&all_rows), &inner),
                &mut left,
            )?;
            let right = &b.local()[start * width..end * width];
            add_product(
                ctx,
                [m, end - start, width],
                [&left, right],
                true,
                &mut partial,
            );
        }
        Result::Ok(())
    })?;
    let mut product = vec![W::zero(); m * n];
    for (place, column) in of_columns.runs(me[1]).flatten().enumerate() {
        (0..m).for_each(|row| product[row * n + column] = partial[row * width + place]);
    }
    ctx.all_reduce_slice(&mut product, |a, b| a + b)?;
    let own = of_c
        .clone()
        .into_indices(unit)
        .map(|[row, column]| product[row * n + column]);
    c.iter_mut()
        .zip(own)
        .for_each(|(slot, value)| *slot = value);
    Ok(())
}

/// Sets `c` to the product of an `m` by `k` and a `k` by `n` panel, or adds that to it.
fn add_product<T: Element + LinalgScalar, W: Accumulator<T> + Zero + Mul<Output = W>>(
    ctx: &Context,
    [m, k, n]: [usize; 3],
    [a, b]: [&[T]; 2],
    adds: bool,
    c: &mut [W],
) {
    let a = ArrayView2::from_shape((m, k), a).expect("fetched in this shape");
    let b = ArrayView2::from_shape((k, n), b).expect("fetched in this shape");
    let workers = Workers::of(ctx, m * n);
    let is_parallel = workers.is_parallel();
    workers.run(|| {
        let threads = if is_parallel {
            rayon::current_num_threads()
        } else {
            1
        };
        if const { W::IS_WIDE } {
            if !adds {
                c.fill(W::zero());
            }
            let c = ArrayViewMut2::from_shape((m, n), c).expect("the local shape");
            on_threads(threads, a, b, c, &add_wide_product);
        } else {
            let keep = if adds { T::one() } else { T::zero() };
            let c = ArrayViewMut2::from_shape((m, n), cast_slice_mut::<W, T>(c))
                .expect("the local shape");
            on_threads(threads, a, b, c, &|a, b, mut c| {
                general_mat_mul(T::one(), &a, &b, keep, &mut c)
            });
        }
    });
}

fn add_wide_product<T: Element, W: Accumulator<T> + Zero + Mul<Output = W>>(
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut c: ArrayViewMut2<W>,
) {
    for (factors, mut sums) in a.rows().into_iter().zip(c.rows_mut()) {
        for (&factor, row) in factors.iter().zip(b.rows()) {
            let factor = W::from(factor);
            sums.zip_mut_with(&row, |sum, &x| *sum = *sum + factor * W::from(x));
        }
    }
}

/// Where the elements of some rows by some columns are, in row-major order.
fn pieces(pattern: &Pattern<2>, rows: &[Range<usize>], columns: &[Range<usize>]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for row in rows.iter().cloned().flatten() {
        for mut run in columns.iter().cloned() {
            while !run.is_empty() {
                let piece = pattern.piece([row, run.start], [0; 2]);
                let len = piece.len.min(run.len());
                run.start += len;
                match pieces.last_mut() {
                    Some(Piece {
                        unit,
                        offset,
                        len: before,
                    }) if (*unit, *offset + *before) == (piece.unit, piece.offset) => {
                        *before += len;
                    }
                    _ => pieces.push(Piece { len, ..piece }),
                }
            }
        }
    }
    pieces
}

/// Runs `multiply` on parts of the product `c = a b`, whose longer side is shared among `threads`.
fn on_threads<T: Element, W: Element>(
    threads: usize,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    c: ArrayViewMut2<W>,
    multiply: &(impl Fn(ArrayView2<T>, ArrayView2<T>, ArrayViewMut2<W>) + Sync),
) {
    let axis = Axis(usize::from(c.ncols() > c.nrows()));
    let half = threads / 2;
    let cut = c.len_of(axis) * (threads / 2) / threads;
    if cut == 0 {
        return multiply(a, b, c);
    }
    let (c0, c1) = c.split_at(axis, cut);
    let ((a0, a1), (b0, b1)) = if axis == Axis(0) {
        (a.split_at(axis, cut), (b, b))
    } else {
        ((a, a), b.split_at(axis, cut))
    };
    rayon::join(
        || on_threads(half, a0, b0, c0, multiply),
        || on_threads(threads - half, a1, b1, c1, multiply),
    );
}
