//! Restarted, flexible GMRES.
//!
//! Each new vector is made orthogonal by classical Gram-Schmidt, twice. That is as accurate as the
//! modified form, and takes three exchanges however long the basis is.

use super::SolveErrorKind::Breakdown;
use super::run::{NOT_FINITE, SolverRun, Step, Stop};

/// A pivot this far below its column is what rounding has left of a zero.
const NEGLIGIBLE: f64 = 8.0 * f64::EPSILON;

const SINGULAR: Stop = Stop::Failed(
    Breakdown,
    "the operator or the preconditioner is singular, and the residual cannot fall further. Fix the \
     null space, or pass a right-hand side that the operator can reach.",
);

pub(super) fn iterate(
    run: &mut SolverRun<'_>,
    restart: usize,
    b: &[f64],
    x: &mut [f64],
) -> Step<()> {
    let mut basis = vec![vec![0.0; b.len()]];
    let mut directions: Vec<Vec<f64>> = Vec::new();
    loop {
        run.residual(b, x, &mut basis[0]);
        let norm = run.norm(&basis[0], run.scale)?;
        run.retract();
        run.record(norm);
        if run.has_converged()? {
            return Ok(());
        }
        basis[0].iter_mut().for_each(|element| *element /= norm);

        let mut problem = LeastSquares::new(norm);
        let mut is_singular = false;
        for step in 0..restart {
            if directions.len() == step {
                directions.push(vec![0.0; b.len()]);
                basis.push(vec![0.0; b.len()]);
            }
            let (earlier, later) = basis.split_at_mut(step + 1);
            run.precondition(&earlier[step], &mut directions[step]);
            run.multiply(&directions[step], &mut later[0]);
            let column = orthonormalise(run, earlier, &mut later[0])?;
            let Some(estimate) = problem.add(column) else {
                is_singular = true;
                break;
            };
            run.record(estimate);
            // The verdict that counts is that on the true residual.
            if !matches!(run.has_converged(), Ok(false)) {
                break;
            }
        }
        let weights = problem.solve();
        if !weights.iter().all(|weight| weight.is_finite()) {
            return Err(NOT_FINITE);
        }
        for (direction, &weight) in directions.iter().zip(&weights) {
            run.update(x, direction, |x, z| x + weight * z);
        }
        // After some progress, rounding may be all that has ended the basis.
        if is_singular && !problem.has_gained_on(norm) {
            return Err(SINGULAR);
        }
    }
}

/// Returns the parts of `vector` along the `basis`, and then the norm of the rest.
fn orthonormalise(
    run: &mut SolverRun<'_>,
    basis: &[Vec<f64>],
    vector: &mut [f64],
) -> Step<Vec<f64>> {
    let mut column = vec![0.0; basis.len()];
    for _ in 0..2 {
        let pairs = Vec::from_iter(basis.iter().map(|earlier| [&earlier[..], &*vector]));
        let parts = run.dots(&pairs, 1.0)?;
        for ((earlier, part), total) in basis.iter().zip(parts).zip(&mut column) {
            run.update(vector, earlier, |w, v| w - part * v);
            *total += part;
        }
    }
    // The parts tell the operator's magnitude, which may be beyond the range of squares.
    let largest = column
        .iter()
        .fold(0.0, |largest, part| part.abs().max(largest));
    let is_extreme = largest.is_normal() && !(1e-100..1e100).contains(&largest);
    let norm = run.norm(vector, if is_extreme { 1.0 / largest } else { 1.0 })?;
    if !norm.is_finite() {
        return Err(NOT_FINITE);
    }
    if norm > 0.0 {
        vector.iter_mut().for_each(|element| *element /= norm);
    }
    column.push(norm);
    Ok(column)
}

/// The Hessenberg matrix of a cycle, which Givens rotations keep triangular.
struct LeastSquares {
    columns: Vec<Vec<f64>>,
    /// The cosine and the sine of each.
    rotations: Vec<(f64, f64)>,
    /// The rotated right-hand side. Its last element is the residual.
    rhs: Vec<f64>,
}

impl LeastSquares {
    fn new(norm: f64) -> Self {
        LeastSquares {
            columns: Vec::new(),
            rotations: Vec::new(),
            rhs: vec![norm],
        }
    }

    /// Returns the new residual, or `None` if the column depends on the earlier ones.
    fn add(&mut self, mut column: Vec<f64>) -> Option<f64> {
        let last = self.columns.len();
        let whole = column.iter().fold(0.0, |whole, &part| length(whole, part));
        for (row, &(cosine, sine)) in self.rotations.iter().enumerate() {
            let upper = cosine * column[row] + sine * column[row + 1];
            column[row + 1] = cosine * column[row + 1] - sine * column[row];
            column[row] = upper;
        }
        let pivot = length(column[last], column[last + 1]);
        if pivot <= NEGLIGIBLE * whole {
            return None;
        }
        let cosine = column[last] / pivot;
        let sine = column[last + 1] / pivot;
        column[last] = pivot;
        self.columns.push(column);
        self.rotations.push((cosine, sine));
        self.rhs.push(-sine * self.rhs[last]);
        self.rhs[last] *= cosine;
        Some(self.rhs[last + 1].abs())
    }

    fn has_gained_on(&self, norm: f64) -> bool {
        self.rhs[self.columns.len()].abs() < norm / 2.0
    }

    /// The weight of each direction.
    fn solve(&self) -> Vec<f64> {
        let mut weights = self.rhs[..self.columns.len()].to_vec();
        for (number, column) in self.columns.iter().enumerate().rev() {
            weights[number] /= column[number];
            for row in 0..number {
                weights[row] -= column[row] * weights[number];
            }
        }
        weights
    }
}

/// `hypot` from operations that round alike on every system, so that all units decide alike.
fn length(a: f64, b: f64) -> f64 {
    let larger = a.abs().max(b.abs());
    if larger == 0.0 {
        return 0.0;
    }
    let ratio = a.abs().min(b.abs()) / larger;
    larger * (1.0 + ratio * ratio).sqrt()
}
