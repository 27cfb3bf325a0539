//! A padded array's neighbouring cells as an operand of a zip.

use std::fmt::{self, Debug};

use dart::{Error, ErrorKind, fingerprint};
use dash_algorithms::algorithms::Operands;
use dash_algorithms::{Descriptor, Element, Geometry, GlobalRange, Members, ReadShifted};

use super::Padded;
use crate::pattern::{Region, Selection};
use crate::{Border, View};

/// The cells at `K` distances from each position of an array, for a [`zip`](crate::zip). All
/// methods are local.
///
/// Taps that reach further than the ghosts, or beyond a [`Border::None`], fail the zip on every
/// unit.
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
    centres: View<'a, T, N, [usize; N]>,
    taps: [[isize; N]; K],
    error: Option<Error>,
}

impl<'a, T: Element, const N: usize, const K: usize> Taps<'a, T, N, K> {
    pub(super) fn new(array: &'a Padded<T, N>, taps: [[isize; N]; K]) -> Self {
        Self::around(array, array.slice(..), taps)
    }

    fn around(
        array: &'a Padded<T, N>,
        centres: View<'a, T, N, [usize; N]>,
        taps: [[isize; N]; K],
    ) -> Self {
        let (Selection { bounds, steps, .. }, shape, widths) =
            (centres.selection(), array.shape(), array.widths());
        let flaw = |tap: &[isize; N], axis: usize| {
            if tap[axis].unsigned_abs() > widths[axis] {
                return Some(format!(
                    "the tap {tap:?} reaches beyond the ghosts, whose widths are {widths:?}. \
                     Widen them"
                ));
            }
            let ends = [0, bounds.shape[axis].checked_sub(1)?]
                .map(|place| bounds.origin[axis] + place * steps[axis]);
            let leaves = ends
                .iter()
                .any(|end| end.wrapping_add_signed(tap[axis]) >= shape[axis]);
            let cure = "Choose another border, or `slice` the operands";
            (leaves && matches!(array.borders[axis], Border::None))
                .then(|| format!("the tap {tap:?} crosses a `Border::None`. {cure}"))
        };
        let flaw = taps
            .iter()
            .find_map(|tap| (0..N).find_map(|axis| flaw(tap, axis)));
        let error = flaw.map(|flaw| {
            Error::new(
                ErrorKind::InvalidArgument,
                format!("array {}: {flaw}.", array.id()),
            )
        });
        Self {
            array,
            centres,
            taps,
            error,
        }
    }

    /// Only the positions in `region`, as [`View::slice`] chooses them.
    pub fn slice(&self, region: impl Region<N>) -> Self {
        Self::around(self.array, self.centres.slice(region), self.taps)
    }

    /// Only some positions, as [`View::step_by`] chooses them. The taps still count cells of the
    /// array.
    pub fn step_by(&self, steps: [usize; N]) -> Self {
        Self::around(self.array, self.centres.step_by(steps), self.taps)
    }
}

impl<T: Element, const N: usize, const K: usize> dash_algorithms::Sealed for Taps<'_, T, N, K> {}

impl<'a, T: Element, const N: usize, const K: usize> Operands for Taps<'a, T, N, K> {
    type Access = ReadShifted<'a, T, K>;

    fn enlist<'s>(&'s self, members: &mut Members<'s>) {
        let range = self.centres.parts().0;
        members.add(Descriptor {
            error: range.error.or(self.error.as_ref()),
            ..range
        });
        members.compare("taps", fingerprint(&self.taps), &self.taps);
    }

    fn into_access(self) -> Self::Access {
        let stored = self.centres.selection().stored;
        let shifts = self
            .taps
            .map(|tap| (0..N).fold(0, |shift, axis| shift * stored[axis] as isize + tap[axis]));
        ReadShifted::new(
            self.array.array.local(),
            &Geometry::of(self.centres.selection()),
            shifts,
        )
    }
}

impl<T: Element, const N: usize, const K: usize> Debug for Taps<'_, T, N, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Taps")
            .field("centres", &self.centres)
            .field("taps", &self.taps)
            .finish()
    }
}
