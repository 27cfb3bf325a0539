//! The index arithmetic of one axis.

use std::fmt::{self, Display};
use std::ops::Range;

use dart::{Error, ErrorKind, Result};
use dash_algorithms::internal::LocalAxis;

use super::divisor::Divisor;
use super::starts::Starts;

/// How the indices of one axis are dealt out.
///
/// ```
/// use dash::{Distribution, Pattern};
///
/// let picture =
///     |distribution| Pattern::new([7], distribution, 3).map(|pattern| pattern.picture());
/// assert_eq!(picture(Distribution::Blocked)?, "0 0 0 1 1 1 2\n");
/// assert_eq!(picture(Distribution::Balanced)?, "0 0 0 1 1 2 2\n");
/// assert_eq!(picture(Distribution::Cyclic)?, "0 1 2 0 1 2 0\n");
/// assert_eq!(picture(Distribution::BlockCyclic(2))?, "0 0 1 1 2 2 0\n");
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Distribution {
    /// Each unit gets `ceil(len / units)` consecutive indices, until they run out.
    #[default]
    Blocked,
    /// One index to each unit in turn.
    Cyclic,
    /// Blocks of this many indices to each unit in turn.
    BlockCyclic(usize),
    /// The axis is not split.
    Whole,
    /// Consecutive indices, in blocks whose lengths differ by at most 1. The longer ones come
    /// first.
    Balanced,
}

/// The same distribution on every axis.
impl<const N: usize> From<Distribution> for [Distribution; N] {
    fn from(distribution: Distribution) -> Self {
        [distribution; N]
    }
}

/// One axis of a [`Pattern`](crate::Pattern): `len` indices split into `parts`, one for each step
/// of the unit grid along this axis. All methods are local.
///
/// ```
/// use dash::{Axis, Distribution};
///
/// let axis = Axis::new(23, Distribution::BlockCyclic(3), 4)?;
/// assert_eq!(axis.runs(0).collect::<Vec<_>>(), [0..3, 12..15]);
/// assert_eq!(Axis::irregular(&[0, 3, 0, 5])?.len_of(3), 5);
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Axis {
    len: usize,
    parts: Divisor,
    /// Every regular distribution is block-cyclic with some block.
    block: Divisor,
    /// No part has a second block.
    is_blocked: bool,
    distribution: Option<Distribution>,
    /// Unless all blocks but the last have one length.
    starts: Option<Starts>,
}

/// Where an index lives, and how many indices from it on follow it there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot {
    pub(crate) part: usize,
    pub(crate) offset: usize,
    pub(crate) run: usize,
}

pub(super) const MAX_LEN: usize = isize::MAX as usize;

pub(super) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

impl Axis {
    /// An axis of `len` indices dealt out to `parts` parts.
    pub fn new(len: usize, distribution: Distribution, parts: usize) -> Result<Self> {
        if len > MAX_LEN {
            return Err(invalid(format!(
                "the length {len} overflows the address space. Ask for fewer elements."
            )));
        }
        if parts == 0
            || parts
                > if distribution == Distribution::Balanced {
                    1 << 31
                } else {
                    MAX_LEN
                }
        {
            return Err(invalid(format!(
                "an axis cannot be split among {parts} units. Give it at least one."
            )));
        }
        let block = match distribution {
            Distribution::BlockCyclic(0) => {
                return Err(invalid(
                    "the block size is 0. Use a block size of at least 1.".into(),
                ));
            }
            Distribution::Whole if parts > 1 => {
                return Err(invalid(format!(
                    "a Whole axis cannot be split among {parts} units. Give it one."
                )));
            }
            Distribution::Cyclic if parts > 1 => 1,
            Distribution::BlockCyclic(block) if parts > 1 => block.min(len),
            _ => len.div_ceil(parts),
        };
        let is_blocked = block.saturating_mul(parts) >= len;
        let parts = Divisor::new(parts);
        let block = Divisor::new(block.max(1));
        let (share, longer) = parts.div_rem(len);
        // If at most the last part is short, `Balanced` has the blocks of `Blocked`, and needs no
        // arithmetic of its own.
        let needs_starts =
            distribution == Distribution::Balanced && (1..parts.get() - 1).contains(&longer);
        let starts = needs_starts.then_some(Starts::Balanced { share, longer });
        Ok(Self {
            len,
            parts,
            block,
            is_blocked,
            distribution: Some(distribution),
            starts,
        })
    }

    /// An axis whose parts hold `sizes` consecutive indices each.
    pub fn irregular(sizes: &[usize]) -> Result<Self> {
        let mut len = 0usize;
        let ends = sizes.iter().map(|&size| {
            len = len.saturating_add(size);
            len
        });
        let starts = Some(Starts::Listed(std::iter::once(0).chain(ends).collect()));
        Ok(Self {
            distribution: None,
            starts,
            ..Self::new(len, Distribution::Blocked, sizes.len())?
        })
    }

    /// The axis of the next coarser grid: half as long, rounded down, with index `j` where
    /// `2 j + 1` is here. Parts may end up empty.
    ///
    /// ```
    /// let coarse = dash::Axis::irregular(&[3, 1, 1, 2])?.coarsened()?;
    /// assert_eq!([0, 1, 2, 3].map(|part| coarse.len_of(part)), [1, 1, 0, 1]);
    /// assert_eq!(coarse.refined(7)?.coarsened()?, coarse);
    /// # dash::Result::Ok(())
    /// ```
    pub fn coarsened(&self) -> Result<Self> {
        self.check_blocks()?;
        let blocks = (0..self.parts()).map(|part| self.block_of(part));
        Self::irregular(&Vec::from_iter(
            blocks.map(|block| block.end / 2 - block.start / 2),
        ))
    }

    /// An axis of `len` indices, which is twice as many or one more, whose
    /// [`coarsened`](Self::coarsened) form has the parts of this one.
    pub fn refined(&self, len: usize) -> Result<Self> {
        if len / 2 != self.len {
            let twice = self.len.saturating_mul(2);
            return Err(invalid(format!(
                "an axis of {} cannot be refined to {len}. Ask for {twice} or one more.",
                self.len
            )));
        }
        let last = (0..self.parts())
            .rfind(|&part| self.len_of(part) > 0)
            .unwrap_or(0);
        self.check_blocks()?;
        Self::irregular(&Vec::from_iter((0..self.parts()).map(|part| {
            2 * self.len_of(part) + usize::from(part == last) * (len % 2)
        })))
    }

    /// Fails unless each part is one block.
    pub(crate) fn check_blocks(&self) -> Result<()> {
        let message = || {
            format!(
                "an axis that is {self} gives a unit several blocks. Use `Blocked` or `Balanced`."
            )
        };
        if self.is_contiguous() {
            Ok(())
        } else {
            Err(invalid(message()))
        }
    }

    /// The indices of `part`, on an axis whose parts are one block each. An empty one lies between
    /// its neighbours.
    pub(crate) fn block_of(&self, part: usize) -> Range<usize> {
        let start = |part: usize| match &self.starts {
            Some(starts) => starts.of(part.min(self.parts())),
            None => part.saturating_mul(self.block.get()).min(self.len),
        };
        start(part)..start(part + 1)
    }

    /// How a part's indices follow each other from its `offset` on, for `len` of them.
    pub(super) fn local_axis(&self, part: usize, offset: usize, len: usize) -> LocalAxis {
        let first = if len > 0 {
            self.run_at(part, offset)
        } else {
            0..0
        };
        let block = self.block.get();
        let axis = LocalAxis {
            len,
            first: first.start,
            step: 1,
            ..LocalAxis::default()
        };
        match block {
            _ if first.len() >= len => axis,
            1 => LocalAxis {
                step: self.parts(),
                ..axis
            },
            _ => LocalAxis {
                gap: (self.parts() - 1) * block,
                block: (block, block - first.len()),
                ..axis
            },
        }
    }

    /// The number of indices.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no index.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The extent of the unit grid along this axis.
    #[inline]
    pub fn parts(&self) -> usize {
        self.parts.get()
    }

    /// The distribution, or `None` if the axis is irregular.
    pub fn distribution(&self) -> Option<Distribution> {
        self.distribution
    }

    /// Whether each part is a single run of indices, or empty, and the runs are in order.
    pub(crate) fn is_contiguous(&self) -> bool {
        self.is_in_order(0..self.len)
    }

    /// How many indices `part` holds; 0 if there is no such part.
    #[inline]
    pub fn len_of(&self, part: usize) -> usize {
        if part < self.parts() {
            self.count_below(part, self.len)
        } else {
            0
        }
    }

    /// The part that holds `index`, or `None` if it is out of range.
    pub fn part_of(&self, index: usize) -> Option<usize> {
        (index < self.len).then(|| self.locate(index).part)
    }

    /// The runs of consecutive indices that `part` holds, in order.
    pub fn runs(&self, part: usize) -> impl Iterator<Item = Range<usize>> + Clone + '_ {
        let (mut offset, len) = (0, self.len_of(part));
        std::iter::from_fn(move || {
            let run = (offset < len).then(|| self.run_at(part, offset))?;
            offset += run.len();
            Some(run)
        })
    }

    /// The length of a block, if the axis is regular and no part has a second one.
    pub(super) fn only_block(&self) -> Option<usize> {
        (self.is_blocked && self.starts.is_none()).then(|| self.block.get())
    }

    /// Needs `index < len`.
    #[inline(always)]
    pub(crate) fn locate(&self, index: usize) -> Spot {
        if let Some(starts) = &self.starts {
            return starts.locate(index);
        }
        let (block, within) = self.block.div_rem(index);
        // A blocked axis never leaves the first cycle, and so saves the second division.
        let (cycle, part) = if self.is_blocked {
            (0, block)
        } else {
            self.parts.div_rem(block)
        };
        Spot {
            part,
            offset: cycle * self.block.get() + within,
            run: (self.block.get() - within).min(self.len - index),
        }
    }

    /// The rest of the run that starts at `offset < len_of(part)`.
    #[inline]
    pub(crate) fn run_at(&self, part: usize, offset: usize) -> Range<usize> {
        if let Some(starts) = &self.starts {
            return starts.of(part) + offset..starts.of(part + 1);
        }
        let (cycle, within) = self.block.div_rem(offset);
        let first = (cycle * self.parts() + part) * self.block.get();
        first + within..self.len.min(first + self.block.get())
    }

    /// How many indices below `index <= len` belong to `part < parts`.
    #[inline]
    pub(crate) fn count_below(&self, part: usize, index: usize) -> usize {
        if let Some(starts) = &self.starts {
            return index.clamp(starts.of(part), starts.of(part + 1)) - starts.of(part);
        }
        let (block, within) = self.block.div_rem(index);
        let (cycle, current) = self.parts.div_rem(block);
        (cycle + usize::from(part < current)) * self.block.get()
            + if part == current { within } else { 0 }
    }

    /// The length of a block, if some part has a second one.
    pub(crate) fn repeated_block(&self) -> Option<usize> {
        (!self.is_contiguous()).then(|| self.block.get())
    }

    /// The most indices that any part holds.
    pub(crate) fn longest_part(&self) -> usize {
        match self.starts {
            Some(Starts::Listed(_)) => (0..self.parts())
                .map(|part| self.len_of(part))
                .max()
                .unwrap_or(0),
            _ => self.len_of(0),
        }
    }

    /// The number of parts, if the indices are dealt out one at a time and more than once around.
    pub(crate) fn cycle(&self) -> Option<usize> {
        (self.block.get() == 1 && !self.is_contiguous()).then_some(self.parts())
    }

    /// Whether the part never falls while the index goes through `indices`.
    pub(crate) fn is_in_order(&self, indices: Range<usize>) -> bool {
        let cycle = |index| self.parts.div_rem(self.block.div_rem(index).0).0;
        self.starts.is_some()
            || indices.is_empty()
            || cycle(indices.start) == cycle(indices.end - 1)
    }
}

impl fmt::Debug for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Axis")
            .field("len", &self.len)
            .field("split", &format_args!("{self}"))
            .finish()
    }
}

impl Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        match self.distribution {
            Some(distribution) => write!(f, "{distribution:?} over {}", self.parts()),
            None => {
                let sizes: Vec<_> = (0..self.parts().min(SHOWN))
                    .map(|part| self.len_of(part))
                    .collect();
                write!(
                    f,
                    "irregular {sizes:?}{}",
                    if self.parts() > SHOWN {
                        " and more"
                    } else {
                        ""
                    }
                )
            }
        }
    }
}
