//! A padded array's neighbouring cells as an operand of a zip.

use std::fmt::{self, Debug};

use dart::{Error, ErrorKind, Result, fingerprint};
use dash_algorithms::internal::{DescriptorExt, Layout, OperandRole, ReadTaps, Roster, ZipOperand};
use dash_algorithms::{Element, GlobalRange};

use super::Padded;
use crate::View;
use crate::pattern::{Region, Selection};

/// The cells at `K` distances from each position of an array, for a [`zip`](crate::zip). All
/// methods are local.
///
/// Taps that reach further than the ghosts, or beyond a [`Border::None`](crate::Border::None), fail
/// the zip on every unit.
///
/// ```
/// use dash::{Border, Padded, Pattern};
///
/// dash::run_in_process(2, |ctx| {
///     let mut a = Padded::<usize, 1>::new(
///         ctx.team(),
///         "a",
///         Pattern::balanced([7], 2)?,
///         [1],
///         Border::None,
///     )?;
///     dash::generate(ctx, &mut a, |[i]| i * i)?;
///     let at_odd_points = a.exchange(ctx)?.taps([[-1], [1]]).slice(1..).step_by([2]);
///     assert_eq!(
///         dash::zip_reduce(
///             ctx,
///             at_odd_points,
///             0,
///             |[left, right]| right - left,
///             |a, b| a + b
///         )?,
///         36
///     );
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone)]
#[must_use = "taps do nothing until they are passed to a zip"]
pub struct Taps<'a, T: Element, const N: usize, const K: usize> {
    array: &'a Padded<T, N>,
    /// `None` for the whole array. A solver takes its taps anew in every step, and so makes no view.
    centres: Option<View<'a, T, N, [usize; N]>>,
    taps: [[isize; N]; K],
    error: Option<Error>,
}

impl<'a, T: Element, const N: usize, const K: usize> Taps<'a, T, N, K> {
    pub(super) fn new(array: &'a Padded<T, N>, taps: [[isize; N]; K]) -> Self {
        Self::around(array, None, taps)
    }

    #[inline]
    fn around(
        array: &'a Padded<T, N>,
        centres: Option<View<'a, T, N, [usize; N]>>,
        taps: [[isize; N]; K],
    ) -> Self {
        let selection = centres
            .as_ref()
            .map_or(&array.array.selection, View::selection);
        let error = taps
            .iter()
            .find_map(|tap| check_tap(array, selection, tap).err());
        Self {
            array,
            centres,
            taps,
            error,
        }
    }

    fn view(&self) -> View<'a, T, N, [usize; N]> {
        self.centres.clone().unwrap_or_else(|| self.array.slice(..))
    }

    /// Only the positions in `region`, as [`View::slice`] chooses them.
    pub fn slice(&self, region: impl Region<N>) -> Self {
        Self::around(self.array, Some(self.view().slice(region)), self.taps)
    }

    /// Only some positions, as [`View::step_by`] chooses them. The taps still count cells of the
    /// array.
    pub fn step_by(&self, steps: [usize; N]) -> Self {
        Self::around(self.array, Some(self.view().step_by(steps)), self.taps)
    }
}

#[inline]
fn check_tap<T: Element, const N: usize>(
    array: &Padded<T, N>,
    centres: &Selection<N>,
    tap: &[isize; N],
) -> Result<()> {
    let refuse = |flaw: &str| {
        let message = format!("array {}: the tap {tap:?} {flaw}.", array.id());
        Err(Error::new(ErrorKind::InvalidArgument, message))
    };
    array.check_reach(tap)?;
    for (axis, &step) in tap.iter().enumerate() {
        if step != 0
            && array.borders()[axis].is_open(usize::from(step > 0))
            && let Some(last) = centres.bounds.shape[axis].checked_sub(1)
        {
            let leaves = |place: usize| {
                let index = centres.bounds.origin[axis] + place * centres.steps[axis];
                index.wrapping_add_signed(step) >= array.shape()[axis]
            };
            if leaves(0) || leaves(last) {
                return refuse(
                    "crosses a `Border::None`. Choose another border, or `slice` the operands",
                );
            }
        }
    }
    Ok(())
}

impl<T: Element, const N: usize> Padded<T, N> {
    /// Fails unless the ghosts have room for `tap`.
    #[inline(always)]
    pub(super) fn check_reach(&self, tap: &[isize; N]) -> Result<()> {
        for (&step, &[before, after]) in tap.iter().zip(&self.margins.padding.sides) {
            if step.unsigned_abs() > if step > 0 { after } else { before } {
                return Err(self.refuse_reach(tap));
            }
        }
        if is_diagonal(tap) {
            self.expect_corners("a diagonal tap")?;
        }
        Ok(())
    }

    #[cold]
    fn refuse_reach(&self, tap: &[isize; N]) -> Error {
        let message = format!(
            "array {}: the tap {tap:?} reaches beyond the ghosts, whose widths are {}. Widen them.",
            self.id(),
            self.margins.padding.widths_in_words()
        );
        Error::new(ErrorKind::InvalidArgument, message)
    }
}

pub(crate) fn is_diagonal(tap: &[isize]) -> bool {
    tap.iter().filter(|&&step| step != 0).count() > 1
}

/// How far each tap reaches in a storage of the shape `stored`.
pub(crate) fn shifts_of<const N: usize, const K: usize>(
    taps: [[isize; N]; K],
    stored: [usize; N],
) -> [isize; K] {
    taps.map(|tap| (0..N).fold(0, |shift, axis| shift * stored[axis] as isize + tap[axis]))
}

impl<'a, T: Element, const N: usize, const K: usize> ZipOperand for Taps<'a, T, N, K> {
    type Access = ReadTaps<'a, T, K>;

    fn enlist<'s>(&'s self, roster: &mut Roster<'s>) {
        let (range, _) = self
            .centres
            .as_ref()
            .map_or_else(|| self.array.parts(), View::parts);
        roster.add(range.with_error(self.error.as_ref()), OperandRole::Input);
        roster.compare("taps", fingerprint(&self.taps), &self.taps);
    }

    fn into_access(self, home: Option<&dyn Layout>) -> Self::Access {
        let centres = self
            .centres
            .as_ref()
            .map_or(&self.array.array.selection, View::selection);
        ReadTaps::new(
            self.array.array.local(),
            centres,
            shifts_of(self.taps, centres.stored),
            home,
        )
    }
}

impl<T: Element, const N: usize, const K: usize> Debug for Taps<'_, T, N, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Taps")
            .field("centres", &self.view())
            .field("taps", &self.taps)
            .finish()
    }
}
