//! Finding the points near a place, by sorting them into a grid of cells.

use std::array::from_fn;

use dart::{Error, ErrorKind, Result};
use dash_algorithms::internal::widest_into;

use super::bounds_of;
use crate::pattern::flatten;

/// A cell is as wide as the radius, so that few rows of cells are searched, and those are long enough
/// for vectors. Along the last axis it is cut into so many, which trims each row.
const SLICES: f64 = 4.0;
/// The points that are tested at a time.
pub(super) const LANES: usize = 8;
/// Cells grow until there are no more than so many for each point.
const MOST_CELLS_PER_POINT: f64 = 4.0;

/// For each set of lanes, as bits: those lanes, and how many they are.
static CHOSEN_LANES: [([u8; LANES], u8); 1 << LANES] = {
    let mut table = [([0; LANES], 0); 1 << LANES];
    let mut step = 0;
    while step < LANES << LANES {
        let set = step / LANES;
        let lane = step % LANES;
        if set >> lane & 1 == 1 {
            table[set].0[table[set].1 as usize] = lane as u8;
            table[set].1 += 1;
        }
        step += 1;
    }
    table
};

/// Some points, sorted so that those within a radius of any place are found in constant time. All
/// methods are local.
///
/// It keeps a copy of the points, and knows no period: give it [`Images::positions`](crate::Images::positions).
///
/// ```
/// let cells = dash::CellList::new(&[[0.0, 0.0], [3.0, 4.0], [1.0, 0.5]], 2.0)?;
/// let mut near = Vec::new();
/// cells.for_each_near([2.5, 3.0], |number| near.push(number));
/// assert_eq!(near, [1]);
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct CellList<const N: usize> {
    radius: f64,
    lower: [f64; N],
    /// One over each side of a cell.
    densities: [f64; N],
    shape: [usize; N],
    /// Where each cell's points start, and then their number.
    starts: Vec<u32>,
    /// Each coordinate of the points, cell by cell, and then `LANES` more.
    coordinates: [Vec<f64>; N],
    numbers: Vec<u32>,
}

impl<const N: usize> CellList<N> {
    /// Sorts fewer than 2^32 finite `points` for searches within `radius`.
    pub fn new(points: &[[f64; N]], radius: f64) -> Result<Self> {
        let is_lost = |point: &[f64; N]| !point.iter().all(|x| x.is_finite());
        let flaw = if let Some(number) = points.iter().position(is_lost) {
            format!(
                "point {number} is at {:?}, which is not finite. Remove it.",
                points[number]
            )
        } else if !(radius >= 0.0 && radius.is_finite()) {
            format!("the radius is {radius}. It must be finite, and at least 0.")
        } else if u32::try_from(points.len()).is_err() {
            "there are 2^32 or more points. Use more units.".into()
        } else {
            return Ok(Self::of_finite(points, radius));
        };
        Err(Error::new(
            ErrorKind::InvalidArgument,
            format!("a cell list: {flaw}"),
        ))
    }

    pub(super) fn of_finite(points: &[[f64; N]], radius: f64) -> Self {
        let [lower, upper] = bounds_of(points.iter().copied());
        let extents: [f64; N] = from_fn(|axis| (upper[axis] - lower[axis]).clamp(0.0, f64::MAX));
        let most = MOST_CELLS_PER_POINT * points.len() as f64 + 1.0;
        let longest = extents.into_iter().fold(0.0, f64::max);
        let densities =
            |side: f64| from_fn::<_, N, _>(|axis| if axis == N - 1 { SLICES } else { 1.0 } / side);
        let shape_for = |side: f64| {
            from_fn::<_, N, _>(|axis| (extents[axis] * densities(side)[axis]).floor() + 1.0)
        };
        let mut side = radius.max(longest / most).max(1e-300);
        while shape_for(side).iter().product::<f64>() > most {
            side *= 1.25;
        }
        let mut list = CellList {
            radius,
            lower,
            densities: densities(side),
            shape: shape_for(side).map(|cells| cells as usize),
            starts: Vec::new(),
            coordinates: from_fn(|_| vec![0.0; points.len() + LANES]),
            numbers: vec![0; points.len()],
        };
        list.sort(points);
        list
    }

    fn sort(&mut self, points: &[[f64; N]]) {
        let cell_of = |point: &[f64; N]| {
            flatten(
                from_fn(|axis| self.cell_along(axis, point[axis])),
                self.shape,
            )
        };
        let cells = Vec::from_iter(points.iter().map(cell_of));
        let mut starts = vec![0; self.shape.iter().product::<usize>() + 1];
        for &cell in &cells {
            starts[cell] += 1;
        }
        for cell in 1..starts.len() {
            starts[cell] += starts[cell - 1];
        }
        // Each cell fills from its end, which leaves its start.
        for (number, &cell) in cells.iter().enumerate().rev() {
            starts[cell] -= 1;
            let slot = starts[cell] as usize;
            self.numbers[slot] = number as u32;
            for (coordinates, x) in self.coordinates.iter_mut().zip(points[number]) {
                coordinates[slot] = x;
            }
        }
        self.starts = starts;
    }

    #[inline(always)]
    fn cell_along(&self, axis: usize, x: f64) -> usize {
        (((x - self.lower[axis]) * self.densities[axis]) as u32 as usize).min(self.shape[axis] - 1)
    }

    /// Calls `visit` with the number of each point that is nearer to `place` than the radius.
    pub fn for_each_near(&self, place: [f64; N], mut visit: impl FnMut(usize)) {
        self.for_each_group(place, 0, |first, near| {
            let (lanes, count) = &CHOSEN_LANES[usize::from(near)];
            for &lane in &lanes[..usize::from(*count)] {
                visit(self.numbers[first + usize::from(lane)] as usize);
            }
        });
    }

    /// Where each point lies among the sorted ones.
    pub(super) fn slots(&self) -> Vec<u32> {
        let mut slots = vec![0; self.numbers.len()];
        for (&number, slot) in self.numbers.iter().zip(0..) {
            slots[number as usize] = slot;
        }
        slots
    }

    /// The numbers of the points near `place`, from `first_slot` on. `room` holds `LANES` more than
    /// all points. No branch depends on a point.
    pub(super) fn collect_near<'r>(
        &self,
        place: [f64; N],
        first_slot: usize,
        room: &'r mut [u32],
    ) -> impl Iterator<Item = u32> + use<'_, 'r, N> {
        let count = widest_into(
            room,
            #[inline(always)]
            |room| {
                let mut count = 0;
                self.for_each_group(
                    place,
                    first_slot,
                    #[inline(always)]
                    |first, near| {
                        let (lanes, more) = &CHOSEN_LANES[usize::from(near)];
                        let slots = &mut room[count..][..LANES];
                        for lane in 0..LANES {
                            slots[lane] = first as u32 + u32::from(lanes[lane]);
                        }
                        count += usize::from(*more);
                    },
                );
                count
            },
        );
        room[..count]
            .iter()
            .map(|&slot| self.numbers[slot as usize])
    }

    /// Visits the points of the cells around `place`, from `first_slot` on, `LANES` at a time: the
    /// slot of the first, and a bit for each that is near.
    #[inline(always)]
    fn for_each_group(&self, place: [f64; N], first_slot: usize, mut visit: impl FnMut(usize, u8)) {
        let mut first = [0; N];
        let mut last = [0; N];
        for axis in 0..N {
            first[axis] = self.cell_along(axis, place[axis] - self.radius);
            last[axis] = self.cell_along(axis, place[axis] + self.radius);
        }
        let len = last[N - 1] + 1 - first[N - 1];
        let mut row = first;
        'rows: loop {
            let cell = flatten(row, self.shape);
            let mut slot = first_slot.max(self.starts[cell] as usize);
            let end = self.starts[cell + len] as usize;
            while slot < end {
                let in_row = u8::MAX >> (LANES - LANES.min(end - slot));
                visit(slot, self.are_near(place, slot) & in_row);
                slot += LANES;
            }
            for axis in (0..N - 1).rev() {
                if row[axis] < last[axis] {
                    row[axis] += 1;
                    continue 'rows;
                }
                row[axis] = first[axis];
            }
            return;
        }
    }

    #[inline(always)]
    fn are_near(&self, place: [f64; N], slot: usize) -> u8 {
        let mut squares = [0.0; LANES];
        for (axis, coordinates) in self.coordinates.iter().enumerate() {
            let coordinates = &coordinates[slot..][..LANES];
            for lane in 0..LANES {
                let apart = place[axis] - coordinates[lane];
                squares[lane] = if axis == 0 {
                    apart * apart
                } else {
                    squares[lane] + apart * apart
                };
            }
        }
        let mut near = 0;
        for (lane, &square) in squares.iter().enumerate() {
            near |= u8::from(square < self.radius * self.radius) << lane;
        }
        near
    }
}
