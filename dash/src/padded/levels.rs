//! Restriction and prolongation between a grid and its coarsened form.
//!
//! Both apply one list of weights along every axis. So a row of the result is a weighted sum of a few whole rows, which
//! is then thinned or spread out along the last axis.

use std::array::from_fn;

use dart::{Call, Context, Error, ErrorKind, Result, Workers};
use dash_algorithms::{Element, GlobalRange, Value, widest};
use ndarray::LinalgScalar;
use rayon::prelude::*;

use super::Padded;
use crate::pattern::{Axis, flatten};

/// Sets each point of `coarse` to a weighted sum of `fine` around it, after refreshing `fine`'s ghosts. Collective.
///
/// `coarse` has the [`coarsened`](crate::Pattern::coarsened) pattern of `fine`; it may also keep some axes as they are.
/// Along each coarsened axis, coarse point `j` takes `weights[k]` of fine point `2 j + 1 - K / 2 + k`, so `fine` needs
/// `K / 2` ghosts. The bits of the result do not depend on the number of units.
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
///     let mut fine = Padded::new(ctx.team(), "fine", Pattern::balanced([7], 4)?, [1], Border::Fixed(0.0))?;
///     let mut coarse = Padded::new(ctx.team(), "coarse", fine.pattern().coarsened()?, [1], Border::Fixed(0.0))?;
///     dash::generate(ctx, &mut fine, |[i]| i as f64)?;
///     dash::restrict(ctx, &mut fine, &mut coarse, [0.25, 0.5, 0.25])?;
///     assert_eq!(dash::collect(ctx, &coarse)?, [1.0, 3.0, 5.0]);
///     dash::prolong(ctx, &mut coarse, &mut fine, [-0.5, -1.0, -0.5])?;
///     assert_eq!(dash::collect(ctx, &fine)?, [-0.5, 0.0, 0.0, 0.0, 0.0, 0.0, 3.5]);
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
    let _timed = ctx.stopwatch("restrict");
    let is_halved = agree("restrict", ctx, [fine, coarse], &weights, (fine, K / 2))?;
    Call::new("restrict", &[]).scope(ctx, || fine.exchange(ctx).map(drop))?;
    let first_tap = |j: usize| (2 * j + 1) as isize - (K / 2) as isize;
    let terms = |j: usize, terms: &mut Vec<(isize, T)>| terms.extend((first_tap(j)..).zip(weights));
    sweep(ctx, fine, coarse, is_halved, &terms, &|j, sums, first, row| {
        if !is_halved[N - 1] {
            return row.copy_from_slice(&sums[(j as isize - first) as usize..][..row.len()]);
        }
        let sums = &sums[(first_tap(j) - first) as usize..][..2 * row.len() + K - 2];
        for (n, cell) in row.iter_mut().enumerate() {
            *cell = weighted(&weights, &sums[2 * n..][..K]);
        }
    });
    Ok(())
}

/// Adds to `fine` what `coarse` spreads onto it, after refreshing `coarse`'s ghosts. Collective.
///
/// Away from the borders it is the transpose of [`restrict`], which has the weights and an example: along each
/// coarsened axis, fine point `2 j + 1 - K / 2 + k` gains `weights[k]` of coarse point `j`. `coarse` needs one ghost
/// for up to five weights.
#[track_caller]
pub fn prolong<T: Element + LinalgScalar, const N: usize, const K: usize>(
    ctx: &Context,
    coarse: &mut Padded<T, N>,
    fine: &mut Padded<T, N>,
    weights: [T; K],
) -> Result<()> {
    let _timed = ctx.stopwatch("prolong");
    let is_halved = agree("prolong", ctx, [fine, coarse], &weights, (coarse, (K + 2) / 4))?;
    if coarse.pattern().is_empty() {
        return Ok(());
    }
    let has_cells = |of: &Padded<T, N>, axis: usize, part| of.pattern().axes()[axis].len_of(part) > 0;
    let mut parts = (0..N).flat_map(|axis| (0..fine.pattern().grid()[axis]).map(move |part| (axis, part)));
    let is_usual = parts.all(|(axis, part)| has_cells(fine, axis, part) == has_cells(coarse, axis, part));
    Call::new("prolong", &[]).scope(ctx, || match is_usual {
        true => coarse.exchange(ctx).map(drop),
        false => coarse.exchange_for(ctx, |axis, part| has_cells(fine, axis, part)),
    })?;

    // Fine point `i` gets the weights whose numbers have the parity of `twice(i)`, from half of that downwards.
    let twice = |i: usize| (i + K / 2) as isize - 1;
    let taps = move |i: usize| {
        (0..K).skip(twice(i) as usize % 2).step_by(2).map(move |k| ((twice(i) - k as isize) / 2, weights[k]))
    };
    sweep(ctx, coarse, fine, is_halved, &|i, terms| terms.extend(taps(i)), &|i, sums, first, row| {
        if !is_halved[N - 1] {
            return row
                .iter_mut()
                .zip(&sums[(i as isize - first) as usize..])
                .for_each(|(cell, &sum)| *cell = *cell + sum);
        }
        let (head, rest) = row.split_at_mut(twice(i) as usize % 2);
        let (i_of_pairs, (pairs, tail)) = (i + head.len(), rest.as_chunks_mut::<2>());
        for (cell, i) in head.iter_mut().zip(i..).chain(tail.iter_mut().zip(i_of_pairs + 2 * pairs.len()..)) {
            *cell = *cell + taps(i).fold(T::zero(), |total, (j, weight)| total + weight * sums[(j - first) as usize]);
        }
        if !pairs.is_empty() {
            let back = (K - 1) / 2;
            let sums = &sums[(twice(i_of_pairs) / 2 - first) as usize - back..][..pairs.len() + back];
            for (n, pair) in pairs.iter_mut().enumerate() {
                let mut totals = [T::zero(); 2];
                (0..K).for_each(|k| totals[k % 2] = totals[k % 2] + weights[k] * sums[n + back - k / 2]);
                *pair = [pair[0] + totals[0], pair[1] + totals[1]];
            }
        }
    });
    Ok(())
}

#[inline(always)]
fn weighted<T: LinalgScalar>(weights: &[T], values: &[T]) -> T {
    weights.iter().zip(values).fold(T::zero(), |total, (&weight, &value)| total + weight * value)
}

/// Checks the two levels on all units, and that the array which is read has so many ghosts. Returns which axes are
/// halved.
#[track_caller]
fn agree<T: Element, const N: usize, const K: usize>(
    op: &'static str,
    ctx: &Context,
    [fine, coarse]: [&Padded<T, N>; 2],
    weights: &[T; K],
    (source, width): (&Padded<T, N>, usize),
) -> Result<[bool; N]> {
    const { assert!(K > 0, "there must be a weight") };
    let is_halved: [bool; N] = from_fn(|axis| coarse.shape()[axis] != fine.shape()[axis]);
    let is_aligned = |axis: usize| {
        let ([fine, coarse], factor): ([&Axis; 2], _) =
            ([fine, coarse].map(|it| &it.pattern().axes()[axis]), 1 + usize::from(is_halved[axis]));
        fine.parts() == coarse.parts()
            && (0..fine.parts()).all(|part| fine.block_of(part).end / factor == coarse.block_of(part).end)
    };
    let flaw = if !(0..N).all(is_aligned) {
        let describe = |it: &Padded<T, N>| format!("array {} ({:?}, {})", it.id(), it.shape(), it.pattern());
        Some(format!(
            "{} is no coarser level of {}. Allocate it with `Pattern::coarsened`.",
            describe(coarse),
            describe(fine)
        ))
    } else {
        let is_narrow = (0..N).any(|axis| is_halved[axis] && source.widths()[axis] < width);
        is_narrow.then(|| {
            format!("array {} has the widths {:?}, but {K} weights need {width} ghosts.", source.id(), source.widths())
        })
    };
    let (fine, coarse, weights) = (fine.parts().0, coarse.parts().0, Value::of(weights));
    let valid = fine
        .check(ctx)
        .and(coarse.check(ctx))
        .and(flaw.map_or(Ok(()), |flaw| Err(Error::new(ErrorKind::InvalidArgument, flaw))));
    Call::new(op, &[fine.arg("fine array"), coarse.arg("coarse array"), weights.arg("weights")])
        .check(ctx, valid)
        .map(|()| is_halved)
}

/// The places of a row of the source, and its weight.
type Weighted<T, const N: usize> = ([usize; N], T);

/// Adds the indices and weights, along a halved axis of the source, that an index of the target takes.
type Terms<'a, T> = &'a (dyn Fn(usize, &mut Vec<(isize, T)>) + Sync);

/// For each row of `target`'s block, sums up the rows of `source` that it takes. `finish` gets the row's first index on
/// the last axis, the sums, the index of the first sum, and the row.
fn sweep<T: Element + LinalgScalar, const N: usize>(
    ctx: &Context,
    source: &Padded<T, N>,
    target: &mut Padded<T, N>,
    is_halved: [bool; N],
    terms: Terms<'_, T>,
    finish: &(impl Fn(usize, &[T], isize, &mut [T]) + Sync),
) {
    let (first, stored, cells) = (source.window.first, source.array.selection.stored, source.array.local());
    let (window, len) = (target.window, stored[N - 1]);
    let scratch = || (vec![T::zero(); len], Vec::new(), Vec::new());
    let update = |(sums, rows, along): &mut (Vec<T>, Vec<Weighted<T, N>>, Vec<_>), (number, row): (usize, &mut [T])| {
        let Some((index, own)) = window.own_row(number) else { return };
        rows.clear();
        rows.push(([0; N], T::one()));
        for axis in 0..N - 1 {
            along.clear();
            if is_halved[axis] {
                terms(index[axis], along)
            } else {
                along.push((index[axis] as isize, T::one()))
            }
            let before = rows.len();
            for (row, &(index, factor)) in (0..before).flat_map(|row| along.iter().map(move |term| (row, term))) {
                let (mut places, weight) = rows[row];
                places[axis] = (index - first[axis]) as usize;
                rows.push((places, weight * factor));
            }
            rows.drain(..before);
        }
        widest(
            #[inline(always)]
            || {
                sum_rows(sums, rows.iter().map(|&(places, weight)| (&cells[flatten(places, stored)..][..len], weight)));
                finish(index[N - 1], sums, first[N - 1], &mut row[own]);
            },
        );
    };
    let workers = Workers::of(ctx, window.len().max(cells.len()));
    let (is_parallel, storage) = (workers.is_parallel(), &mut target.array.local_mut()[..window.len()]);
    workers.run(|| match is_parallel {
        true => storage.par_chunks_mut(window.row_len()).enumerate().for_each_init(scratch, update),
        false => {
            let mut scratch = scratch();
            storage.chunks_mut(window.row_len()).enumerate().for_each(|row| update(&mut scratch, row));
        }
    });
}

/// Takes three rows at a time, which spares most passes over the sums.
#[inline(always)]
fn sum_rows<'a, T: LinalgScalar>(sums: &mut [T], mut rows: impl Iterator<Item = (&'a [T], T)>) {
    sums.fill(T::zero());
    while let Some((a, wa)) = rows.next() {
        match (rows.next(), rows.next()) {
            (Some((b, wb)), Some((c, wc))) => {
                sums.iter_mut()
                    .zip(a)
                    .zip(b)
                    .zip(c)
                    .for_each(|(((sum, &a), &b), &c)| *sum = *sum + wa * a + wb * b + wc * c);
            }
            (Some((b, wb)), None) => {
                sums.iter_mut().zip(a).zip(b).for_each(|((sum, &a), &b)| *sum = *sum + wa * a + wb * b)
            }
            _ => sums.iter_mut().zip(a).for_each(|(sum, &a)| *sum = *sum + wa * a),
        }
    }
}
