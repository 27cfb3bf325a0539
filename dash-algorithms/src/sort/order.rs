//! An order, with the local kernels compiled for it. The rest of the sort is compiled once for each
//! element type.

use std::cmp::Ordering;

use super::watch::SortWatch;
use super::{merge, radix};
use crate::ordered::Ordered;
use crate::range::Element;

/// Elements above this many bytes are sorted by index, and then moved once.
const BULKY: usize = 256;

pub(super) trait Order<T: Element>: Sync {
    /// Whether equal elements keep their order.
    fn is_stable(&self) -> bool;

    /// Runs the program's code, so call it inside `SortWatch::attempt`, which catches its panics.
    fn compare(&self, a: &T, b: &T, watch: &SortWatch) -> Ordering;

    /// As [`Self::sort`], moving the elements as it goes.
    fn sort_directly(&self, data: &mut [T], spare: &mut [T], watch: &SortWatch);

    /// Sorts `data`, with a `spare` slice of the same length. If `watch` notes a failure, `data`
    /// keeps all its elements.
    fn sort(&self, data: &mut [T], spare: &mut [T], watch: &SortWatch) {
        if const { size_of::<T>() <= BULKY } {
            return self.sort_directly(data, spare, watch);
        }
        let mut indices = Vec::from_iter(0..data.len());
        watch.attempt(|| {
            indices
                .sort_unstable_by(|&a, &b| self.compare(&data[a], &data[b], watch).then(a.cmp(&b)))
        });
        spare
            .iter_mut()
            .zip(indices)
            .for_each(|(slot, index)| *slot = data[index]);
        data.copy_from_slice(spare);
    }

    /// See [`merge::merge_runs`].
    fn merge(
        &self,
        runs: &mut [T],
        spare: &mut [T],
        bounds: Vec<usize>,
        parallel: bool,
        watch: &SortWatch,
    ) -> bool {
        merge::merge_runs(runs, spare, bounds, parallel, watch, &|a, b| {
            self.compare(a, b, watch).is_lt()
        })
    }

    /// Runs the program's code, so call it inside `SortWatch::attempt`, which catches its panics.
    fn is_sorted(&self, data: &[T], watch: &SortWatch) -> bool {
        data.is_sorted_by(|a, b| self.compare(b, a, watch).is_ge())
    }
}

#[inline]
fn sort_by_comparison<const STABLE: bool, T: Element>(
    data: &mut [T],
    spare: &mut [T],
    watch: &SortWatch,
    compare: impl Fn(&T, &T) -> Ordering + Sync,
) {
    if STABLE {
        merge::sort_stably(data, spare, watch, &compare);
    } else {
        watch.attempt(|| data.sort_unstable_by(compare));
    }
}

pub(super) struct ByKey<F, const STABLE: bool>(pub(super) F);

impl<T: Element, K: Ordered, F: Fn(&T) -> K + Sync, const STABLE: bool> Order<T>
    for ByKey<F, STABLE>
{
    fn is_stable(&self) -> bool {
        STABLE
    }

    #[inline]
    fn compare(&self, a: &T, b: &T, watch: &SortWatch) -> Ordering {
        watch.program(|| self.0(a).key().cmp(&self.0(b).key()))
    }

    fn sort_directly(&self, data: &mut [T], spare: &mut [T], watch: &SortWatch) {
        let radix = |element: &T| watch.program(|| self.0(element).radix());
        if watch
            .attempt(|| data.first().and_then(radix))
            .flatten()
            .is_some()
        {
            let key = |element: &T| radix(element).unwrap_or(0);
            let fallback = |data: &mut [T], spare: &mut [T]| {
                sort_by_comparison::<STABLE, T>(data, spare, watch, |a, b| key(a).cmp(&key(b)));
            };
            radix::sort(data, spare, watch, &key, &fallback);
        } else {
            sort_by_comparison::<STABLE, T>(data, spare, watch, |a, b| self.compare(a, b, watch));
        }
    }
}

pub(super) struct ByComparison<F, const STABLE: bool>(pub(super) F);

impl<T: Element, F: Fn(&T, &T) -> Ordering + Sync, const STABLE: bool> Order<T>
    for ByComparison<F, STABLE>
{
    fn is_stable(&self) -> bool {
        STABLE
    }

    #[inline]
    fn compare(&self, a: &T, b: &T, watch: &SortWatch) -> Ordering {
        watch.program(|| self.0(a, b))
    }

    fn sort_directly(&self, data: &mut [T], spare: &mut [T], watch: &SortWatch) {
        sort_by_comparison::<STABLE, T>(data, spare, watch, |a, b| self.compare(a, b, watch));
    }
}
