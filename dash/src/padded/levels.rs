//! Restriction and prolongation between a grid and its coarsened form.
//!
//! Both apply one list of weights along every axis. So a row of the result is a weighted sum of a
//! few whole rows, which is then thinned or spread out along the last axis.

use std::ops::Mul;

use dart::internal::{EnterExt, Workers};
use dart::{Call, Context, Result};
use dash_algorithms::internal::{Accumulator, Sums, magnitude_bits, never_overflows, widest};
use dash_algorithms::{Element, with_accumulator};
use ndarray::LinalgScalar;
use num_traits::Zero;
use rayon::prelude::*;

use super::Padded;
use super::transfer::{Direction, Transfer};
use super::window::Window;
use crate::pattern::flatten;

/// Sets each point of `coarse` to a weighted sum of `fine` around it, after refreshing `fine`'s
/// ghosts. Collective.
///
/// `coarse` has the [`coarsened`](crate::Pattern::coarsened) pattern of `fine`; it may also keep
/// some axes as they are. Along each coarsened axis, coarse point `j` takes `weights[k]` of fine
/// point `2 j + 1 - K / 2 + k`, so `fine` needs `K / 2` ghosts. The bits of the result do not
/// depend on the number of units. Integers are exact or an error, as in [`sum`](crate::sum).
///
/// With a pattern from [`coarsened_by`](crate::Pattern::coarsened_by) and a ratio `r`, that is fine
/// point `r j + r / 2 - K / 2 + k`.
///
/// The call fails on all units, with no point changed, if part of the grid would be lost or read as
/// zeros:
/// - a weight other than zero falls beyond a [`Border::None`](crate::Border::None);
/// - an axis of odd extent is coarsened, and it is periodic or the number of weights is even;
/// - an axis is coarsened to nothing.
///
/// | Grid | For `restrict` | For [`prolong`] |
/// |---|---|---|
/// | values at the points | `[0.25, 0.5, 0.25]` | `[0.5, 1.0, 0.5]` |
/// | values for the cells | `[0.5, 0.5]` | `[1.0, 1.0]`, or `[0.25, 0.75, 0.75, 0.25]` |
///
/// ```
/// use dash::{Border, Padded, Pattern};
///
/// dash::run_in_process(4, |ctx| {
///     let mut fine = Padded::new(
///         ctx.team(),
///         "fine",
///         Pattern::balanced([7], 4)?,
///         [1],
///         Border::Fixed(0.0),
///     )?;
///     let mut coarse = Padded::new(
///         ctx.team(),
///         "coarse",
///         fine.pattern().coarsened()?,
///         [1],
///         Border::Fixed(0.0),
///     )?;
///     dash::generate(ctx, &mut fine, |[i]| i as f64)?;
///     dash::restrict(ctx, &mut fine, &mut coarse, [0.25, 0.5, 0.25])?;
///     assert_eq!(dash::collect(ctx, &coarse)?, [1.0, 3.0, 5.0]);
///     dash::prolong(ctx, &mut coarse, &mut fine, [-0.5, -1.0, -0.5])?;
///     assert_eq!(
///         dash::collect(ctx, &fine)?,
///         [-0.5, 0.0, 0.0, 0.0, 0.0, 0.0, 3.5]
///     );
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn restrict<T: Element + LinalgScalar, const N: usize, const K: usize>(
    ctx: &Context,
    fine: &mut Padded<T, N>,
    coarse: &mut Padded<T, N>,
    weights: [T; K],
) -> Result<()> {
    let _entered = ctx.enter("restrict");
    restrict_with(ctx, fine, coarse, weights, None)
}

/// As [`restrict`], and multiplies the result by `factor`, as a residual needs where the equations
/// are scaled by the square of the spacing. Collective.
///
/// ```
/// use dash::{Border, Padded, Pattern};
///
/// dash::run_in_process(2, |ctx| {
///     let grid = |id, pattern| Padded::<f64, 1>::new(ctx.team(), id, pattern, [1], Border::Mirror);
///     let mut fine = grid("fine", Pattern::balanced([6], 2)?)?;
///     let mut coarse = grid("coarse", fine.pattern().coarsened_by([3])?)?;
///     dash::generate(ctx, &mut fine, |[i]| i as f64)?;
///     dash::restrict_scaled(ctx, &mut fine, &mut coarse, [1.0; 3], 0.5)?;
///     assert_eq!(coarse.to_vec(ctx)?, [1.5, 6.0]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn restrict_scaled<T: Element + LinalgScalar, const N: usize, const K: usize>(
    ctx: &Context,
    fine: &mut Padded<T, N>,
    coarse: &mut Padded<T, N>,
    weights: [T; K],
    factor: T,
) -> Result<()> {
    let _entered = ctx.enter("restrict_scaled");
    restrict_with(ctx, fine, coarse, weights, Some(factor))
}

#[track_caller]
fn restrict_with<T: Element + LinalgScalar, const N: usize, const K: usize>(
    ctx: &Context,
    fine: &mut Padded<T, N>,
    coarse: &mut Padded<T, N>,
    weights: [T; K],
    factor: Option<T>,
) -> Result<()> {
    let transfer = Transfer::agree(Direction::Restrict, ctx, [fine, coarse], weights, factor)?;
    let call = Call::new("restrict", &[]);
    fine.exchange(ctx)?;
    if never_overflows::<T>(magnitude_bits(fine.array.local()) + transfer.gain_bits()) {
        restrict_in::<T, T, N, K>(ctx, &call, &transfer, fine, coarse)
    } else {
        with_accumulator!(T, restrict_in::<N, K>(ctx, &call, &transfer, fine, coarse))
    }
}

/// Adds to `fine` what `coarse` spreads onto it, after refreshing `coarse`'s ghosts. Collective.
///
/// Away from the borders it is the transpose of [`restrict`], which has the weights and an example:
/// along each coarsened axis, fine point `2 j + 1 - K / 2 + k` gains `weights[k]` of coarse point
/// `j`. `coarse` needs one ghost for up to five weights. It fails as `restrict` does, but takes an
/// odd extent that is not periodic with any weights.
#[track_caller]
pub fn prolong<T: Element + LinalgScalar, const N: usize, const K: usize>(
    ctx: &Context,
    coarse: &mut Padded<T, N>,
    fine: &mut Padded<T, N>,
    weights: [T; K],
) -> Result<()> {
    let _entered = ctx.enter("prolong");
    let transfer = Transfer::agree(Direction::Prolong, ctx, [fine, coarse], weights, None)?;
    if coarse.pattern().is_empty() {
        return Ok(());
    }
    let has_cells =
        |of: &Padded<T, N>, axis: usize, part| of.pattern().axes()[axis].len_of(part) > 0;
    let mut parts =
        (0..N).flat_map(|axis| (0..fine.pattern().grid()[axis]).map(move |part| (axis, part)));
    let is_usual =
        parts.all(|(axis, part)| has_cells(fine, axis, part) == has_cells(coarse, axis, part));
    let call = Call::new("prolong", &[]);
    if is_usual {
        coarse.exchange(ctx)?;
    } else {
        coarse.exchange_for(ctx, |axis, part| has_cells(fine, axis, part))?;
    }
    let added_bits = magnitude_bits(coarse.array.local()) + transfer.gain_bits();
    if never_overflows::<T>(added_bits.max(magnitude_bits(fine.array.local())) + 1) {
        prolong_in::<T, T, N, K>(ctx, &call, &transfer, coarse, fine)
    } else {
        with_accumulator!(T, prolong_in::<N, K>(ctx, &call, &transfer, coarse, fine))
    }
}

/// What the sweeps need of an accumulator.
trait Weighable<T>: Accumulator<T> + Zero + Mul<Output = Self> {}

impl<T, W: Accumulator<T> + Zero + Mul<Output = W>> Weighable<T> for W {}

fn restrict_in<T: Element + LinalgScalar, W: Weighable<T>, const N: usize, const K: usize>(
    ctx: &Context,
    call: &Call<'_>,
    transfer: &Transfer<T, N, K>,
    fine: &Padded<T, N>,
    coarse: &mut Padded<T, N>,
) -> Result<()> {
    let ratios = transfer.ratios;
    let factor = W::from(transfer.factor.unwrap_or(T::one()));
    let weights = transfer.weights.map(W::from);
    let first_tap = Transfer::<T, N, K>::first_fine;
    let terms = |j: usize, ratio: usize, terms: &mut Vec<(isize, W)>| {
        terms.extend((first_tap(j, ratio)..).zip(weights))
    };
    let finish = |j: usize, sums: &[W], first: isize, row: &mut [W]| {
        let ratio = ratios[N - 1];
        if ratio == 1 {
            return row.copy_from_slice(&sums[(j as isize - first) as usize..][..row.len()]);
        }
        let sums = &sums[(first_tap(j, ratio) - first) as usize..];
        if ratio > 2 {
            for (n, cell) in row.iter_mut().enumerate() {
                *cell = weighted(&weights, &sums[ratio * n..][..K]);
            }
            return;
        }
        // The usual ratio is spelled out, so that the loop runs on vectors.
        let sums = &sums[..2 * row.len() + K - 2];
        for (n, cell) in row.iter_mut().enumerate() {
            *cell = weighted(&weights, &sums[2 * n..][..K]);
        }
    };
    accumulate(ctx, call, coarse, |target| {
        sweep(ctx, fine, target, (ratios, factor), &terms, &finish)
    })
}

fn prolong_in<T: Element + LinalgScalar, W: Weighable<T>, const N: usize, const K: usize>(
    ctx: &Context,
    call: &Call<'_>,
    transfer: &Transfer<T, N, K>,
    coarse: &Padded<T, N>,
    fine: &mut Padded<T, N>,
) -> Result<()> {
    let ratios = transfer.ratios;
    let weights = transfer.weights.map(W::from);
    let twice = Transfer::<T, N, K>::twice_coarse;
    let taps = move |i: usize, ratio: usize| {
        Transfer::<T, N, K>::coarse_taps(i, ratio).map(move |(j, k)| (j, weights[k]))
    };
    let terms = |i: usize, ratio: usize, terms: &mut Vec<(isize, W)>| terms.extend(taps(i, ratio));
    let finish = |i: usize, sums: &[W], first: isize, row: &mut [W]| {
        if ratios[N - 1] == 1 {
            for (cell, &sum) in row.iter_mut().zip(&sums[(i as isize - first) as usize..]) {
                *cell = *cell + sum;
            }
            return;
        }
        let spread = |i: usize, ratio: usize| {
            taps(i, ratio).fold(W::zero(), |total, (j, weight)| {
                total + weight * sums[(j - first) as usize]
            })
        };
        if ratios[N - 1] > 2 {
            for (cell, i) in row.iter_mut().zip(i..) {
                *cell = *cell + spread(i, ratios[N - 1]);
            }
            return;
        }
        let (head, rest) = row.split_at_mut(twice(i) as usize % 2);
        let (i_of_pairs, (pairs, tail)) = (i + head.len(), rest.as_chunks_mut::<2>());
        for (cell, i) in head
            .iter_mut()
            .zip(i..)
            .chain(tail.iter_mut().zip(i_of_pairs + 2 * pairs.len()..))
        {
            *cell = *cell + spread(i, 2);
        }
        if !pairs.is_empty() {
            let back = (K - 1) / 2;
            let sums =
                &sums[(twice(i_of_pairs) / 2 - first) as usize - back..][..pairs.len() + back];
            for (n, pair) in pairs.iter_mut().enumerate() {
                let mut totals = [W::zero(); 2];
                (0..K).for_each(|k| {
                    totals[k % 2] = totals[k % 2] + weights[k] * sums[n + back - k / 2]
                });
                *pair = [pair[0] + totals[0], pair[1] + totals[1]];
            }
        }
    };
    accumulate(ctx, call, fine, |target| {
        sweep(
            ctx,
            coarse,
            target,
            (ratios, W::from(T::one())),
            &terms,
            &finish,
        )
    })
}

/// Lends `work` the cells of `target` as accumulators, and keeps what it leaves if that fits on all
/// units.
fn accumulate<T: Element, W: Accumulator<T>, const N: usize>(
    ctx: &Context,
    call: &Call<'_>,
    target: &mut Padded<T, N>,
    work: impl FnOnce((Window<N>, &mut [W])),
) -> Result<()> {
    let window = target.window;
    let id = target.id().clone();
    let cells = &mut target.array.local_mut()[..window.len()];
    let mut sums = match Sums::new(cells, &id) {
        Ok(sums) => sums,
        // This meets the other units' check in `finish`.
        Err(error) => return call.check(ctx, Err(error)),
    };
    work((window, sums.as_mut_slice()));
    sums.finish(ctx, call, |offset| {
        format!(
            "array {id}: the weighted sum at {:?}",
            window.index_of(offset)
        )
    })
}

#[inline(always)]
fn weighted<W: Copy + Zero + Mul<Output = W>>(weights: &[W], values: &[W]) -> W {
    weights
        .iter()
        .zip(values)
        .fold(W::zero(), |total, (&weight, &value)| total + weight * value)
}

/// The places of a row of the source, and its weight.
type Weighted<T, const N: usize> = ([usize; N], T);

/// Adds the indices and weights, along a coarsened axis of the source, that an index of the target
/// takes at a ratio.
type Terms<'a, T> = &'a (dyn Fn(usize, usize, &mut Vec<(isize, T)>) + Sync);

/// For each row of `target`'s block, sums up the rows of `source` that it takes. `finish` gets the
/// row's first index on the last axis, the sums, the index of the first sum, and the row.
fn sweep<T: Element + LinalgScalar, W: Weighable<T>, const N: usize>(
    ctx: &Context,
    source: &Padded<T, N>,
    (window, target): (Window<N>, &mut [W]),
    (ratios, factor): ([usize; N], W),
    terms: Terms<'_, W>,
    finish: &(impl Fn(usize, &[W], isize, &mut [W]) + Sync),
) {
    let first = source.window.first;
    let stored = source.array.selection.stored;
    let cells = source.array.local();
    let len = stored[N - 1];
    let one = W::from(T::one());
    let scratch = || (vec![W::zero(); len], Vec::new(), Vec::new());
    let update = |(sums, rows, along): &mut (Vec<W>, Vec<Weighted<W, N>>, Vec<_>),
                  (number, row): (usize, &mut [W])| {
        let Some((index, own)) = window.own_row(number) else {
            return;
        };
        rows.clear();
        rows.push(([0; N], factor));
        for axis in 0..N - 1 {
            along.clear();
            if ratios[axis] > 1 {
                terms(index[axis], ratios[axis], along)
            } else {
                along.push((index[axis] as isize, one))
            }
            let before = rows.len();
            for (row, &(index, factor)) in
                (0..before).flat_map(|row| along.iter().map(move |term| (row, term)))
            {
                let (mut places, weight) = rows[row];
                places[axis] = (index - first[axis]) as usize;
                rows.push((places, weight * factor));
            }
            rows.drain(..before);
        }
        widest(
            #[inline(always)]
            || {
                sum_rows(
                    sums,
                    rows.iter().map(|&(places, weight)| {
                        (&cells[flatten(places, stored)..][..len], weight)
                    }),
                );
                finish(index[N - 1], sums, first[N - 1], &mut row[own]);
            },
        );
    };
    let workers = Workers::of(ctx, window.len().max(cells.len()));
    let is_parallel = workers.is_parallel();
    workers.run(|| match is_parallel {
        true => target
            .par_chunks_mut(window.row_len())
            .enumerate()
            .for_each_init(scratch, update),
        false => {
            let mut scratch = scratch();
            target
                .chunks_mut(window.row_len())
                .enumerate()
                .for_each(|row| update(&mut scratch, row));
        }
    });
}

/// Takes three rows at a time, which spares most passes over the sums.
#[inline(always)]
fn sum_rows<'a, T: Element, W: Weighable<T>>(
    sums: &mut [W],
    mut rows: impl Iterator<Item = (&'a [T], W)>,
) {
    sums.fill(W::zero());
    while let Some((a, wa)) = rows.next() {
        match (rows.next(), rows.next()) {
            (Some((b, wb)), Some((c, wc))) => {
                for (((sum, &a), &b), &c) in sums.iter_mut().zip(a).zip(b).zip(c) {
                    *sum = *sum + wa * W::from(a) + wb * W::from(b) + wc * W::from(c);
                }
            }
            (Some((b, wb)), None) => {
                for ((sum, &a), &b) in sums.iter_mut().zip(a).zip(b) {
                    *sum = *sum + wa * W::from(a) + wb * W::from(b);
                }
            }
            _ => {
                for (sum, &a) in sums.iter_mut().zip(a) {
                    *sum = *sum + wa * W::from(a);
                }
            }
        }
    }
}
