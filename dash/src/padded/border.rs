//! What lies beyond the edges of an array.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use dash_algorithms::internal::Value;

use super::Inside;

type OfMirror<T, const N: usize> = dyn Fn([isize; N], T) -> T + Send + Sync;
type OfInside<T, const N: usize> = dyn Fn([isize; N], &Inside<'_, T, N>) -> T + Send + Sync;

/// The function of a [`Border::Reflected`].
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "programs cannot get at it")]
pub enum Rule<T, const N: usize> {
    OfMirror(Arc<OfMirror<T, N>>),
    OfInside(Arc<OfInside<T, N>>),
}

/// What a [`Padded`](crate::Padded) array, a [`Halo`](crate::Halo) or a [`Stencil`](crate::Stencil)
/// finds beyond both ends of an axis.
///
/// Pass one border for all axes, or an array with one for each. [`Border::sides`] gives the two ends
/// of an axis a border each. Where a corner lies beyond several edges, `None` wins, and then the
/// lowest axis that is `Fixed` or `Computed`. Otherwise the rules of all `Reflected` edges apply,
/// the last axis's first.
///
/// ```
/// use dash::{Border, Halo, Matrix};
///
/// dash::run_in_process(1, |ctx| {
///     let channel = Matrix::<f64>::new(ctx.team(), "channel", [4, 8])?;
///     let walls = Border::computed(|[row, _]| if row < 0 { 100.0 } else { 20.0 });
///     let mut halo = Halo::new(ctx, &channel, [1, 1], [walls, Border::Periodic])?;
///     assert_eq!(halo.exchange(ctx, &channel)?.get([-1, 3]), Some(100.0));
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub enum Border<T, const N: usize> {
    /// Nothing. A stencil skips the points from which a tap would leave the array.
    None,
    /// The other end of the axis.
    Periodic,
    /// The array's mirror image: index -1 reads 0, and -2 reads 1. This is an insulated edge.
    Mirror,
    /// One value, which all units must pass alike.
    Fixed(T),
    /// A function of the global index, called anew at each exchange. Make it with
    /// [`Border::computed`].
    #[non_exhaustive]
    Computed(Arc<dyn Fn([isize; N]) -> T + Send + Sync>),
    /// A function of the global index and of the cells inside. Make it with [`Border::reflected`] or
    /// [`Border::from_inside`].
    #[non_exhaustive]
    Reflected(Rule<T, N>),
    /// One border before the axis's start, and one after its end. Make it with [`Border::sides`].
    #[non_exhaustive]
    Sides(Box<[Border<T, N>; 2]>),
}

impl<T, const N: usize> Border<T, N> {
    /// A border whose cells are `value(index)`, with periodic and mirrored axes already folded into
    /// the array. Local.
    pub fn computed(value: impl Fn([isize; N]) -> T + Send + Sync + 'static) -> Self {
        Self::Computed(Arc::new(value))
    }

    /// A border whose cells are `rule(index, inside)`, where `inside` is the cell that a
    /// [`Mirror`](Self::Mirror) would show. The other axes of `index` are folded into the array.
    /// Local.
    ///
    /// ```
    /// use dash::{Border, Padded, Pattern};
    ///
    /// dash::run_in_process(1, |ctx| {
    ///     let no_slip = Border::reflected(|_, inside: f64| -inside);
    ///     let moving_lid = Border::reflected(|_, inside: f64| 2.0 * 5.0 - inside);
    ///     let walls = Border::sides(no_slip, moving_lid);
    ///     let mut u = Padded::new(ctx.team(), "u", Pattern::balanced([2], 1)?, [1], walls)?;
    ///     dash::fill(ctx, &mut u, 1.0)?;
    ///     assert_eq!(u.exchange(ctx)?.row([-1]), [-1.0, 1.0, 1.0, 9.0]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    pub fn reflected(rule: impl Fn([isize; N], T) -> T + Send + Sync + 'static) -> Self {
        Self::Reflected(Rule::OfMirror(Arc::new(rule)))
    }

    /// As [`Border::reflected`], for a rule that needs other cells near the ghost than its mirror
    /// image, as an extrapolation or a lattice Boltzmann code's bounce-back does. Local.
    ///
    /// ```
    /// use dash::{Border, Padded, Pattern};
    ///
    /// dash::run_in_process(1, |ctx| {
    ///     let straight_on = Border::<f64, 1>::from_inside(|_, inside| {
    ///         2.0 * inside.mirror() - inside.get([-2]).expect("there are two cells")
    ///     });
    ///     let ends = Border::sides(Border::Fixed(0.0), straight_on);
    ///     let mut u = Padded::new(ctx.team(), "u", Pattern::balanced([2], 1)?, [1], ends)?;
    ///     dash::generate(ctx, &mut u, |[i]| 1.0 + i as f64)?;
    ///     assert_eq!(u.exchange(ctx)?.row([-1]), [0.0, 1.0, 2.0, 3.0]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    pub fn from_inside(
        rule: impl Fn([isize; N], &Inside<'_, T, N>) -> T + Send + Sync + 'static,
    ) -> Self {
        Self::Reflected(Rule::OfInside(Arc::new(rule)))
    }

    pub(crate) fn has_rule(&self) -> bool {
        self.faces()
            .iter()
            .any(|face| matches!(face, Self::Reflected(_)))
    }

    /// Whether a face reads other cells than its mirror images.
    pub(crate) fn looks_inside(&self) -> bool {
        self.faces()
            .iter()
            .any(|face| matches!(face, Self::Reflected(Rule::OfInside(_))))
    }

    /// The border `before` the start of an axis, and the one `after` its end. Either both are
    /// periodic or neither is. [`Border::reflected`] has an example. Local.
    pub fn sides(before: Self, after: Self) -> Self {
        if before.is_periodic() && after.is_periodic() {
            return Self::Periodic;
        }
        Self::Sides(Box::new([before, after]))
    }

    /// The borders before the axis and after it. Neither is `Sides`.
    #[inline]
    pub(crate) fn faces(&self) -> [&Self; 2] {
        [self.face(0), self.face(1)]
    }

    #[inline]
    pub(crate) fn face(&self, side: usize) -> &Self {
        let mut border = self;
        while let Self::Sides(sides) = border {
            border = &sides[side];
        }
        border
    }

    /// The face beyond which `index` lies, if it lies beyond one.
    #[inline]
    pub(crate) fn beyond(&self, index: isize) -> &Self {
        self.face(usize::from(index >= 0))
    }

    /// For each face, whether nothing lies beyond it.
    #[inline]
    pub(crate) fn open_faces(&self) -> [bool; 2] {
        [self.is_open(0), self.is_open(1)]
    }

    #[inline]
    pub(super) fn is_open(&self, side: usize) -> bool {
        matches!(self.face(side), Self::None)
    }

    /// The indices from which taps that reach so far back and ahead cross no open face.
    pub(crate) fn centres(&self, extent: usize, [back, ahead]: [usize; 2]) -> Range<usize> {
        let [is_open_before, is_open_after] = self.open_faces();
        let start = if is_open_before { back } else { 0 };
        start..extent.saturating_sub(if is_open_after { ahead } else { 0 })
    }

    pub(crate) fn has_open_face(&self) -> bool {
        self.open_faces().contains(&true)
    }

    pub(crate) fn is_periodic(&self) -> bool {
        matches!(self, Self::Periodic)
    }

    pub(crate) fn fixed_value(&self) -> Option<Value<'_>>
    where
        T: bytemuck::Pod,
    {
        if let Self::Fixed(value) = self {
            Some(Value::of(value))
        } else {
            None
        }
    }

    /// The index inside `0..extent` whose element stands at `index`, which is at most `extent`
    /// beyond either end unless the axis is periodic.
    pub(crate) fn fold(&self, index: isize, extent: usize) -> Option<usize> {
        let extent = extent as isize;
        let folded = match self.beyond(index) {
            _ if (0..extent).contains(&index) => index,
            Self::Periodic => index.rem_euclid(extent),
            Self::Mirror | Self::Reflected(_) if index < 0 => -1 - index,
            Self::Mirror | Self::Reflected(_) => 2 * extent - 1 - index,
            Self::None | Self::Fixed(_) | Self::Computed(_) | Self::Sides(_) => return None,
        };
        Some(folded as usize)
    }
}

impl<T: Clone, const N: usize> From<Border<T, N>> for [Border<T, N>; N] {
    fn from(border: Border<T, N>) -> Self {
        std::array::from_fn(|_| border.clone())
    }
}

impl<T, const N: usize> fmt::Debug for Border<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "None",
            Self::Periodic => "Periodic",
            Self::Mirror => "Mirror",
            Self::Fixed(_) => "Fixed",
            Self::Computed(_) => "Computed",
            Self::Reflected(_) => "Reflected",
            Self::Sides(sides) => return write!(f, "Sides({:?}, {:?})", sides[0], sides[1]),
        })
    }
}
