//! The box that particles live in.

use std::fmt;

use dart::{Error, ErrorKind, Result};

/// A box in space, some of whose axes may be periodic. All methods are local.
///
/// ```
/// let slab = dash::Domain::new([0.0, 0.0], [4.0, 1.0], [true, false])?;
/// assert_eq!(slab.wrap([-0.5, 1.0]), Some([3.5, 1.0]));
/// assert_eq!(slab.wrap([2.0, 1.5]), None);
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Domain<const N: usize> {
    lower: [f64; N],
    upper: [f64; N],
    is_periodic: [bool; N],
}

impl<const N: usize> Domain<N> {
    /// The box between two corners. It includes its faces, except the upper ones of periodic axes.
    pub fn new(lower: [f64; N], upper: [f64; N], is_periodic: [bool; N]) -> Result<Self> {
        const { assert!(N > 0, "a domain needs at least one axis") };
        let domain = Self {
            lower,
            upper,
            is_periodic,
        };
        if domain
            .lengths()
            .iter()
            .all(|&side| side > 0.0 && side.is_finite())
        {
            return Ok(domain);
        }
        let message = format!(
            "there is no box from {lower:?} to {upper:?}. Pass finite corners, the lower one first."
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// The lower and the upper corner.
    pub fn bounds(&self) -> [[f64; N]; 2] {
        [self.lower, self.upper]
    }

    /// The length of each side, which is the period of a periodic axis.
    pub fn lengths(&self) -> [f64; N] {
        std::array::from_fn(|axis| self.upper[axis] - self.lower[axis])
    }

    /// Which axes are periodic.
    pub fn is_periodic(&self) -> [bool; N] {
        self.is_periodic
    }

    /// The point of the box that `point` stands for. There is none if it is not finite, or lies
    /// beyond a face that is not periodic.
    #[inline]
    pub fn wrap(&self, mut point: [f64; N]) -> Option<[f64; N]> {
        for (axis, x) in point.iter_mut().enumerate() {
            if !(self.lower[axis]..self.upper[axis]).contains(x) {
                *x = self.wrap_along(axis, *x)?;
            }
        }
        Some(point)
    }

    fn wrap_along(&self, axis: usize, x: f64) -> Option<f64> {
        let lower = self.lower[axis];
        let upper = self.upper[axis];
        if !self.is_periodic[axis] {
            return (x == upper).then_some(x);
        }
        let wrapped = lower + (x - lower).rem_euclid(upper - lower);
        // Just below the lower face, the sum rounds to the upper one.
        wrapped
            .is_finite()
            .then_some(if wrapped < upper { wrapped } else { lower })
    }

    /// The error for a `point`, called `name`, that [`wrap`](Self::wrap) has refused.
    #[cold]
    pub(super) fn refuse(&self, name: impl fmt::Display, point: [f64; N]) -> Error {
        if point.iter().all(|x| x.is_finite()) {
            let message = format!(
                "{name} is at {point:?}, outside the box from {:?} to {:?}. Remove it, or make the \
                 box larger or periodic.",
                self.lower, self.upper
            );
            return Error::new(ErrorKind::OutOfBounds, message);
        }
        let message = format!(
            "{name} is at {point:?}, which is not finite. Remove it, or take shorter steps."
        );
        Error::new(ErrorKind::InvalidArgument, message)
    }
}
