//! Which axes a call works along.

use std::fmt::{self, Display};

use dart::{Arg, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::Descriptor;

/// One axis, such as `0`, or several, such as `[0, 2]`. The trait is sealed.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut m = dash::Matrix::<i32>::new(ctx.team(), "m", [2, 3])?;
///     dash::generate(ctx, &mut m, |[i, j]| [[1, 2, 3], [6, 5, 4]][i][j])?;
///     let mut total = dash::Array::<i32>::new(ctx.team(), "total", 1)?;
///     dash::sum_axis(ctx, &m, [0, 1], &mut total)?;
///     assert_eq!(total.to_vec(ctx)?, [21]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub trait Axes: sealed::Listed {}

impl Axes for usize {}
impl<const K: usize> Axes for [usize; K] {}
impl Axes for &[usize] {}

pub(super) mod sealed {
    pub trait Listed {
        fn list(&self) -> &[usize];
    }

    impl Listed for usize {
        fn list(&self) -> &[usize] {
            std::slice::from_ref(self)
        }
    }

    impl<const K: usize> Listed for [usize; K] {
        fn list(&self) -> &[usize] {
            self
        }
    }

    impl Listed for &[usize] {
        fn list(&self) -> &[usize] {
            self
        }
    }
}

pub(super) struct ChosenAxes<'a>(pub &'a [usize]);

impl ChosenAxes<'_> {
    pub fn arg(&self) -> Arg<'_> {
        Arg::shown("axes", fingerprint(&self.0), self)
    }

    /// For each axis of `range`, whether it is chosen.
    pub fn of<const N: usize>(&self, range: &Descriptor<'_>) -> Result<[bool; N]> {
        let mut is_chosen = [false; N];
        for &axis in self.0 {
            let (kind, message) = match is_chosen.get_mut(axis) {
                Some(is_chosen @ false) => {
                    *is_chosen = true;
                    continue;
                }
                Some(true) => (
                    ErrorKind::InvalidArgument,
                    format!("axis {axis} of {range} is named twice. Name it once."),
                ),
                None => (
                    ErrorKind::OutOfBounds,
                    format!("{range} has no axis {axis}. Name one below {N}."),
                ),
            };
            return Err(Error::new(kind, message));
        }
        Ok(is_chosen)
    }
}

impl Display for ChosenAxes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}
