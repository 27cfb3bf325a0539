//! A unit's ghost cells, and refreshing them from its neighbours.

use std::array::from_fn;
use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use dart::internal::{PostExt, Posted, StopwatchExt, Workers};
use dart::{Arg, Call, Context, Error, ErrorKind, Result, Team, fingerprint};
use dash_algorithms::{Descriptor, Element, GlobalRange};

use super::border::Border;
use super::frame::{Cell, Frame};
use super::plan::{Outside, Planner, Transfer, line_of};
use crate::pattern::{flatten, is_within};
use crate::{Coordinates, NArray, Pattern};

/// Copies of the cells that surround this unit's part of an array.
///
/// One halo serves every array of the same team and pattern. It works on every distribution, with
/// blocks that are empty or narrower than the halo too; a width may be as large as the array's
/// extent on that axis. To update every point by one formula, use a [`Stencil`](crate::Stencil).
///
/// ```
/// use dash::{Border, Halo, Matrix};
///
/// dash::run_in_process(4, |ctx| {
///     let mut a = Matrix::<usize>::new(ctx.team(), "a", [4, 4])?;
///     dash::generate(ctx, &mut a, |[i, j]| 10 * i + j)?;
///     let mut halo = Halo::new(ctx, &a, [1, 1], Border::Periodic)?;
///     let cells = halo.exchange(ctx, &a)?;
///     if ctx.team().unit() == 0 {
///         assert_eq!(cells.get([-1, -1]), Some(33));
///     }
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct Halo<T, const N: usize> {
    team: Team,
    pattern: Pattern<N>,
    reach: Reach<T, N>,
    pub(super) identity: Arc<Identity>,
    pub(super) frame: Frame<N>,
    pub(super) ghosts: Vec<T>,
    pub(super) last_axis_is_split: bool,
    sends: Vec<Transfer>,
    receives: Vec<Transfer>,
    computed: Vec<Outside<N>>,
    packed: Vec<T>,
}

/// Which cells a halo has.
pub(super) struct Reach<T, const N: usize> {
    pub widths: [usize; N],
    pub borders: [Border<T, N>; N],
    pub corners: bool,
}

impl<T, const N: usize> Reach<T, N> {
    fn fingerprint(&self) -> u64 {
        fingerprint(&(
            self.widths,
            self.borders.each_ref().map(Border::name),
            self.corners,
        ))
    }
}

impl<T, const N: usize> Display for Reach<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let corners = if self.corners { "with" } else { "without" };
        write!(
            f,
            "widths {:?}, borders {:?}, {corners} corners",
            self.widths, self.borders
        )
    }
}

/// All that the units agreed on when they made a halo, so that an exchange notices if they take
/// different ones.
pub(super) struct Identity {
    hash: u64,
    words: String,
}

impl Identity {
    /// The words travel in every message, so they are cut short.
    const LONGEST: usize = 96;

    fn of(words: String, hash: u64) -> Self {
        let short = words
            .get(..Self::LONGEST)
            .map(|start| format!("{start}... with hash {hash:x}"));
        Self {
            hash,
            words: short.unwrap_or(words),
        }
    }

    pub(super) fn arg(&self) -> Arg<'_> {
        Arg::shown("halo", self.hash, &self.words)
    }
}

impl<T: Element, const N: usize> Halo<T, N> {
    /// A halo of `widths[axis]` cells on both sides, with corners, for arrays laid out as `like`.
    /// Collective.
    #[track_caller]
    pub fn new(
        ctx: &Context,
        like: &NArray<T, N, impl Coordinates<N>>,
        widths: [usize; N],
        borders: impl Into<[Border<T, N>; N]>,
    ) -> Result<Self> {
        let _timed = ctx.stopwatch("Halo::new");
        Self::agree(
            "Halo::new",
            ctx,
            like,
            Reach {
                widths,
                borders: borders.into(),
                corners: true,
            },
            &[],
        )
    }

    /// As [`Halo::new`], but only with the cells straight across a face, which takes fewer
    /// messages. Collective.
    #[track_caller]
    pub fn without_corners(
        ctx: &Context,
        like: &NArray<T, N, impl Coordinates<N>>,
        widths: [usize; N],
        borders: impl Into<[Border<T, N>; N]>,
    ) -> Result<Self> {
        let _timed = ctx.stopwatch("Halo::without_corners");
        Self::agree(
            "Halo::without_corners",
            ctx,
            like,
            Reach {
                widths,
                borders: borders.into(),
                corners: false,
            },
            &[],
        )
    }

    /// Refreshes the halo from `array`. Collective, but a unit waits only for its neighbours.
    #[track_caller]
    pub fn exchange<'a>(
        &'a mut self,
        ctx: &Context,
        array: &'a NArray<T, N, impl Coordinates<N>>,
    ) -> Result<HaloView<'a, T, N>> {
        let _timed = ctx.stopwatch("Halo::exchange");
        Ok(self.exchange_while(ctx, array, || ())?.0)
    }

    /// As [`Halo::exchange`], running `work` while the cells travel. Collective.
    #[track_caller]
    pub fn exchange_while<'a, R>(
        &'a mut self,
        ctx: &Context,
        array: &'a NArray<T, N, impl Coordinates<N>>,
        work: impl FnOnce() -> R,
    ) -> Result<(HaloView<'a, T, N>, R)> {
        let timed = ctx.stopwatch("Halo::exchange_while");
        let work = || timed.lend(work);
        let ((range, own), identity) = (array.parts(), self.identity.clone());
        let args = [range.arg("array"), identity.arg()];
        let call = Call::new("Halo::exchange", &args);
        let posted = self.start(ctx, &call, own, self.fits(ctx, &range, array.pattern()))?;
        let result = call.scope(ctx, work);
        self.finish(posted)?;
        Ok((HaloView::new(self, own), result))
    }

    #[track_caller]
    pub(super) fn agree(
        op: &'static str,
        ctx: &Context,
        like: &NArray<T, N, impl Coordinates<N>>,
        reach: Reach<T, N>,
        taps: &[[isize; N]],
    ) -> Result<Self> {
        let range = like.parts().0;
        let room = range
            .check(ctx)
            .and_then(|()| make_room(&range, like.pattern(), &reach));
        let local = room.as_ref().map(|_| ()).map_err(Error::clone);
        let values = reach.borders.iter().filter_map(Border::fixed_value);
        let (values, hashes): (Vec<_>, Vec<_>) = values
            .map(|value| (value.to_string(), value.fingerprint()))
            .unzip();
        let (listed, fixed) = (format!("{taps:?}"), values.join(" and "));
        let args = [
            range.arg("array"),
            Arg::shown("halo", reach.fingerprint(), &reach),
            Arg::shown("taps", fingerprint(&listed), &listed),
            Arg::shown("fixed borders' values", fingerprint(&hashes), &fixed),
        ];
        Call::new(op, &args).check(ctx, local)?;
        let cells = if taps.is_empty() {
            reach.to_string()
        } else {
            format!("taps {listed}, borders {:?}", reach.borders)
        };
        let words = if fixed.is_empty() {
            cells
        } else {
            format!("fixed at {fixed}, {cells}")
        };
        let identity = Arc::new(Identity::of(
            words,
            fingerprint(&(reach.fingerprint(), taps, hashes)),
        ));
        let (me, frame, mut ghosts) = room?;

        let planner = Planner::new(like.pattern(), me, &frame, &reach.borders, reach.corners);
        let mut computed = Vec::new();
        planner.for_each_outside(|cell| match reach.borders[cell.axis] {
            Border::Fixed(value) => ghosts[cell.offset] = value,
            _ => computed.push(cell),
        });
        let (sends, receives, last_axis_is_split) = (
            planner.sends(),
            planner.receives(),
            planner.last_axis_is_split(),
        );
        let (team, pattern) = (range.team.clone(), like.pattern().clone());
        Ok(Self {
            team,
            pattern,
            reach,
            identity,
            frame,
            ghosts,
            last_axis_is_split,
            sends,
            receives,
            computed,
            packed: Vec::new(),
        })
    }

    /// Whether the halo was made for arrays like this one.
    pub(super) fn fits(
        &self,
        ctx: &Context,
        range: &Descriptor<'_>,
        pattern: &Pattern<N>,
    ) -> Result<()> {
        range.check(ctx)?;
        if *range.team == self.team && *pattern == self.pattern {
            return Ok(());
        }
        let describe = |pattern: &Pattern<N>, team: &Team| {
            format!(
                "{:?}, {pattern}, on team {:?}",
                pattern.shape(),
                team.name()
            )
        };
        let (ours, theirs) = (
            describe(&self.pattern, &self.team),
            describe(pattern, range.team),
        );
        let message = format!(
            "array {} is {theirs}, but the halo was made for {ours}. Allocate the arrays with one \
             pattern.",
            range.id
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// Sends this unit's cells, and fills the ghosts that need no other unit.
    pub(super) fn start<'c>(
        &mut self,
        ctx: &'c Context,
        call: &Call<'_>,
        own: &[T],
        fits: Result<()>,
    ) -> Result<Posted<'c>> {
        let me = self.team.unit();
        if let Err(error) = fits {
            return Err(call.post::<T>(ctx, &[])?.fail(error));
        }
        self.packed.clear();
        let mut parts = Vec::with_capacity(self.sends.len());
        for send in &self.sends {
            let start = self.packed.len();
            for range in &send.ranges {
                match &own[range.clone()] {
                    [one] => self.packed.push(*one),
                    many => self.packed.extend_from_slice(many),
                }
            }
            parts.push((send.unit, start..self.packed.len()));
        }
        let (mine, theirs): (Vec<_>, Vec<_>) = parts
            .into_iter()
            .map(|(unit, part)| (unit, &self.packed[part]))
            .partition(|&(unit, _)| unit == me);
        let posted = call.post(ctx, &theirs)?;

        for (receive, (_, cells)) in self
            .receives
            .iter()
            .filter(|receive| receive.unit == me)
            .zip(mine)
        {
            unpack(cells, &receive.ranges, &mut self.ghosts);
        }
        if !self.computed.is_empty() {
            Workers::of(ctx, 0).run(|| {
                for cell in &self.computed {
                    if let Border::Computed(value) = &self.reach.borders[cell.axis] {
                        self.ghosts[cell.offset] = value(cell.index);
                    }
                }
            });
        }
        Ok(posted)
    }

    /// Waits for the neighbours' cells.
    pub(super) fn finish(&mut self, posted: Posted<'_>) -> Result<()> {
        for receive in self
            .receives
            .iter()
            .filter(|receive| receive.unit != self.team.unit())
        {
            let cells: Vec<T> = posted.receive(receive.unit)?;
            unpack(&cells, &receive.ranges, &mut self.ghosts);
        }
        Ok(())
    }
}

/// This unit's grid coordinates, its frame, and zeroed ghosts.
fn make_room<T: Element, const N: usize>(
    range: &Descriptor<'_>,
    pattern: &Pattern<N>,
    reach: &Reach<T, N>,
) -> Result<([usize; N], Frame<N>, Vec<T>)> {
    let (id, shape) = (range.id, pattern.shape());
    if let Some(axis) = (0..N)
        .find(|&axis| reach.widths[axis] > shape[axis])
        .filter(|_| !pattern.is_empty())
    {
        let (width, extent) = (reach.widths[axis], shape[axis]);
        let message = format!(
            "array {id}: a halo of width {width} on axis {axis} is wider than the array, whose \
             extent there is {extent}. Use a width of at most {extent}."
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let me = pattern.parts_of(range.team.unit());
    let widths = if pattern.is_empty() {
        [0; N]
    } else {
        reach.widths
    };
    let frame = Frame::new(from_fn(|axis| {
        line_of(pattern, axis, me[axis], widths[axis])
    }));
    let ghosts = frame
        .as_ref()
        .and_then(|frame| bytemuck::try_zeroed_vec(frame.ghosts).ok());
    frame
        .zip(ghosts)
        .map(|(frame, ghosts)| (me, frame, ghosts))
        .ok_or_else(|| {
            let message = format!(
                "array {id}: no memory for a halo of {reach}. Use a narrower halo, or larger \
                 blocks."
            );
            Error::new(ErrorKind::OutOfMemory, message)
        })
}

fn unpack<T: Copy>(mut cells: &[T], ranges: &[Range<usize>], ghosts: &mut [T]) {
    for range in ranges {
        let next;
        (next, cells) = cells.split_at(range.len());
        match next {
            [one] => ghosts[range.start] = *one,
            many => ghosts[range.clone()].copy_from_slice(many),
        }
    }
}

impl<T, const N: usize> fmt::Debug for Halo<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Halo({})", self.reach)
    }
}

/// A unit's own cells and its freshly exchanged [`Halo`], by global index. See there for an
/// example.
pub struct HaloView<'a, T, const N: usize> {
    halo: &'a Halo<T, N>,
    own: &'a [T],
    /// The first index and the shape of this unit's cells, if they are one block. Otherwise the
    /// shape is zero.
    first: [isize; N],
    shape: [usize; N],
}

impl<'a, T: Element, const N: usize> HaloView<'a, T, N> {
    fn new(halo: &'a Halo<T, N>, own: &'a [T]) -> Self {
        let block = halo.frame.lines.each_ref().map(|line| {
            if let [run] = line.runs[..] {
                (run.global, run.len)
            } else {
                (0, 0)
            }
        });
        Self {
            halo,
            own,
            first: block.map(|(first, _)| first as isize),
            shape: block.map(|(_, len)| len),
        }
    }
}

impl<T: Element, const N: usize> HaloView<'_, T, N> {
    /// The cell at `index`, which may lie beyond the array, or `None` if it is neither this unit's
    /// nor in its halo. Local.
    #[inline(always)]
    pub fn get(&self, index: [isize; N]) -> Option<T> {
        let places = from_fn(|axis| index[axis].wrapping_sub(self.first[axis]) as usize);
        if is_within(places, self.shape) {
            Some(self.own[flatten(places, self.shape)])
        } else {
            self.find(from_fn(|axis| index[axis]))
        }
    }

    #[inline(never)]
    fn find(&self, index: [isize; N]) -> Option<T> {
        let Halo {
            frame,
            reach,
            pattern,
            ghosts,
            ..
        } = self.halo;
        let (mut places, mut ghost_axes) = ([0; N], 0);
        for axis in 0..N {
            places[axis] = frame.lines[axis].find(index[axis])?;
            ghost_axes += usize::from(places[axis] >= frame.lines[axis].own);
            if matches!(reach.borders[axis], Border::None) {
                reach.borders[axis].fold(index[axis], pattern.shape()[axis])?;
            }
        }
        (ghost_axes <= 1 || reach.corners).then(|| match frame.cell(places) {
            Cell::Own(offset) => self.own[offset],
            Cell::Ghost(offset) => ghosts[offset],
        })
    }
}

impl<T, const N: usize> fmt::Debug for HaloView<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HaloView({})", self.halo.reach)
    }
}
