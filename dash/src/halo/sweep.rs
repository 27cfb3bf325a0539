//! Running a stencil's closure over a unit's points, row by row.

use std::array::from_fn;
use std::ops::Range;

use super::frame::Frame;
use crate::pattern::unflatten;

/// The fewest points worth a rayon task.
const TASK: usize = 1 << 14;

/// Which points a sweep updates.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Points {
    /// Those that need nothing from another unit.
    Interior,
    Rest,
}

pub(super) struct Sweep<'a, T, const N: usize, const K: usize> {
    pub frame: &'a Frame<N>,
    pub own: &'a [T],
    pub ghosts: &'a [T],
    pub taps: &'a [[isize; N]; K],
    /// The global indices that are updated at all.
    pub domain: &'a [Range<usize>; N],
    /// Whether the ends of rows wait for other units. If not, they are done while their row is in the cache.
    pub ends_wait: bool,
    pub points: Points,
}

impl<T: Copy + Sync, const N: usize, const K: usize> Sweep<'_, T, N, K> {
    /// Updates `out`, which starts at local offset `start`.
    pub fn run<U: Send>(
        &self,
        start: usize,
        out: &mut [U],
        parallel: bool,
        update: &(impl Fn([usize; N], [T; K], &mut U) + Sync),
    ) {
        if parallel && out.len() >= 2 * TASK {
            let half = out.len() / 2;
            let (low, high) = out.split_at_mut(half);
            rayon::join(|| self.run(start, low, true, update), || self.run(start + half, high, true, update));
            return;
        }
        let shape: [usize; N] = from_fn(|axis| self.frame.lines[axis].own);
        let mut done = 0;
        while done < out.len() {
            let places = unflatten(start + done, shape);
            let len = (shape[N - 1] - places[N - 1]).min(out.len() - done);
            self.row(places, &mut out[done..done + len], update);
            done += len;
        }
    }

    /// Updates part of a row, from `places` on. It holds elements by value, so it stays out of the recursion's frames.
    #[inline(never)]
    fn row<U>(&self, places: [usize; N], out: &mut [U], update: &impl Fn([usize; N], [T; K], &mut U)) {
        let (lines, mut index) = (&self.frame.lines, [0; N]);
        let (mut tapped, mut row_waits) = ([[0; N]; K], false);
        for (axis, line) in lines[..N - 1].iter().enumerate() {
            let run = line.run_of(places[axis]);
            let step = places[axis] - line.runs[run].local;
            index[axis] = line.runs[run].global + step;
            if !self.domain[axis].contains(&index[axis]) {
                return;
            }
            for (tapped, tap) in tapped.iter_mut().zip(self.taps) {
                tapped[axis] = line.place(run, step as isize + tap[axis]);
                row_waits |= tapped[axis] >= line.own;
            }
        }
        let middle_now = row_waits == (self.points == Points::Rest);
        let ends_now = (row_waits || self.ends_wait) == (self.points == Points::Rest);
        if !middle_now && !ends_now {
            return;
        }

        let rows = tapped.map(|places| self.frame.row(places, self.own, self.ghosts));
        let (line, domain, first) = (&lines[N - 1], &self.domain[N - 1], places[N - 1]);
        for (number, run) in line.runs.iter().enumerate().skip(line.run_of(first)) {
            let Some(limit) = (first + out.len()).checked_sub(run.local) else { break };
            // All of these count steps from the start of the run.
            let end = run.len.min(limit).min(domain.end.saturating_sub(run.global));
            let start = first.saturating_sub(run.local).max(domain.start.saturating_sub(run.global)).min(end);
            let middle_start = line.width.clamp(start, end);
            let middle_end = run.len.saturating_sub(line.width).clamp(middle_start, end);
            if middle_now && middle_start < middle_end {
                let place = run.local + middle_start;
                let inputs = from_fn(|k| &rows[k].0[place.wrapping_add_signed(self.taps[k][N - 1])..]);
                index[N - 1] = run.global + middle_start;
                stream(index, inputs, &mut out[place - first..][..middle_end - middle_start], update);
            }
            if ends_now {
                for step in (start..middle_start).chain(middle_end..end) {
                    let values = from_fn(|k| {
                        let place = line.place(number, step as isize + self.taps[k][N - 1]);
                        if place < line.own { rows[k].0[place] } else { rows[k].1[place - line.own] }
                    });
                    index[N - 1] = run.global + step;
                    update(index, values, &mut out[run.local + step - first]);
                }
            }
        }
    }
}

/// The inner loop. As a function of its own it knows that `out` aliases no input, and so vectorises.
#[inline(never)]
fn stream<T: Copy, U, const N: usize, const K: usize>(
    first: [usize; N],
    mut inputs: [&[T]; K],
    out: &mut [U],
    update: &impl Fn([usize; N], [T; K], &mut U),
) {
    for input in &mut inputs {
        *input = &input[..out.len()];
    }
    // One counter for all slices lets the bounds checks go.
    for i in 0..out.len() {
        let mut index = first;
        index[N - 1] += i;
        update(index, from_fn(|k| inputs[k][i]), &mut out[i]);
    }
}
