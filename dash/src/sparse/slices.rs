//! Rows of floats, stored eight side by side, so that a product runs on vectors.
//!
//! Each row's terms keep their order, so the sums have the bits of a plain loop. Shorter rows are
//! padded with zeros. Those change no sum, unless they meet an infinity or a NaN. The sum is then a
//! NaN, and the caller works that row out again.
#![allow(unsafe_code)]

use std::any::TypeId;
use std::cmp::Reverse;

use bytemuck::{bytes_of, pod_read_unaligned};
use dash_algorithms::Element;
use ndarray::LinalgScalar;

pub(super) const LANES: usize = 8;

/// An entry of a row, as a product needs it.
#[derive(Clone, Copy)]
pub(super) struct Term<T> {
    /// The global column, by which a row's terms are ordered.
    pub column: usize,
    /// Where its factor lies in the vector that the row is multiplied with.
    pub place: u32,
    pub value: T,
    /// Its number among the entries of its panel.
    pub entry: u32,
}

/// In place of an entry's number, for padding.
const NO_ENTRY: u32 = u32::MAX;

/// Eight consecutive rows whose terms lie on a few diagonals, so that each needs one load.
struct Band {
    first_row: u32,
    diagonals: u32,
    /// Each row has an entry on every diagonal, and they are in the order of the compressed rows.
    is_even: bool,
}

/// Any eight rows of about one length.
struct RowSlice {
    rows: [u32; LANES],
    width: usize,
}

/// The places of the slices' factors. A product is bound by memory, so they are as narrow as the
/// vector allows.
enum SlicePlaces {
    Narrow(Vec<[u16; LANES]>),
    Wide(Vec<[u32; LANES]>),
}

pub(super) struct SlicedRows<T> {
    /// The length of the vector that the rows are multiplied with. All `slice_places` lie below it.
    factors: usize,
    bands: Vec<Band>,
    /// For each diagonal of each band: the place of its first row's factor, and its values.
    diagonal_places: Vec<u32>,
    diagonal_values: Vec<[T; LANES]>,
    slices: Vec<RowSlice>,
    slice_places: SlicePlaces,
    slice_values: Vec<[T; LANES]>,
    /// Only for a matrix whose values change: the entries behind the values of the uneven bands, and
    /// then behind those of the slices.
    sources: Option<Vec<[u32; LANES]>>,
}

/// Whether rows of `T` may be padded.
pub(super) fn is_float<T: 'static>() -> bool {
    [TypeId::of::<f32>(), TypeId::of::<f64>()].contains(&TypeId::of::<T>())
}

#[inline(always)]
pub(super) fn is_nan<T: Element>(value: T) -> bool {
    match size_of::<T>() {
        4 => pod_read_unaligned::<f32>(bytes_of(&value)).is_nan(),
        8 => pod_read_unaligned::<f64>(bytes_of(&value)).is_nan(),
        _ => false,
    }
}

impl<T: Element + LinalgScalar> SlicedRows<T> {
    pub fn new(factors: usize, will_change: bool) -> Self {
        SlicedRows {
            factors,
            bands: Vec::new(),
            diagonal_places: Vec::new(),
            diagonal_values: Vec::new(),
            slices: Vec::new(),
            slice_places: if factors <= 1 << u16::BITS {
                SlicePlaces::Narrow(Vec::new())
            } else {
                SlicePlaces::Wide(Vec::new())
            },
            slice_values: Vec::new(),
            sources: will_change.then(Vec::new),
        }
    }

    /// The usual band, whose rows are all the first one moved along. `places` and `values` are
    /// those of all eight. Returns false, having done nothing, if they are anything else.
    pub fn add_even_band(&mut self, first_row: u32, places: &[u32], values: &[T]) -> bool {
        let len = places.len() / LANES;
        let mut is_even = places.len() == LANES * len;
        for (place, below) in places.iter().zip(&places[len..]) {
            is_even &= place.wrapping_add(1) == *below;
        }
        if is_even {
            self.diagonal_places.extend_from_slice(&places[..len]);
            let rows: [_; LANES] = std::array::from_fn(|lane| &values[lane * len..][..len]);
            self.diagonal_values
                .extend((0..len).map(|number| across(&rows, number)));
            self.bands.push(Band {
                first_row,
                diagonals: len as u32,
                is_even: true,
            });
        }
        is_even
    }

    /// Returns false, having done nothing, if the rows do not line up.
    pub fn add_band(&mut self, first_row: u32, mut rows: [&[Term<T>]; LANES]) -> bool {
        // At half as many slots again, a band is as large as a slice.
        let terms: usize = rows.iter().map(|row| row.len()).sum();
        let most = (terms + terms / 2).div_ceil(LANES);
        let before = self.diagonal_places.len();
        let sources_before = self.sources.as_ref().map_or(0, Vec::len);
        // The column and the place that a row's next term would have in the first row.
        let diagonal_of = |lane: usize, row: &[Term<T>]| match row.first() {
            Some(term) => (
                term.column as i64 - lane as i64,
                i64::from(term.place) - lane as i64,
            ),
            None => (i64::MAX, 0),
        };
        let mut next: [_; LANES] = std::array::from_fn(|lane| diagonal_of(lane, rows[lane]));
        while let Some(diagonal) = next.into_iter().min().filter(|next| next.0 != i64::MAX) {
            let is_inside = (0..=self.factors as i64 - LANES as i64).contains(&diagonal.1);
            if !is_inside || self.diagonal_places.len() - before == most {
                self.diagonal_places.truncate(before);
                self.diagonal_values.truncate(before);
                if let Some(sources) = &mut self.sources {
                    sources.truncate(sources_before);
                }
                return false;
            }
            let mut values = [T::zero(); LANES];
            let mut entries = [NO_ENTRY; LANES];
            for lane in 0..LANES {
                if next[lane] == diagonal {
                    values[lane] = rows[lane][0].value;
                    entries[lane] = rows[lane][0].entry;
                    rows[lane] = &rows[lane][1..];
                    next[lane] = diagonal_of(lane, rows[lane]);
                }
            }
            self.diagonal_places.push(diagonal.1 as u32);
            self.diagonal_values.push(values);
            if let Some(sources) = &mut self.sources {
                sources.push(entries);
            }
        }
        self.bands.push(Band {
            first_row,
            diagonals: (self.diagonal_places.len() - before) as u32,
            is_even: false,
        });
        true
    }

    /// Takes rows of like lengths from the list. It leaves those that would need much padding.
    pub fn add_slices(&mut self, rows: &mut Vec<(u32, &[Term<T>])>) {
        rows.sort_by_key(|(_, terms)| Reverse(terms.len()));
        let mut left_over = Vec::new();
        let mut rest = &rows[..];
        while let Some((slice, later)) = rest.split_first_chunk::<LANES>() {
            let width = slice[0].1.len();
            let terms: usize = slice.iter().map(|(_, terms)| terms.len()).sum();
            if 3 * terms < 2 * LANES * width {
                left_over.push(rest[0]);
                rest = &rest[1..];
                continue;
            }
            for number in 0..width {
                let terms = slice.map(|(_, terms)| terms.get(number));
                let places = terms.map(|term| term.map_or(0, |term| term.place));
                assert!(places.iter().all(|&place| (place as usize) < self.factors));
                match &mut self.slice_places {
                    SlicePlaces::Narrow(all) => all.push(places.map(|place| place as u16)),
                    SlicePlaces::Wide(all) => all.push(places),
                }
                self.slice_values
                    .push(terms.map(|term| term.map_or(T::zero(), |term| term.value)));
                if let Some(sources) = &mut self.sources {
                    sources.push(terms.map(|term| term.map_or(NO_ENTRY, |term| term.entry)));
                }
            }
            self.slices.push(RowSlice {
                rows: slice.map(|(row, _)| row),
                width,
            });
            rest = later;
        }
        left_over.extend_from_slice(rest);
        *rows = left_over;
    }

    pub fn shrink_to_fit(&mut self) {
        self.diagonal_places.shrink_to_fit();
        self.diagonal_values.shrink_to_fit();
        match &mut self.slice_places {
            SlicePlaces::Narrow(places) => places.shrink_to_fit(),
            SlicePlaces::Wide(places) => places.shrink_to_fit(),
        }
        self.slice_values.shrink_to_fit();
        if let Some(sources) = &mut self.sources {
            sources.shrink_to_fit();
        }
    }

    /// Takes the values anew from a panel's `entries`. `starts` are those of its rows among all of
    /// the unit's entries.
    pub fn refresh(&mut self, starts: &[usize], entries: &[T]) {
        let mut sources = self.sources.as_deref().expect("they were kept");
        let mut gather = |values: &mut [[T; LANES]]| {
            let sources = sources
                .split_off(..values.len())
                .expect("they were counted");
            for (values, sources) in values.iter_mut().zip(sources) {
                for lane in 0..LANES {
                    // Padding stays zero.
                    if let Some(&value) = entries.get(sources[lane] as usize) {
                        values[lane] = value;
                    }
                }
            }
        };
        let mut values = &mut self.diagonal_values[..];
        for band in &self.bands {
            let len = band.diagonals as usize;
            let values = values.split_off_mut(..len).expect("they were counted");
            if !band.is_even {
                gather(values);
                continue;
            }
            let entries = &entries[starts[band.first_row as usize] - starts[0]..];
            let rows: [_; LANES] = std::array::from_fn(|lane| &entries[lane * len..][..len]);
            for (number, values) in values.iter_mut().enumerate() {
                *values = across(&rows, number);
            }
        }
        gather(&mut self.slice_values);
    }

    /// Sets the rows' elements of `y`. Returns whether any is a NaN.
    #[inline(always)]
    pub fn multiply(&self, x: &[T], y: &mut [T]) -> bool {
        // Once a lane is a NaN it stays one. So may it become from infinities of both signs, which
        // only costs the caller a look.
        let mut total = [T::zero(); LANES];
        let mut places = &self.diagonal_places[..];
        let mut values = &self.diagonal_values[..];
        for band in &self.bands {
            let count = band.diagonals as usize;
            let places = places.split_off(..count).expect("they were counted");
            let values = values.split_off(..count).expect("they were counted");
            let mut sums = [T::zero(); LANES];
            for (&place, values) in places.iter().zip(values) {
                let factors = &x[place as usize..place as usize + LANES];
                for lane in 0..LANES {
                    sums[lane] = sums[lane] + values[lane] * factors[lane];
                }
            }
            y[band.first_row as usize..][..LANES].copy_from_slice(&sums);
            add_to(&mut total, &sums);
        }

        let of_slices = match &self.slice_places {
            SlicePlaces::Narrow(places) => self.multiply_slices(places, x, y),
            SlicePlaces::Wide(places) => self.multiply_slices(places, x, y),
        };
        total.into_iter().chain(of_slices).any(is_nan)
    }

    /// `places` are the `slice_places`. Returns the total of each lane's sums.
    #[inline(always)]
    fn multiply_slices<P: Copy + Into<u32>>(
        &self,
        mut places: &[[P; LANES]],
        x: &[T],
        y: &mut [T],
    ) -> [T; LANES] {
        assert_eq!(x.len(), self.factors);
        let mut total = [T::zero(); LANES];
        let mut values = &self.slice_values[..];
        for slice in &self.slices {
            let places = places.split_off(..slice.width).expect("they were counted");
            let values = values.split_off(..slice.width).expect("they were counted");
            let mut sums = [T::zero(); LANES];
            for (places, values) in places.iter().zip(values) {
                let mut factors = [T::zero(); LANES];
                for lane in 0..LANES {
                    // SAFETY: each place was checked to lie below `factors`, the length of `x`.
                    factors[lane] = unsafe { *x.get_unchecked(places[lane].into() as usize) };
                }
                for lane in 0..LANES {
                    sums[lane] = sums[lane] + values[lane] * factors[lane];
                }
            }
            for lane in 0..LANES {
                y[slice.rows[lane] as usize] = sums[lane];
            }
            add_to(&mut total, &sums);
        }
        total
    }
}

/// The entry with this number of each row. `array::map` would stay a call.
#[inline(always)]
fn across<T: Element>(rows: &[&[T]; LANES], number: usize) -> [T; LANES] {
    let mut values = [T::zeroed(); LANES];
    for lane in 0..LANES {
        values[lane] = rows[lane][number];
    }
    values
}

#[inline(always)]
fn add_to<T: LinalgScalar>(total: &mut [T; LANES], sums: &[T; LANES]) {
    for lane in 0..LANES {
        total[lane] = total[lane] + sums[lane];
    }
}
