//! Particles in space: who owns which part of it, and the images of the particles near each part.

mod bisection;
mod cells;
mod cuts;
mod domain;
mod images;
mod neighbours;
mod plan;

pub use bisection::Bisection;
pub use cells::CellList;
use dash_algorithms::Element;
pub use domain::Domain;
pub use images::Images;
pub use neighbours::Neighbours;
pub use plan::{ImagePlan, Shell};

/// An element of a [`List`](crate::List) that has a position in `N` dimensions. Its methods are
/// local.
///
/// ```
/// use dash::bytemuck::{Pod, Zeroable};
///
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// #[bytemuck(crate = "dash::bytemuck")]
/// #[repr(C)]
/// struct Atom {
///     position: [f64; 3],
///     charge: f64,
/// }
///
/// impl dash::Particle<3> for Atom {
///     fn position(&self) -> [f64; 3] {
///         self.position
///     }
///
///     fn set_position(&mut self, position: [f64; 3]) {
///         self.position = position;
///     }
/// }
/// ```
pub trait Particle<const N: usize>: Element {
    /// Where it is.
    fn position(&self) -> [f64; N];

    /// Moves it, as a migration does across a periodic face.
    fn set_position(&mut self, position: [f64; N]);
}

impl<const N: usize> Particle<N> for [f64; N] {
    fn position(&self) -> [f64; N] {
        *self
    }

    fn set_position(&mut self, position: [f64; N]) {
        *self = position;
    }
}

#[inline(always)]
fn distance_squared<const N: usize>(a: [f64; N], b: [f64; N]) -> f64 {
    let mut sum = (a[0] - b[0]) * (a[0] - b[0]);
    for axis in 1..N {
        sum += (a[axis] - b[axis]) * (a[axis] - b[axis]);
    }
    sum
}

/// Whether `point` is further than `reach` from every face of a box around it.
#[inline]
fn is_deep_in<const N: usize>([lower, upper]: [[f64; N]; 2], point: [f64; N], reach: f64) -> bool {
    (0..N).all(|axis| point[axis] - lower[axis] > reach && upper[axis] - point[axis] > reach)
}

/// The least box around some points, as its lower and its upper corner.
pub(crate) fn bounds_of<const N: usize>(points: impl Iterator<Item = [f64; N]>) -> [[f64; N]; 2] {
    let nothing = [[f64::INFINITY; N], [f64::NEG_INFINITY; N]];
    points.fold(nothing, |bounds, point| join_bounds(bounds, [point; 2]))
}

#[inline]
pub(crate) fn join_bounds<const N: usize>(a: [[f64; N]; 2], b: [[f64; N]; 2]) -> [[f64; N]; 2] {
    let lower = std::array::from_fn(|axis| a[0][axis].min(b[0][axis]));
    let upper = std::array::from_fn(|axis| a[1][axis].max(b[1][axis]));
    [lower, upper]
}
