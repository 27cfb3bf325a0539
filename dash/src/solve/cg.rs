//! Preconditioned conjugate gradients, with two exchanges among all units an iteration.

use super::SolveErrorKind::Breakdown;
use super::run::{NOT_FINITE, SolverRun, Step, Stop};

pub(super) fn iterate(run: &mut SolverRun<'_>, b: &[f64], x: &mut [f64]) -> Step<()> {
    let mut residual = vec![0.0; b.len()];
    let mut direction = vec![0.0; b.len()];
    // The preconditioned residual, and then the operator times the direction.
    let mut image = vec![0.0; b.len()];
    let mut last_rho = f64::INFINITY;
    run.residual(b, x, &mut residual);
    loop {
        run.precondition(&residual, &mut image);
        let sums = run.dots(&[[&residual, &residual], [&residual, &image]], run.scale)?;
        run.record(sums[0].sqrt() / run.scale);
        if run.has_converged()? {
            return Ok(());
        }
        let rho = positive(
            sums[1],
            "the preconditioner is not positive definite. Use another, or `gmres`.",
        )?;
        let beta = rho / last_rho;
        last_rho = rho;
        run.update(&mut direction, &image, |p, z| z + beta * p);

        run.multiply(&direction, &mut image);
        let curvature = positive(
            run.dots(&[[&direction, &image]], run.scale)?[0],
            "the operator is not positive definite. Fix its null space, or use `gmres`.",
        )?;
        let alpha = rho / curvature;
        if !alpha.is_finite() {
            return Err(NOT_FINITE);
        }
        run.update(x, &direction, |x, p| x + alpha * p);
        run.update(&mut residual, &image, |r, q| r - alpha * q);
    }
}

fn positive(value: f64, otherwise: &'static str) -> Step<f64> {
    if !value.is_finite() {
        Err(NOT_FINITE)
    } else if value <= 0.0 {
        Err(Stop::Failed(Breakdown, otherwise))
    } else {
        Ok(value)
    }
}
