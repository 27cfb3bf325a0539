//! Merging the sorted runs of one unit.

use std::cmp::Ordering;
use std::hint::select_unpredictable;

use super::watch::SortWatch;
use crate::payload::is_large;

/// Below this a merge is not worth a second thread.
const TASK: usize = 1 << 15;
/// The standard library's stable sort takes a buffer as long as its input, so it gets no more than
/// this.
const RUN_BYTES: usize = 1 << 20;

/// Merges the runs `bounds[i]..bounds[i + 1]` of `runs` pairwise, back and forth between the two
/// slices. Returns whether the result is in `spare`. If `watch` notes a failure, that slice still
/// has all elements, unsorted.
pub(super) fn merge_runs<T: Copy + Send + Sync>(
    runs: &mut [T],
    spare: &mut [T],
    mut bounds: Vec<usize>,
    parallel: bool,
    watch: &SortWatch,
    less: &(impl Fn(&T, &T) -> bool + Sync),
) -> bool {
    let mut from = runs;
    let mut to = spare;
    let mut moved = false;
    bounds.dedup();
    while bounds.len() > 2 {
        if bounds.len().is_multiple_of(2) {
            bounds.push(from.len());
        }
        for pair in bounds.windows(3).step_by(2) {
            let left = &from[pair[0]..pair[1]];
            let right = &from[pair[1]..pair[2]];
            if watch
                .attempt(|| merge(left, right, &mut to[pair[0]..pair[2]], parallel, less))
                .is_none()
            {
                return moved;
            }
        }
        bounds = bounds.into_iter().step_by(2).collect();
        (from, to, moved) = (to, from, !moved);
    }
    moved
}

/// A stable sort that needs little memory beyond `spare`. If `watch` notes a failure, `data` keeps
/// all its elements.
pub(super) fn sort_stably<T: Copy + Send + Sync>(
    data: &mut [T],
    spare: &mut [T],
    watch: &SortWatch,
    compare: &(impl Fn(&T, &T) -> Ordering + Sync),
) {
    let run = (RUN_BYTES / size_of::<T>()).max(1);
    watch.attempt(|| data.chunks_mut(run).for_each(|run| run.sort_by(compare)));
    if data.len() > run {
        let bounds = (0..data.len()).step_by(run).chain([data.len()]).collect();
        if merge_runs(data, spare, bounds, false, watch, &|a, b| {
            compare(a, b).is_lt()
        }) {
            data.copy_from_slice(spare);
        }
    }
}

fn merge<T: Copy + Send + Sync>(
    a: &[T],
    b: &[T],
    out: &mut [T],
    parallel: bool,
    less: &(impl Fn(&T, &T) -> bool + Sync),
) {
    let half = out.len() / 2;
    let from_a = share_of_first(a, b, half, less);
    let ((a0, a1), (b0, b1)) = (a.split_at(from_a), b.split_at(half - from_a));
    let (out0, out1) = out.split_at_mut(half);
    if parallel && half >= TASK {
        rayon::join(
            || merge(a0, b0, out0, true, less),
            || merge(a1, b1, out1, true, less),
        );
        return;
    }
    // Each step of a merge waits for the one before it, so two merges in one loop run in the time
    // of one.
    let mut low = Merge {
        a: a0,
        b: b0,
        out: out0,
        i: 0,
        j: 0,
    };
    let mut high = Merge {
        a: a1,
        b: b1,
        out: out1,
        i: 0,
        j: 0,
    };
    while low.has_both() && high.has_both() {
        low.step(less);
        high.step(less);
    }
    low.finish(less);
    high.finish(less);
}

/// How many of the `count` least elements come from `a`.
fn share_of_first<T>(a: &[T], b: &[T], count: usize, less: &impl Fn(&T, &T) -> bool) -> usize {
    let mut low = count.saturating_sub(b.len());
    let mut high = count.min(a.len());
    while low < high {
        let middle = low.midpoint(high);
        if less(&b[count - middle - 1], &a[middle]) {
            high = middle
        } else {
            low = middle + 1
        }
    }
    low
}

struct Merge<'a, T> {
    a: &'a [T],
    b: &'a [T],
    out: &'a mut [T],
    i: usize,
    j: usize,
}

impl<T: Copy> Merge<'_, T> {
    #[inline]
    fn has_both(&self) -> bool {
        self.i < self.a.len() && self.j < self.b.len()
    }

    #[inline]
    fn step(&mut self, less: &impl Fn(&T, &T) -> bool) {
        let take_b;
        if const { is_large::<T>() } {
            let a = &self.a[self.i..=self.i];
            let b = &self.b[self.j..=self.j];
            take_b = less(&b[0], &a[0]);
            self.out[self.i + self.j..][..1].copy_from_slice(if take_b { b } else { a });
        } else {
            let a = self.a[self.i];
            let b = self.b[self.j];
            take_b = less(&b, &a);
            self.out[self.i + self.j] = select_unpredictable(take_b, b, a);
        }
        self.i += usize::from(!take_b);
        self.j += usize::from(take_b);
    }

    #[inline]
    fn finish(mut self, less: &impl Fn(&T, &T) -> bool) {
        while self.has_both() {
            self.step(less);
        }
        let rest = if self.i < self.a.len() {
            &self.a[self.i..]
        } else {
            &self.b[self.j..]
        };
        self.out[self.i + self.j..].copy_from_slice(rest);
    }
}
