//! Running a stencil's closure over a unit's points, row by row.

use std::array::from_fn;
use std::ops::Range;

use super::frame::Frame;
use crate::pattern::unflatten;

/// The fewest points worth a rayon task.
const TASK: usize = 1 << 14;
/// Shorter rows are updated column by column.
const SHORT_ROW: usize = 32;
/// On huge pages a point of the input and of the output share the low bits of their addresses, and
/// some CPUs then hold each load until the store before it is done. So if the input has `HUGE_PAGE`
/// bytes or more, the output is updated in a copy, `STAGED_BYTES` at a time.
const HUGE_PAGE: usize = 2 << 20;
const STAGED_BYTES: usize = 8 << 10;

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
    /// Whether the ends of rows wait for other units. If not, they are done while their row is in
    /// the cache.
    pub ends_wait: bool,
    pub points: Points,
}

impl<T: Copy + Sync, const N: usize, const K: usize> Sweep<'_, T, N, K> {
    /// Updates `out`, which starts at local offset `start`.
    pub fn run<U: Copy + Send>(
        &self,
        start: usize,
        out: &mut [U],
        parallel: bool,
        update: &(impl Fn([usize; N], [T; K], &mut U) + Sync),
    ) {
        if parallel && out.len() >= 2 * TASK {
            let half = out.len() / 2;
            let (low, high) = out.split_at_mut(half);
            rayon::join(
                || self.run(start, low, true, update),
                || self.run(start + half, high, true, update),
            );
            return;
        }
        let shape: [usize; N] = from_fn(|axis| self.frame.lines[axis].own);
        let (mut done, mut stage, most) =
            (0, Vec::new(), (STAGED_BYTES / size_of::<U>().max(1)).max(1));
        while done < out.len() {
            let places = unflatten(start + done, shape);
            let rows = self.alike_rows(places, (out.len() - done).min(most) / shape[N - 1]);
            let len = if rows > 1 {
                rows * shape[N - 1]
            } else {
                (shape[N - 1] - places[N - 1])
                    .min(out.len() - done)
                    .min(most)
            };
            self.row(
                places,
                rows,
                (&mut out[done..done + len], &mut stage),
                update,
            );
            done += len;
        }
    }

    /// How many of up to `most` short rows from `places` on can be updated column by column, as all
    /// their taps are equally far from those of the row before. At least 1.
    fn alike_rows(&self, places: [usize; N], most: usize) -> usize {
        if N == 1 || places[N - 1] > 0 || self.frame.lines[N - 1].own >= SHORT_ROW {
            return 1;
        }
        let line = &self.frame.lines[N - 2];
        let run = line.runs[line.run_of(places[N - 2])];
        let step = places[N - 2] - run.local;
        let inner = if step >= line.width {
            run.len.saturating_sub(line.width + step)
        } else {
            0
        };
        inner.min(most).max(1)
    }

    /// Updates part of a row from `places` on, or `count` whole ones that are alike. It holds
    /// elements by value, so it stays out of the recursion's frames.
    #[inline(never)]
    fn row<U: Copy>(
        &self,
        places: [usize; N],
        count: usize,
        (target, stage): (&mut [U], &mut Vec<U>),
        update: &impl Fn([usize; N], [T; K], &mut U),
    ) {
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

        let is_staged = middle_now && size_of_val(self.own) >= HUGE_PAGE;
        stage.clear();
        stage.extend_from_slice(if is_staged { target } else { &[] });
        let out = if is_staged {
            &mut stage[..]
        } else {
            &mut *target
        };
        let rows = tapped.map(|places| self.frame.row(places, self.own, self.ghosts));
        let (line, domain, first) = (&lines[N - 1], &self.domain[N - 1], places[N - 1]);
        for (number, run) in line.runs.iter().enumerate().skip(line.run_of(first)) {
            let Some(limit) = (first + out.len() / count).checked_sub(run.local) else {
                break;
            };
            // All of these count steps from the start of the run.
            let end = run
                .len
                .min(limit)
                .min(domain.end.saturating_sub(run.global));
            let start = first
                .saturating_sub(run.local)
                .max(domain.start.saturating_sub(run.global))
                .min(end);
            let middle_start = line.width.clamp(start, end);
            let middle_end = run.len.saturating_sub(line.width).clamp(middle_start, end);
            if middle_now && middle_start < middle_end && count == 1 {
                let place = run.local + middle_start;
                let inputs =
                    from_fn(|k| &rows[k][0].0[place.wrapping_add_signed(self.taps[k][N - 1])..]);
                index[N - 1] = run.global + middle_start;
                stream(
                    index,
                    inputs,
                    &mut out[place - first..][..middle_end - middle_start],
                    update,
                );
            }
            let middle = (middle_start..middle_end).take(if middle_now && count > 1 {
                usize::MAX
            } else {
                0
            });
            for step in (start..middle_start)
                .chain(middle_end..end)
                .filter(|_| ends_now)
                .chain(middle)
            {
                let inputs = from_fn(|k| {
                    let place = line.place(number, step as isize + self.taps[k][N - 1]);
                    let (cells, stride) = rows[k][usize::from(place >= line.own)];
                    (
                        &cells[if place < line.own {
                            place
                        } else {
                            place - line.own
                        }..],
                        stride,
                    )
                });
                index[N - 1] = run.global + step;
                column(
                    index,
                    inputs,
                    (&mut out[run.local + step - first..], line.own),
                    count,
                    update,
                );
            }
        }
        target[..stage.len()].copy_from_slice(stage);
    }
}

/// Updates `count` points, one below the other. Each slice comes with how far apart its elements
/// are.
#[inline(always)]
fn column<T: Copy, U, const N: usize, const K: usize>(
    mut index: [usize; N],
    inputs: [(&[T], usize); K],
    (out, stride): (&mut [U], usize),
    count: usize,
    update: &impl Fn([usize; N], [T; K], &mut U),
) {
    for row in 0..count {
        update(
            index,
            from_fn(|k| inputs[k].0[row * inputs[k].1]),
            &mut out[row * stride],
        );
        index[N.saturating_sub(2)] += 1;
    }
}

/// The inner loop. As a function of its own it knows that `out` aliases no input, and so
/// vectorises.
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
