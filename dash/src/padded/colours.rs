//! Sweeps that update the points of one colour in place, from their neighbours of other colours.

use std::array::from_fn;
use std::cell::Cell;
use std::ops::Range;

use dart::internal::{EnterExt, Workers};
use dart::{Arg, Call, Context, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::{Descriptor, Element, GlobalRange};
use rayon::prelude::*;

use super::taps::shifts_of;
use super::window::Window;
use super::{Padded, SweepInputs};
use crate::pattern::{Pattern, flatten, indices};

/// The points of a row that are worked out together.
const GROUP: usize = 4;

/// Some points of a grid that a [`Padded::sweep`] updates together. All methods are local.
///
/// ```
/// use dash::Colour;
///
/// assert!(Colour::RED.contains([3, 5]) && Colour::BLACK.contains([3, 6]));
/// // Nine points need four colours.
/// let colours = Colour::lattice([2, 2]);
/// assert_eq!(colours.iter().position(|it| it.contains([3, 6])), Some(2));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Colour<const N: usize>(ColourPoints<N>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum ColourPoints<const N: usize> {
    /// The sum of the indices has this parity.
    Checkered(usize),
    Lattice {
        periods: [usize; N],
        first: [usize; N],
    },
}

impl<const N: usize> Colour<N> {
    /// The points whose indices have an even sum.
    pub const RED: Self = Self(ColourPoints::Checkered(0));
    /// The points whose indices have an odd sum.
    pub const BLACK: Self = Self(ColourPoints::Checkered(1));

    /// The colours that repeat with these periods, in the row-major order of their first points.
    /// They suit any taps that reach less far than a period.
    ///
    /// # Panics
    /// If a period is 0.
    #[track_caller]
    pub fn lattice(periods: [usize; N]) -> Vec<Self> {
        assert!(
            !periods.contains(&0),
            "a colour's period must be at least 1"
        );
        Vec::from_iter(indices(periods).map(|first| Self(ColourPoints::Lattice { periods, first })))
    }

    /// Whether the point at `index` has this colour.
    pub fn contains(self, index: [usize; N]) -> bool {
        self.in_row(index).is_some_and(|(skipped, _)| skipped == 0)
    }

    /// How far along its row from `index` the next point lies, and how far apart the points are.
    #[inline(always)]
    fn in_row(self, index: [usize; N]) -> Option<(usize, usize)> {
        match self.0 {
            ColourPoints::Checkered(parity) => {
                Some((index.iter().fold(parity, |a, b| a ^ b) % 2, 2))
            }
            ColourPoints::Lattice { periods, first } => {
                let step = periods[N - 1];
                let skipped = (first[N - 1] + step - index[N - 1] % step) % step;
                (0..N - 1)
                    .all(|axis| index[axis] % periods[axis] == first[axis])
                    .then_some((skipped, step))
            }
        }
    }

    /// Whether `tap` leads from a point of this colour to another.
    fn is_joined_by(self, tap: &[isize; N]) -> bool {
        let steps = tap.map(isize::unsigned_abs);
        let is_alike = match self.0 {
            ColourPoints::Checkered(_) => Self::RED.contains(steps),
            ColourPoints::Lattice { periods, .. } => {
                (0..N).all(|axis| steps[axis].is_multiple_of(periods[axis]))
            }
        };
        is_alike && steps != [0; N]
    }
}

impl<T: Element, const N: usize> Padded<T, N> {
    /// Refreshes the ghosts, and then calls `update` at each point of one `colour` with the values
    /// at the `taps`, what the `inputs` have there, and the point itself. Collective among
    /// neighbours.
    ///
    /// No tap may lead to another point of the same colour. So the order of the points does not
    /// matter, and the bits are the same on any number of units and threads. A ghost keeps the value
    /// that it had before the sweep, also where a mirror or an odd period gives it this colour.
    /// Points from which a tap would cross a [`Border::None`](crate::Border::None) are left out.
    ///
    /// ```
    /// use dash::{Border, Colour, Padded, Pattern};
    ///
    /// dash::run_in_process(2, |ctx| {
    ///     let pattern = Pattern::balanced([3], 2)?;
    ///     let mut u = Padded::new(ctx.team(), "u", pattern.clone(), [1], Border::Fixed(0.0))?;
    ///     let mut load = dash::Array::with_pattern(ctx.team(), "load", pattern)?;
    ///     dash::fill(ctx, &mut load, 2.0)?;
    ///     for colour in [Colour::RED, Colour::BLACK] {
    ///         u.sweep(ctx, colour, [[-1], [1]], &load, |[west, east], load, u| {
    ///             *u = (west + east + load) / 2.0
    ///         })?;
    ///     }
    ///     assert_eq!(u.to_vec(ctx)?, [1.0, 2.0, 1.0]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn sweep<I: SweepInputs<N>, const K: usize>(
        &mut self,
        ctx: &Context,
        colour: Colour<N>,
        taps: [[isize; N]; K],
        inputs: I,
        update: impl Fn([T; K], I::Item, &mut T) + Sync,
    ) -> Result<()> {
        let _entered = ctx.enter("Padded::sweep");
        let mut listed = Vec::new();
        inputs.enlist(&mut listed);
        self.agree_on_sweep(ctx, colour, &taps, &listed)?;
        self.exchange(ctx)?;

        let window = self.window;
        let first = self.block().map(|range| range.start);
        let shifts = shifts_of(taps, window.shape);
        let centres = self.centres_of(&taps);
        let len = centres[N - 1].len();
        let update_layers = |layers: Range<usize>, start: usize, storage: &mut [T]| {
            let storage = Cell::from_mut(storage).as_slice_of_cells();
            let mut cells = centres.clone();
            cells[0] = layers;
            let len = if N == 1 { cells[0].len() } else { len };
            let rows = from_fn(|axis| if axis < N - 1 { cells[axis].len() } else { 1 });
            for within in indices::<N>(rows) {
                let index = from_fn(|axis| cells[axis].start + within[axis]);
                let Some(points) = colour.in_row(index) else {
                    continue;
                };
                let places = from_fn(|axis| (index[axis] as isize - window.first[axis]) as usize);
                let offset = flatten(places, window.shape) - start;
                let in_block = from_fn(|axis| index[axis] - first[axis]);
                let row = inputs.row(in_block, len);
                update_row::<T, I, N, K>(
                    storage,
                    offset..offset + len,
                    shifts,
                    points,
                    row,
                    &update,
                );
            }
        };
        if !centres.iter().any(Range::is_empty) {
            let width = self.widths()[0];
            let storage = &mut self.array.local_mut()[..window.len()];
            share_layers(
                ctx,
                (&window, width),
                centres[0].clone(),
                storage,
                &update_layers,
            );
        }
        Ok(())
    }

    /// Collective, but it sends nothing.
    #[track_caller]
    fn agree_on_sweep(
        &self,
        ctx: &Context,
        colour: Colour<N>,
        taps: &[[isize; N]],
        inputs: &[(Descriptor<'_>, &Pattern<N>)],
    ) -> Result<()> {
        let refuse = |flaw: String| {
            let message = format!("array {}: {flaw}", self.id());
            Err(Error::new(ErrorKind::InvalidArgument, message))
        };
        let check = || {
            for tap in taps {
                self.check_reach(tap)?;
                if colour.is_joined_by(tap) {
                    return refuse(format!(
                        "the tap {tap:?} joins two points of one colour, so their order would \
                         matter. Use the colours of a `Colour::lattice` with longer periods."
                    ));
                }
            }
            for (range, pattern) in inputs {
                range.check(ctx)?;
                if pattern.shape() != self.shape() || !is_spread_alike(pattern, self.pattern()) {
                    return refuse(format!(
                        "it is {:?}, {}, but its input {} is {:?}, {pattern}. Allocate them with \
                         one pattern.",
                        self.shape(),
                        self.pattern(),
                        range.id(),
                        pattern.shape()
                    ));
                }
            }
            Ok(())
        };
        let own = self.parts().0;
        let shown = ColourSweep { colour, taps };
        let mut args = vec![
            own.arg("array"),
            Arg::shown("sweep", fingerprint(&shown), &shown),
        ];
        args.extend(inputs.iter().map(|(range, _)| range.arg("input")));
        Call::new("Padded::sweep", &args).check_later(ctx, check())
    }

    /// This unit's indices from which no tap crosses an open face.
    fn centres_of(&self, taps: &[[isize; N]]) -> [Range<usize>; N] {
        let block = self.block();
        from_fn(|axis| {
            let steps = taps.iter().map(|tap| tap[axis]);
            let reach = [steps.clone().fold(0, isize::min), steps.fold(0, isize::max)];
            let all =
                self.borders()[axis].centres(self.shape()[axis], reach.map(isize::unsigned_abs));
            all.start.max(block[axis].start)..all.end.min(block[axis].end)
        })
    }
}

fn is_spread_alike<const N: usize>(input: &Pattern<N>, swept: &Pattern<N>) -> bool {
    input.axes().iter().all(|axis| axis.is_contiguous()) && input.lines_up_with(swept)
}

/// What all units must pass alike.
#[derive(Hash)]
struct ColourSweep<'a, const N: usize> {
    colour: Colour<N>,
    taps: &'a [[isize; N]],
}

impl<const N: usize> std::fmt::Display for ColourSweep<'_, N> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} with the taps {:?}", self.colour, self.taps)
    }
}

/// Updates every `step`-th of some `cells`, after the first `skipped`.
#[inline(always)]
fn update_row<T: Element, I: SweepInputs<N>, const N: usize, const K: usize>(
    storage: &[Cell<T>],
    cells: Range<usize>,
    shifts: [isize; K],
    (skipped, step): (usize, usize),
    inputs: I::Row,
    update: &impl Fn([T; K], I::Item, &mut T),
) {
    // All slices have one length, so the loop needs no bounds checks.
    let len = cells.len();
    let row = &storage[cells.start..][..len];
    let mut shifted = [row; K];
    for tap in 0..K {
        shifted[tap] = &storage[cells.start.wrapping_add_signed(shifts[tap])..][..len];
    }
    let mut place = skipped;
    // The compiler cannot tell that no point reads another. A group that is read before any of it
    // is written lets it use vectors all the same.
    while step == 2 && place < len && len - place >= 2 * GROUP {
        let row = &row[place..][..2 * GROUP];
        let inputs = I::part(inputs, place, 2 * GROUP);
        let mut shifted = shifted;
        for cells in &mut shifted {
            *cells = &cells[place..][..2 * GROUP];
        }
        let mut points = [T::zeroed(); GROUP];
        for (number, point) in points.iter_mut().enumerate() {
            *point = updated::<T, I, N, K>(&shifted, row, inputs, 2 * number, update);
        }
        for (number, &point) in points.iter().enumerate() {
            row[2 * number].set(point);
        }
        place += 2 * GROUP;
    }
    while place < len {
        row[place].set(updated::<T, I, N, K>(&shifted, row, inputs, place, update));
        place += step;
    }
}

/// The new value of the point at `place` of a `row`. `shifted` is that row moved by each tap.
#[inline(always)]
fn updated<T: Element, I: SweepInputs<N>, const N: usize, const K: usize>(
    shifted: &[&[Cell<T>]; K],
    row: &[Cell<T>],
    inputs: I::Row,
    place: usize,
    update: &impl Fn([T; K], I::Item, &mut T),
) -> T {
    let mut values = [T::zeroed(); K];
    for tap in 0..K {
        values[tap] = shifted[tap][place].get();
    }
    let mut point = row[place].get();
    update(values, I::item(inputs, place), &mut point);
    point
}

/// Gets some indices of the first axis, and a piece of the storage around them, with its offset.
type LayerWork<'a, T> = &'a (dyn Fn(Range<usize>, usize, &mut [T]) + Sync);

/// Shares the `layers` of the first axis among the unit's threads.
///
/// A slab of layers reads `width` layers of the slabs on both sides. So every other slab runs at a
/// time, with half of each one in between.
fn share_layers<T: Element, const N: usize>(
    ctx: &Context,
    (window, width): (&Window<N>, usize),
    layers: Range<usize>,
    storage: &mut [T],
    work: LayerWork<'_, T>,
) {
    let workers = Workers::of(ctx, storage.len());
    let is_parallel = workers.is_parallel();
    let layer_len = storage.len() / window.shape[0];
    workers.run(|| {
        if !is_parallel {
            return work(layers, 0, storage);
        }
        let slab = layers.len().div_ceil(2 * rayon::current_num_threads());
        let slab = slab.max(2 * width);
        for first in [layers.start, layers.start + slab] {
            if first >= layers.end {
                break;
            }
            let start = (first as isize - width as isize - window.first[0]) as usize * layer_len;
            let pieces = storage[start..].par_chunks_mut(2 * slab * layer_len);
            pieces.enumerate().for_each(|(number, piece)| {
                let first = first + 2 * slab * number;
                if first < layers.end {
                    let offset = start + 2 * slab * number * layer_len;
                    work(first..layers.end.min(first + slab), offset, piece);
                }
            });
        }
    });
}
