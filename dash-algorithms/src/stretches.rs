//! The layout of plain local slices.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use dart::internal::{CallExt, ScanExt};
use dart::{Call, Context, Error, ErrorKind, Piece, Result, fingerprint};
use std::any::Any;

use crate::layout::{AxisOwner, Layout, Run};
use crate::local_box::{LocalAxis, LocalBox, PerAxis};

/// The layout of plain local slices, laid end to end in unit order.
#[derive(Clone, Debug)]
pub struct Stretches {
    mine: Range<usize>,
    shape: [usize; 1],
    units: usize,
    longest: usize,
    /// The sum of each unit's [`hash_of`].
    owners: u64,
    /// Each unit's first position, and then the total.
    starts: Arc<OnceLock<Vec<usize>>>,
    /// `starts` is filled in only when a call needs it.
    is_scanned: bool,
}

fn hash_of(unit: usize, len: usize) -> u64 {
    if len == 0 {
        0
    } else {
        fingerprint(&(unit, len))
    }
}

fn hash_of_all(lengths: impl Iterator<Item = usize>) -> u64 {
    lengths
        .enumerate()
        .map(|(unit, len)| hash_of(unit, len))
        .fold(0, u64::wrapping_add)
}

impl Stretches {
    /// The layout, as `unit` sees it, in which each unit holds its entry of `lengths`. Local.
    ///
    /// # Panics
    /// If `lengths` has no entry for `unit`.
    pub fn new(lengths: impl IntoIterator<Item = usize>, unit: usize) -> Self {
        let lengths = Vec::from_iter(lengths);
        let starts = bounds_of(&lengths);
        Self {
            mine: starts[unit]..starts[unit + 1],
            shape: [starts[lengths.len()]],
            units: lengths.len(),
            longest: lengths.iter().copied().max().unwrap_or(0),
            owners: hash_of_all(lengths.into_iter()),
            starts: Arc::new(starts.into()),
            is_scanned: false,
        }
    }

    /// No element on any of `units`. Local.
    pub fn empty(units: usize) -> Self {
        Self {
            mine: 0..0,
            shape: [0],
            units,
            longest: 0,
            owners: 0,
            starts: Arc::default(),
            is_scanned: true,
        }
    }

    /// The layout in which this unit holds `len` elements, by one scan of fixed size. It also returns
    /// the greatest of the units' `riders`. Collective.
    pub fn scan(
        ctx: &Context,
        call: &Call<'_>,
        len: Result<usize>,
        rider: usize,
    ) -> Result<(Self, usize)> {
        let own_len = *len.as_ref().unwrap_or(&0);
        let own = len.map(|len| {
            [
                len as u64,
                len as u64,
                hash_of(ctx.team().unit(), len),
                rider as u64,
            ]
        });
        let join = |a: [u64; 4], b: [u64; 4]| {
            [
                a[0] + b[0],
                a[1].max(b[1]),
                a[2].wrapping_add(b[2]),
                a[3].max(b[3]),
            ]
        };
        let scanned = call.scan(ctx, own, join)?;
        let start = scanned.below.map_or(0, |[len, ..]| len as usize);
        let [total, longest, owners, rider] = scanned.total;
        let stretches = Self {
            mine: start..start + own_len,
            shape: [total as usize],
            longest: longest as usize,
            owners,
            ..Self::empty(ctx.team().size())
        };
        Ok((stretches, rider as usize))
    }

    /// Whether `other`, which is no list's, gives each unit the same positions.
    pub(crate) fn has_lengths_of(&self, other: &dyn Layout) -> bool {
        let lengths = (0..self.units).map(|unit| other.local_len_of(unit));
        other.is_in_unit_order() && hash_of_all(lengths) == self.owners
    }

    fn starts(&self) -> &[usize] {
        self.starts.get().expect("`learn_owners` comes first")
    }

    /// `len` elements in blocks of `ceil(len / units)`. Local.
    pub(crate) fn blocked(len: usize, units: usize, unit: usize) -> Self {
        let block = len.div_ceil(units);
        Self::new(
            (0..units).map(|u| len.saturating_sub(u * block).min(block)),
            unit,
        )
    }
}

impl Layout for Stretches {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn origin(&self) -> &[usize] {
        &[0]
    }

    fn steps(&self) -> &[usize] {
        &[1]
    }

    fn local_box(&self) -> LocalBox {
        let axis = LocalAxis {
            len: self.mine.len(),
            stride: 1,
            first: self.mine.start,
            step: 1,
            ..LocalAxis::default()
        };
        LocalBox {
            offset: 0,
            axes: PerAxis::from_slice(&[axis]),
        }
    }

    fn local_len(&self) -> usize {
        self.mine.len()
    }

    /// Every call gathers the lengths. Another thread may have done so on only some units.
    fn learn_owners(&self, ctx: &Context, call: &Call<'_>) -> Result<()> {
        if !self.is_scanned {
            return Ok(());
        }
        let lengths = call.reduce_vec(ctx, Ok(vec![self.mine.len()]), |lower, upper| {
            [lower, upper].concat()
        })?;
        if hash_of_all(lengths.iter().copied()) != self.owners {
            let message = "the units have passed different lists. Pass the same on all.";
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        self.starts.get_or_init(|| bounds_of(&lengths));
        Ok(())
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn local_len_of(&self, unit: usize) -> usize {
        self.starts()[unit + 1] - self.starts()[unit]
    }

    fn locate(&self, position: usize) -> Piece {
        let starts = self.starts();
        let unit = starts.partition_point(|&start| start <= position) - 1;
        Piece {
            unit,
            offset: position - starts[unit],
            len: starts[unit + 1] - position,
        }
    }

    fn run(&self, rank: usize) -> Run {
        Run {
            position: self.mine.start + rank,
            offset: rank,
            len: self.mine.len() - rank,
        }
    }

    fn span(&self, rank: usize) -> Range<usize> {
        rank..self.mine.len()
    }

    fn rank_of(&self, position: usize) -> usize {
        position.clamp(self.mine.start, self.mine.end) - self.mine.start
    }

    fn is_in_unit_order(&self) -> bool {
        true
    }

    fn owner_along(&self, _: usize, position: usize) -> AxisOwner {
        let Piece { unit, len, .. } = self.locate(position);
        AxisOwner {
            term: unit,
            run: len,
        }
    }

    fn most_local_len(&self) -> usize {
        self.longest
    }

    fn owners(&self) -> u64 {
        self.owners
    }

    fn boxed(&self) -> Box<dyn Layout + Send> {
        Box::new(self.clone())
    }
}

impl Display for Stretches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[0..{}]", self.shape[0])
    }
}

/// Zero, and then the running totals.
pub(crate) fn bounds_of(lengths: &[usize]) -> Vec<usize> {
    let mut bounds = vec![0];
    for (i, length) in lengths.iter().enumerate() {
        bounds.push(bounds[i] + length);
    }
    bounds
}
