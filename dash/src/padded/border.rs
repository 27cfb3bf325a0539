//! What lies beyond the edges of an array.

use std::fmt;
use std::sync::Arc;

use dash_algorithms::internal::Value;

/// What a [`Padded`](crate::Padded) array, a [`Halo`](crate::Halo) or a [`Stencil`](crate::Stencil)
/// finds beyond both ends of an axis.
///
/// Pass one border for all axes, or an array with one for each. Where a corner lies beyond several
/// edges, `None` wins, and then the lowest axis that is `Fixed` or `Computed`.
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
}

impl<T, const N: usize> Border<T, N> {
    /// A border whose cells are `value(index)`, with periodic and mirrored axes already folded into
    /// the array. Local.
    pub fn computed(value: impl Fn([isize; N]) -> T + Send + Sync + 'static) -> Self {
        Self::Computed(Arc::new(value))
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::None => "None",
            Self::Periodic => "Periodic",
            Self::Mirror => "Mirror",
            Self::Fixed(_) => "Fixed",
            Self::Computed(_) => "Computed",
        }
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
    /// beyond either end.
    pub(crate) fn fold(&self, index: isize, extent: usize) -> Option<usize> {
        let extent = extent as isize;
        let folded = match self {
            _ if (0..extent).contains(&index) => index,
            Self::Periodic => index.rem_euclid(extent),
            Self::Mirror if index < 0 => -1 - index,
            Self::Mirror => 2 * extent - 1 - index,
            Self::None | Self::Fixed(_) | Self::Computed(_) => return None,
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
        f.write_str(self.name())
    }
}
