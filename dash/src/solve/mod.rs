//! Krylov solvers whose iterations and bits do not depend on the number of units.
//!
//! All that they do to a vector is done element by element, and all their sums are exact.

mod cg;
mod gmres;
mod outcome;
mod preconditioners;
mod run;

use dart::internal::EnterExt;
use dart::{Context, Result};
pub use outcome::{Convergence, SolveError, SolveErrorKind};
pub use preconditioners::{Chebyshev, Jacobi, unpreconditioned};

use self::run::SolverRun;

/// Solves `A x = b` by conjugate gradients or by restarted GMRES.
///
/// A vector is each unit's part as a slice, in any distribution. The *operator* is a closure that
/// sets its second argument to `A` times its first. The *preconditioner* is another, which
/// approximates the inverse. Both may call collectives. If their bits are the same on any number of
/// units, as those of [`multiply_slice`](crate::SparseMatrix::multiply_slice), [`Jacobi`] and
/// [`Chebyshev`] are, so are the iterations, the residuals and the solution.
///
/// ```
/// use dash::{Array, Jacobi, Solver, SparseMatrix};
///
/// dash::run_in_process(2, |ctx| {
///     let mut x = Array::<f64>::new(ctx.team(), "x", 3)?;
///     let entry = |i: usize, j: usize| (i, j, if i == j { 2.0 } else { -1.0 });
///     let row = |i: usize| (i.saturating_sub(1)..3.min(i + 2)).map(move |j| entry(i, j));
///     let a = SparseMatrix::from_triplets(ctx, "a", [3, 3], x.local_indices().flat_map(row))?;
///     let b = vec![2.0; x.local().len()];
///
///     let jacobi = Jacobi::of(ctx, &a)?;
///     let solved = Solver::new().tolerance(1e-12).cg(
///         ctx,
///         |x, y| a.multiply_slice(ctx, x, y),
///         |r, z| jacobi.apply(r, z),
///         &b,
///         x.local_mut(),
///     )?;
///     assert_eq!(solved.iterations(), 2);
///     assert_eq!(x.to_vec(ctx)?, [3.0, 4.0, 3.0]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is solved until `cg` or `gmres`"]
pub struct Solver {
    tolerance: f64,
    absolute_tolerance: f64,
    max_iterations: usize,
    restart: usize,
}

impl Default for Solver {
    fn default() -> Self {
        Self::new()
    }
}

impl Solver {
    /// The default settings. All units must solve with the same. Local.
    pub fn new() -> Self {
        Solver {
            tolerance: 1e-8,
            absolute_tolerance: 0.0,
            max_iterations: 10_000,
            restart: 30,
        }
    }

    /// Stops once the norm of `b - A x` is at most this times that of `b`. By default 1e-8. Local.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Also stops once that norm is at most this. By default 0. Local.
    pub fn absolute_tolerance(self, absolute_tolerance: f64) -> Self {
        Self {
            absolute_tolerance,
            ..self
        }
    }

    /// Fails after so many iterations. By default 10,000. Local.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self {
            max_iterations,
            ..self
        }
    }

    /// The iterations after which GMRES starts anew. It keeps two vectors for each. By default 30.
    /// Local.
    pub fn restart(self, restart: usize) -> Self {
        Self { restart, ..self }
    }

    /// Conjugate gradients, for an operator and a preconditioner that are symmetric and positive
    /// definite. `x` comes with the first guess. Collective.
    ///
    /// The residual is updated from step to step, so near the limits of `f64` it may fall further
    /// than `b - A x` does. A failure is one on all units, and leaves the last iterate in `x`.
    #[track_caller]
    pub fn cg(
        &self,
        ctx: &Context,
        mut operator: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
        mut preconditioner: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
        b: &[f64],
        x: &mut [f64],
    ) -> std::result::Result<Convergence, SolveError> {
        let entered = ctx.enter("Solver::cg");
        let run = SolverRun::new(
            "Solver::cg",
            ctx,
            &entered,
            [&mut operator, &mut preconditioner],
        );
        run.solve(self, b, x, cg::iterate)
    }

    /// Restarted GMRES, for any operator. `x` comes with the first guess. Collective.
    ///
    /// The preconditioner is applied on the right, and may differ from call to call. The last
    /// residual is worked out from `x`. A failure is one on all units, and leaves the last iterate
    /// in `x`; after a NaN or a closure's error that is the one of the last restart.
    #[track_caller]
    pub fn gmres(
        &self,
        ctx: &Context,
        mut operator: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
        mut preconditioner: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
        b: &[f64],
        x: &mut [f64],
    ) -> std::result::Result<Convergence, SolveError> {
        let entered = ctx.enter("Solver::gmres");
        let run = SolverRun::new(
            "Solver::gmres",
            ctx,
            &entered,
            [&mut operator, &mut preconditioner],
        );
        run.solve(self, b, x, |run, b, x| {
            gmres::iterate(run, self.restart, b, x)
        })
    }
}
