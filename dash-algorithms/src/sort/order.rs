//! An order, with the local kernels compiled for it. The rest of the sort is compiled once for each element type.

use std::cmp::Ordering;

use super::watch::Watch;
use super::{merge, radix};
use crate::ordered::Ordered;
use crate::range::Element;

/// Elements above this many bytes are sorted by index, and then moved once.
const BULKY: usize = 256;

pub(super) trait Order<T: Element>: Sync {
    /// Call it within an attempt of `watch`.
    fn compare(&self, a: &T, b: &T, watch: &Watch) -> Ordering;

    /// As [`Self::sort`], moving the elements as it goes.
    fn sort_directly(&self, data: &mut [T], spare: &mut [T], watch: &Watch);

    /// Sorts `data`, with a `spare` slice of the same length. After trouble `data` has its elements in some order.
    fn sort(&self, data: &mut [T], spare: &mut [T], watch: &Watch) {
        if const { size_of::<T>() <= BULKY } {
            return self.sort_directly(data, spare, watch);
        }
        let mut indices = Vec::from_iter(0..data.len());
        watch.attempt(|| indices.sort_unstable_by(|&a, &b| self.compare(&data[a], &data[b], watch)));
        spare.iter_mut().zip(indices).for_each(|(slot, index)| *slot = data[index]);
        data.copy_from_slice(spare);
    }

    /// See [`merge::merge_runs`].
    fn merge(&self, runs: &mut [T], spare: &mut [T], bounds: Vec<usize>, parallel: bool, watch: &Watch) -> bool {
        merge::merge_runs(runs, spare, bounds, parallel, watch, &|a, b| self.compare(a, b, watch).is_lt())
    }

    /// Call it within an attempt of `watch`.
    fn is_sorted(&self, data: &[T], watch: &Watch) -> bool {
        data.is_sorted_by(|a, b| self.compare(b, a, watch).is_ge())
    }
}

pub(super) struct ByKey<F>(pub(super) F);

impl<T: Element, K: Ordered, F: Fn(&T) -> K + Sync> Order<T> for ByKey<F> {
    #[inline]
    fn compare(&self, a: &T, b: &T, watch: &Watch) -> Ordering {
        watch.program(|| self.0(a).key().cmp(&self.0(b).key()))
    }

    fn sort_directly(&self, data: &mut [T], spare: &mut [T], watch: &Watch) {
        let radix = |element: &T| watch.program(|| self.0(element).radix());
        if watch.attempt(|| data.first().and_then(radix)).flatten().is_some() {
            radix::sort(data, spare, watch, &|element| radix(element).unwrap_or(0));
        } else {
            watch.attempt(|| data.sort_unstable_by(|a, b| self.compare(a, b, watch)));
        }
    }
}

pub(super) struct ByComparison<F>(pub(super) F);

impl<T: Element, F: Fn(&T, &T) -> Ordering + Sync> Order<T> for ByComparison<F> {
    #[inline]
    fn compare(&self, a: &T, b: &T, watch: &Watch) -> Ordering {
        watch.program(|| self.0(a, b))
    }

    fn sort_directly(&self, data: &mut [T], _: &mut [T], watch: &Watch) {
        watch.attempt(|| data.sort_unstable_by(|a, b| self.compare(a, b, watch)));
    }
}
