//! The preconditioners that do not depend on who owns what.

use dart::internal::{CallExt, ContextExt, EnterExt};
use dart::{Arg, Call, Context, Error, ErrorKind, Result, fingerprint};

use crate::SparseMatrix;

/// By default a polynomial damps the eigenvalues down to this fraction of the largest.
const LOWEST_DAMPED: f64 = 1.0 / 30.0;

/// The preconditioner that changes nothing: it copies `r` to `z`. Local.
/// [`SolveError`](crate::SolveError) has an example.
pub fn unpreconditioned(r: &[f64], z: &mut [f64]) -> Result<()> {
    check_lens(r.len(), r, z)?;
    z.copy_from_slice(r);
    Ok(())
}

fn check_lens(len: usize, r: &[f64], z: &[f64]) -> Result<()> {
    if r.len() == len && z.len() == len {
        return Ok(());
    }
    let message = format!(
        "a preconditioner for {len} elements got {} and {}. Make it for this operator.",
        r.len(),
        z.len()
    );
    Err(Error::new(ErrorKind::InvalidArgument, message))
}

/// The preconditioner that divides by the diagonal. [`Solver`](crate::Solver) has an example.
#[derive(Clone, Debug)]
pub struct Jacobi {
    inverses: Vec<f64>,
}

impl Jacobi {
    /// For an operator of whose diagonal this unit has this part. Collective: a zero, or an element
    /// that is not finite, is an error on all units.
    #[track_caller]
    pub fn new(ctx: &Context, diagonal: &[f64]) -> Result<Self> {
        let _entered = ctx.enter("Jacobi::new");
        let unit = ctx.team().unit();
        let jacobi = Self::invert(diagonal, &|offset| {
            format!("element {offset} of unit {unit}")
        });
        Call::new("Jacobi::new", &[]).agree(ctx, jacobi)
    }

    /// As [`Jacobi::new`], for a matrix whose rows and columns have one pattern. Collective.
    #[track_caller]
    pub fn of(ctx: &Context, matrix: &SparseMatrix<f64>) -> Result<Self> {
        let _entered = ctx.enter("Jacobi::of");
        let unit = ctx.team().unit();
        let name = |offset| {
            let row = matrix.global_column(offset);
            format!("row {row} of matrix {}, on unit {unit}", matrix.id())
        };
        let jacobi = ctx
            .expect_team(matrix.team(), matrix.id())
            .and_then(|()| matrix.expect_one_pattern())
            .and_then(|()| Self::invert(&matrix.local_diagonal(), &name));
        Call::new("Jacobi::of", &[matrix.arg()]).agree(ctx, jacobi)
    }

    fn invert(diagonal: &[f64], name: &dyn Fn(usize) -> String) -> Result<Self> {
        let inverses = Vec::from_iter(diagonal.iter().map(|element| 1.0 / element));
        let is_unfit = |inverse: &f64| !inverse.is_finite() || *inverse == 0.0;
        let Some(offset) = inverses.iter().position(is_unfit) else {
            return Ok(Self { inverses });
        };
        let message = format!(
            "the diagonal is {} at {}, and Jacobi divides by it. Fix that row, or use another \
             preconditioner.",
            diagonal[offset],
            name(offset)
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// Sets `z` to `r` over the diagonal. Local.
    pub fn apply(&self, r: &[f64], z: &mut [f64]) -> Result<()> {
        check_lens(self.inverses.len(), r, z)?;
        for ((z, r), inverse) in z.iter_mut().zip(r).zip(&self.inverses) {
            *z = r * inverse;
        }
        Ok(())
    }
}

/// A polynomial in the Jacobi-scaled operator, as a preconditioner or a smoother. It trades the
/// solver's exchanges among all units for products, which involve only neighbours.
///
/// ```
/// use dash::{Array, Chebyshev, Solver, SparseMatrix};
///
/// dash::run_in_process(2, |ctx| {
///     let mut x = Array::<f64>::new(ctx.team(), "x", 80)?;
///     let entry = |i: usize, j: usize| (i, j, if i == j { 2.0 } else { -1.0 });
///     let row = |i: usize| (i.saturating_sub(1)..80.min(i + 2)).map(move |j| entry(i, j));
///     let a = SparseMatrix::from_triplets(ctx, "a", [80; 2], x.local_indices().flat_map(row))?;
///     let operator = |x: &[f64], y: &mut [f64]| a.multiply_slice(ctx, x, y);
///
///     let mut chebyshev = Chebyshev::of(ctx, &a, 4)?;
///     let preconditioner = |r: &[f64], z: &mut [f64]| chebyshev.apply(operator, r, z);
///     let solved = Solver::new().cg(ctx, operator, preconditioner, &[1.0; 40], x.local_mut())?;
///     assert!(solved.iterations() < 25);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Chebyshev {
    jacobi: Jacobi,
    eigenvalues: [f64; 2],
    degree: usize,
    step: Vec<f64>,
    product: Vec<f64>,
}

impl Chebyshev {
    /// The polynomial of this `degree` that is best between two `eigenvalues` of the operator over
    /// its diagonal. The upper one must be at least the largest. Collective.
    #[track_caller]
    pub fn new(
        ctx: &Context,
        jacobi: Jacobi,
        eigenvalues: [f64; 2],
        degree: usize,
    ) -> Result<Self> {
        let _entered = ctx.enter("Chebyshev::new");
        let [lowest, highest] = eigenvalues;
        let shown = format!("{eigenvalues:?}");
        let args = [
            Arg::shown("eigenvalues", fingerprint(&shown), &shown),
            Arg::number("degree", degree as u64),
        ];
        let valid = if 0.0 < lowest && lowest < highest && highest.is_finite() {
            Ok(())
        } else {
            let message = format!(
                "the eigenvalues of a Chebyshev polynomial are {shown}. Pass two that are finite \
                 and positive, the lower one first."
            );
            Err(Error::new(ErrorKind::InvalidArgument, message))
        };
        Call::new("Chebyshev::new", &args).check(ctx, valid)?;
        let len = jacobi.inverses.len();
        Ok(Self {
            jacobi,
            eigenvalues,
            degree,
            step: vec![0.0; len],
            product: vec![0.0; len],
        })
    }

    /// For a symmetric positive definite matrix. It takes Gershgorin's bound as the upper
    /// eigenvalue, which is always safe, and a thirtieth of that as the lower one. Collective.
    #[track_caller]
    pub fn of(ctx: &Context, matrix: &SparseMatrix<f64>, degree: usize) -> Result<Self> {
        let _entered = ctx.enter("Chebyshev::of");
        let jacobi = Jacobi::of(ctx, matrix)?;
        let mut terms = Vec::new();
        // The bits order the magnitudes, with NaNs last.
        let mut highest = 1f64.to_bits();
        for (offset, inverse) in jacobi.inverses.iter().enumerate() {
            matrix.row_in_order(offset, &mut terms);
            let sum: f64 = terms.iter().map(|(_, value)| value.abs()).sum();
            highest = highest.max((sum * inverse).abs().to_bits());
        }
        let highest = f64::from_bits(ctx.all_reduce(highest, u64::max)?);
        // The bound may be an eigenvalue, at which a polynomial of odd degree is near zero.
        let highest = 1.01 * highest;
        Self::new(ctx, jacobi, [LOWEST_DAMPED * highest, highest], degree)
    }

    /// Sets `z` to the polynomial times `r`, with as many calls of `operator` as its degree.
    /// Collective as far as those are.
    pub fn apply(
        &mut self,
        mut operator: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
        r: &[f64],
        z: &mut [f64],
    ) -> Result<()> {
        let [lowest, highest] = self.eigenvalues;
        let centre = (highest + lowest) / 2.0;
        let radius = (highest - lowest) / 2.0;
        self.jacobi.apply(r, z)?;
        for (z, step) in z.iter_mut().zip(&mut self.step) {
            *z /= centre;
            *step = *z;
        }
        let mut rho = radius / centre;
        for _ in 0..self.degree {
            operator(z, &mut self.product)?;
            let next_rho = 1.0 / (2.0 * centre / radius - rho);
            let kept = next_rho * rho;
            let gain = 2.0 * next_rho / radius;
            for n in 0..z.len() {
                let scaled = (r[n] - self.product[n]) * self.jacobi.inverses[n];
                self.step[n] = kept * self.step[n] + gain * scaled;
                z[n] += self.step[n];
            }
            rho = next_rho;
        }
        Ok(())
    }
}
