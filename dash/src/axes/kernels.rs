//! The loops along axes over one unit's elements.
//!
//! Each lane has a *total*. The totals lie in row-major order of the axes that are kept.

use dart::Context;
use dart::internal::{CACHE_LINE, Workers, prefetch};
use dash_algorithms::Element;
use dash_algorithms::internal::{Layout, PerAxis, widest_into};
use rayon::prelude::*;

/// A row is folded in so many independent chains, if the order allows it.
const CHAINS: usize = 16;
/// How many bytes ahead a fold across rows prefetches.
const LOAD_AHEAD: usize = 1024;

#[derive(Clone, Copy)]
struct KernelAxis {
    len: usize,
    /// How far apart two neighbours are among the elements, and their totals. The second is 0 along an
    /// axis that is reduced.
    element: usize,
    total: usize,
}

/// The last two axes of a [`Walk`].
#[derive(Clone, Copy)]
struct Plane {
    rows: KernelAxis,
    row: KernelAxis,
    /// Whether its first element is the first of its lane.
    begins_lanes: bool,
}

/// A unit's elements, with at least two axes and no more than it takes.
#[derive(Clone)]
pub(super) struct Walk {
    offset: usize,
    axes: PerAxis<KernelAxis>,
    len: usize,
}

impl Walk {
    pub fn new(layout: &dyn Layout, reduced: &[bool]) -> Self {
        let local = layout.local_box();
        let mut axes = PerAxis::<KernelAxis>::new();
        let mut totals = 1;
        for (axis, &is_reduced) in local
            .axes
            .iter()
            .zip(reduced)
            .rev()
            .filter(|(axis, _)| axis.len != 1)
        {
            let total = if is_reduced { 0 } else { totals };
            totals *= if is_reduced { 1 } else { axis.len };
            match axes.last_mut() {
                Some(inner)
                    if (axis.stride, total)
                        == (inner.element * inner.len, inner.total * inner.len) =>
                {
                    inner.len *= axis.len
                }
                _ => axes.push(KernelAxis {
                    len: axis.len,
                    element: axis.stride,
                    total,
                }),
            }
        }
        while axes.len() < 2 {
            axes.push(KernelAxis {
                len: 1,
                element: 1,
                total: 1,
            });
        }
        axes.reverse();
        Walk {
            offset: local.offset,
            axes,
            len: layout.local_len(),
        }
    }

    /// `visit` also gets the offsets of the plane's first element and of its total.
    fn for_each_plane(&self, mut visit: impl FnMut(Plane, usize, usize)) {
        let (outer, &[rows, row]) = self.axes.split_last_chunk().expect("it has two axes");
        let planes: usize = outer.iter().map(|axis| axis.len).product();
        for mut number in 0..if self.len > 0 { planes } else { 0 } {
            let mut plane = Plane {
                rows,
                row,
                begins_lanes: true,
            };
            let mut element = self.offset;
            let mut total = 0;
            for axis in outer.iter().rev() {
                let place = number % axis.len;
                number /= axis.len;
                element += place * axis.element;
                total += place * axis.total;
                plane.begins_lanes &= axis.total > 0 || place == 0;
            }
            visit(plane, element, total);
        }
    }

    /// Lets the unit's threads call `work` on parts of the walk, each with its totals.
    fn share<W: Send>(
        &self,
        ctx: &Context,
        totals: &mut [W],
        work: &(dyn Fn(&Walk, &mut [W]) + Sync),
    ) {
        let workers = Workers::of(ctx, self.len);
        let kept = self
            .axes
            .iter()
            .position(|axis| axis.total > 0 && axis.len > 1);
        let Some(axis) = kept.filter(|_| workers.is_parallel()) else {
            return Workers::of(ctx, 0).run(|| work(self, totals));
        };
        let KernelAxis {
            len,
            element,
            total,
        } = self.axes[axis];
        workers.run(|| {
            let each = len.div_ceil(rayon::current_num_threads());
            totals
                .par_chunks_mut(each * total)
                .enumerate()
                .for_each(|(number, totals)| {
                    let mut part = self.clone();
                    part.offset += number * each * element;
                    part.axes[axis].len = totals.len() / total;
                    work(&part, totals);
                });
        });
    }
}

/// An associative operation on totals.
pub(super) struct TotalsOperation<F> {
    pub op: F,
    pub commutes: bool,
}

impl<F> TotalsOperation<F> {
    /// Folds each lane into its total, whose old value counts only if `goes_on`.
    pub fn fold<T: Element, W: Element + From<T>>(
        &self,
        ctx: &Context,
        walk: &Walk,
        elements: &[T],
        totals: &mut [W],
        goes_on: bool,
    ) where
        F: Fn(W, W) -> W + Sync,
    {
        walk.share(ctx, totals, &|walk, totals| {
            walk.for_each_plane(|mut plane, element, total| {
                plane.begins_lanes &= !goes_on;
                let elements = &elements[element..];
                let with_len = |len| Plane {
                    row: KernelAxis {
                        len,
                        element: 1,
                        ..plane.row
                    },
                    ..plane
                };
                widest_into(
                    &mut totals[total..],
                    #[inline(always)]
                    |totals| match (plane.row.len, plane.row.element) {
                        // A short row's loop costs more than its elements, unless it is unrolled.
                        (2, 1) => self.fold_plane(with_len(2), elements, totals),
                        (3, 1) => self.fold_plane(with_len(3), elements, totals),
                        (len, 1) => self.fold_plane(with_len(len), elements, totals),
                        _ => self.fold_plane(plane, elements, totals),
                    },
                );
            });
        });
    }

    #[inline(always)]
    fn fold_plane<T: Element, W: Element + From<T>>(
        &self,
        plane: Plane,
        elements: &[T],
        totals: &mut [W],
    ) where
        F: Fn(W, W) -> W,
    {
        let Plane {
            rows,
            row,
            begins_lanes,
        } = plane;
        let op = &self.op;
        let span = (row.len - 1) * row.element + 1;
        let row_at = |number: usize| &elements[number * rows.element..][..span];
        match (rows.total, row.total) {
            (0, 1..) => {
                let totals = &mut totals[..row.len];
                if begins_lanes {
                    (0..row.len).for_each(|n| totals[n] = row_at(0)[n * row.element].into());
                }
                // Four rows at a time shorten the chain through each total, and save stores.
                let mut next = usize::from(begins_lanes);
                while next + 4 <= rows.len {
                    let block = &elements[next * rows.element..][..3 * rows.element + span];
                    // This is for short rows. They take so many instructions that the CPU alone would
                    // not load far enough ahead.
                    prefetch(block.as_ptr(), LOAD_AHEAD);
                    prefetch(block.as_ptr(), LOAD_AHEAD + CACHE_LINE);
                    let row_at = |number: usize| &block[number * rows.element..][..span];
                    let four = [row_at(0), row_at(1), row_at(2), row_at(3)];
                    for (n, total) in totals.iter_mut().enumerate() {
                        let value = |k: usize| W::from(four[k][n * row.element]);
                        *total = op(*total, op(op(value(0), value(1)), op(value(2), value(3))));
                    }
                    next += 4;
                }
                for values in (next..rows.len).map(row_at) {
                    for n in 0..row.len {
                        totals[n] = op(totals[n], values[n * row.element].into());
                    }
                }
            }
            (_, 1..) => {
                for number in 0..rows.len {
                    let totals = &mut totals[number * rows.total..][..row.len];
                    for (total, &value) in totals
                        .iter_mut()
                        .zip(row_at(number).iter().step_by(row.element))
                    {
                        *total = if begins_lanes {
                            value.into()
                        } else {
                            op(*total, value.into())
                        };
                    }
                }
            }
            (1, 0) if begins_lanes => {
                for (number, total) in totals[..rows.len].iter_mut().enumerate() {
                    *total = self.fold_row(row_at(number), row.element);
                }
            }
            (_, 0) => {
                for number in 0..rows.len {
                    let value = self.fold_row(row_at(number), row.element);
                    let total = &mut totals[number * rows.total];
                    let is_first = begins_lanes && (rows.total > 0 || number == 0);
                    *total = if is_first { value } else { op(*total, value) };
                }
            }
        }
    }

    #[inline(always)]
    fn fold_row<T: Element, W: Element + From<T>>(&self, values: &[T], step: usize) -> W
    where
        F: Fn(W, W) -> W,
    {
        let op = &self.op;
        if let ([first, chunks @ ..], rest) = values.as_chunks::<CHAINS>()
            && self.commutes
            && step == 1
        {
            let mut chains = first.map(W::from);
            for chunk in chunks {
                for (chain, &value) in chains.iter_mut().zip(chunk) {
                    *chain = op(*chain, value.into());
                }
            }
            let others = chains[1..]
                .iter()
                .copied()
                .chain(rest.iter().map(|&value| value.into()));
            return others.fold(chains[0], op);
        }
        let mut total = values[0].into();
        for n in 1..values.len().div_ceil(step) {
            total = op(total, values[n * step].into());
        }
        total
    }

    /// Replaces each element by the total up to it, or if `is_exclusive` before it. The old `totals`
    /// count only if `goes_on`; without them an exclusive scan leaves a lane's first element alone.
    pub fn scan<T: Element>(
        &self,
        ctx: &Context,
        walk: &Walk,
        elements: &mut [T],
        totals: &mut [T],
        goes_on: bool,
        is_exclusive: bool,
    ) where
        F: Fn(T, T) -> T + Sync,
    {
        Workers::of(ctx, 0).run(|| {
            walk.for_each_plane(
                |Plane {
                     rows,
                     row,
                     begins_lanes,
                 },
                 element,
                 total| {
                    for number in 0..rows.len {
                        let begins_lanes =
                            begins_lanes && !goes_on && (rows.total > 0 || number == 0);
                        for n in 0..row.len {
                            let element =
                                &mut elements[element + number * rows.element + n * row.element];
                            let total = &mut totals[total + number * rows.total + n * row.total];
                            if begins_lanes && (row.total > 0 || n == 0) {
                                *total = *element;
                            } else {
                                let before = std::mem::replace(total, (self.op)(*total, *element));
                                *element = if is_exclusive { before } else { *total };
                            }
                        }
                    }
                },
            );
        });
    }
}
