//! An order, with the local kernels compiled for it. The rest of the sort is compiled once for each
//! element type.

use std::cmp::Ordering;
use std::slice::IterMut;

use super::buckets::{self, KeySurvey};
use super::radix::Digit;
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

    /// What the keys are like, if they have digits. Only then are the next two methods called.
    fn survey(&self, _data: &[T], _watch: &SortWatch) -> KeySurvey {
        KeySurvey::EMPTY
    }

    /// How many elements each bucket gets; all zeros if `watch` notes a failure.
    fn count_digits(&self, _data: &[T], digit: Digit, _watch: &SortWatch) -> Vec<usize> {
        vec![0; digit.buckets]
    }

    /// Copies each element to the room of its bucket. Returns false if `watch` notes a failure.
    fn deal(
        &self,
        _data: &[T],
        _rooms: &mut [IterMut<'_, T>],
        _digit: Digit,
        _watch: &SortWatch,
    ) -> bool {
        false
    }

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

impl<F, const STABLE: bool> ByKey<F, STABLE> {
    fn has_digits<T, K: Ordered>(&self, data: &[T], watch: &SortWatch) -> bool
    where
        F: Fn(&T) -> K,
    {
        let radix = |element| watch.program(|| self.0(element).radix());
        watch
            .attempt(|| data.first().and_then(radix))
            .flatten()
            .is_some()
    }

    /// An element's key as a number.
    #[inline]
    fn digits<T, K: Ordered>(&self, watch: &SortWatch) -> impl Fn(&T) -> u64
    where
        F: Fn(&T) -> K,
    {
        move |element| watch.program(|| self.0(element).radix()).unwrap_or(0)
    }
}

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

    fn survey(&self, data: &[T], watch: &SortWatch) -> KeySurvey {
        // Bulky elements are moved only once, after they have been sorted by index.
        if size_of::<T>() > BULKY || !self.has_digits(data, watch) {
            return KeySurvey::EMPTY;
        }
        let survey = watch.attempt(|| KeySurvey::of(data, self.digits(watch)));
        survey.unwrap_or(KeySurvey::EMPTY)
    }

    fn count_digits(&self, data: &[T], digit: Digit, watch: &SortWatch) -> Vec<usize> {
        let counts = watch.attempt(|| buckets::count_digits(data, digit, self.digits(watch)));
        counts.unwrap_or_else(|| vec![0; digit.buckets])
    }

    fn deal(
        &self,
        data: &[T],
        rooms: &mut [IterMut<'_, T>],
        digit: Digit,
        watch: &SortWatch,
    ) -> bool {
        let dealt = watch.attempt(|| buckets::deal(data, rooms, digit, self.digits(watch)));
        dealt.is_some_and(|dealt| watch.expect(dealt.is_some()))
    }

    fn sort_directly(&self, data: &mut [T], spare: &mut [T], watch: &SortWatch) {
        if self.has_digits(data, watch) {
            let key = self.digits(watch);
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
