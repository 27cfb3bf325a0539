//! How a solve ends.

use std::fmt;

use dart::Error;

/// A solve that has reached its tolerance. It is the same on all units, and its methods are local.
/// [`Solver`](crate::Solver) has an example.
#[derive(Clone, Debug, PartialEq)]
pub struct Convergence {
    pub(super) residuals: Vec<f64>,
}

impl Convergence {
    /// The number of iterations.
    pub fn iterations(&self) -> usize {
        self.residuals.len() - 1
    }

    /// The norm of the residual at the start, and after each iteration.
    pub fn residuals(&self) -> &[f64] {
        &self.residuals
    }
}

/// Why a solve has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SolveErrorKind {
    /// The method cannot go on: for conjugate gradients something is not positive definite, and for
    /// GMRES it is singular.
    Breakdown,
    /// A NaN or an infinity has turned up.
    NotFinite,
    /// The iterations have run out.
    NoConvergence,
    /// An argument was refused, or a closure or a unit has failed. The [`Error`] has the kind.
    Interrupted,
}

/// A solve that has failed, with the history of its residual. `?` turns it into an [`Error`] of the
/// same kind, whose message has the first and the last residuals. Its methods are local.
///
/// ```
/// use dash::{SolveErrorKind, Solver, unpreconditioned};
///
/// dash::run_in_process(2, |ctx| {
///     let negate = |x: &[f64], y: &mut [f64]| Ok(y[0] = -x[0]);
///     let outcome = Solver::new().cg(ctx, negate, unpreconditioned, &[1.0], &mut [0.0]);
///     let error = outcome.unwrap_err();
///     assert_eq!(error.kind(), SolveErrorKind::Breakdown);
///     assert_eq!(error.residuals(), [2f64.sqrt()]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct SolveError {
    pub(super) kind: SolveErrorKind,
    pub(super) residuals: Vec<f64>,
    pub(super) error: Error,
}

impl SolveError {
    /// What has gone wrong.
    pub fn kind(&self) -> SolveErrorKind {
        self.kind
    }

    /// The norm of the residual at the start, and after each iteration that was finished.
    pub fn residuals(&self) -> &[f64] {
        &self.residuals
    }
}

impl From<SolveError> for Error {
    fn from(failure: SolveError) -> Self {
        failure.error
    }
}

impl fmt::Display for SolveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl fmt::Debug for SolveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl std::error::Error for SolveError {}
