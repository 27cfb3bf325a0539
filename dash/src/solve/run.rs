//! What the methods share: the program's closures, exact sums, and the verdict on each residual.

use dart::internal::{Entered, Workers};
use dart::{Arg, Call, Context, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::internal::exact_dots;
use rayon::prelude::*;

use super::{Convergence, SolveError, SolveErrorKind, Solver};

/// The residuals that an error's message shows after the first.
const SHOWN_RESIDUALS: usize = 5;
/// The elements of a vector that a thread takes at a time.
const PIECE: usize = 4096;

pub(super) type Closure<'a> = &'a mut dyn FnMut(&[f64], &mut [f64]) -> Result<()>;

/// Why a method has stopped early.
pub(super) enum Stop {
    /// With the cause and the cure.
    Failed(SolveErrorKind, &'static str),
    Interrupted(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Stop::Interrupted(error)
    }
}

pub(super) type Step<T> = std::result::Result<T, Stop>;

pub(super) const NOT_FINITE: Stop = Stop::Failed(
    SolveErrorKind::NotFinite,
    "a NaN or an infinity has turned up. Look for it in the first guess, the operator and the \
     preconditioner.",
);

/// One solve.
pub(super) struct SolverRun<'a> {
    name: &'static str,
    ctx: &'a Context,
    entered: &'a Entered<'a>,
    /// The operator and the preconditioner.
    closures: [Closure<'a>; 2],
    /// A closure's error on this unit. The next sum tells the others, and no closure runs till then.
    setback: Result<()>,
    /// A power of two that brings `b` near 1, so that squares neither overflow nor vanish.
    pub scale: f64,
    goal: f64,
    max_iterations: usize,
    residuals: Vec<f64>,
}

impl<'a> SolverRun<'a> {
    pub fn new(
        name: &'static str,
        ctx: &'a Context,
        entered: &'a Entered<'a>,
        closures: [Closure<'a>; 2],
    ) -> Self {
        SolverRun {
            name,
            ctx,
            entered,
            closures,
            setback: Ok(()),
            scale: 1.0,
            goal: 0.0,
            max_iterations: 0,
            residuals: Vec::new(),
        }
    }

    pub fn solve(
        mut self,
        settings: &Solver,
        b: &[f64],
        x: &mut [f64],
        method: impl FnOnce(&mut Self, &[f64], &mut [f64]) -> Step<()>,
    ) -> std::result::Result<Convergence, SolveError> {
        let outcome = self.begin(settings, b, x.len()).and_then(|norm| {
            if norm > 0.0 {
                return method(&mut self, b, x);
            }
            x.fill(0.0);
            self.residuals.push(0.0);
            Ok(())
        });
        let (kind, error) = match outcome {
            Ok(()) => {
                return Ok(Convergence {
                    residuals: self.residuals,
                });
            }
            Err(Stop::Failed(kind, cause)) => (kind, self.explain(kind, cause)),
            Err(Stop::Interrupted(error)) => (SolveErrorKind::Interrupted, error),
        };
        Err(SolveError {
            kind,
            residuals: self.residuals,
            error,
        })
    }

    /// Agrees on the settings, and returns the norm of `b`.
    fn begin(&mut self, settings: &Solver, b: &[f64], unknowns: usize) -> Step<f64> {
        let shown = format!("{settings:?}");
        let args = [Arg::shown("settings", fingerprint(&shown), &shown)];
        // The bits order the magnitudes, with NaNs last.
        let largest = b
            .iter()
            .map(|value| value.abs().to_bits())
            .max()
            .unwrap_or(0);
        let local = self.check(settings, b.len(), unknowns).map(|()| largest);
        let largest = Call::new(self.name, &args).reduce(self.ctx, local, u64::max)?;
        if !f64::from_bits(largest).is_finite() {
            let cause = "the right-hand side holds a NaN or an infinity. Pass a finite one.";
            return Err(Stop::Failed(SolveErrorKind::NotFinite, cause));
        }
        let exponent = (largest >> 52).clamp(1, 2045);
        self.scale = f64::from_bits((2046 - exponent) << 52);
        let norm = self.norm(b, self.scale)?;
        self.goal = settings.absolute_tolerance.max(settings.tolerance * norm);
        self.max_iterations = settings.max_iterations;
        Ok(norm)
    }

    fn check(&self, settings: &Solver, equations: usize, unknowns: usize) -> Result<()> {
        let flaw = if equations != unknowns {
            let unit = self.ctx.team().unit();
            format!(
                "unit {unit} passed {equations} elements of b, but {unknowns} of x. Spread them alike."
            )
        } else if !(settings.tolerance >= 0.0 && settings.absolute_tolerance >= 0.0) {
            format!("a tolerance of {settings:?} is negative or a NaN. Pass at least 0.")
        } else if settings.restart == 0 {
            "the restart is after 0 iterations. Pass at least 1.".into()
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidArgument, flaw))
    }

    fn explain(&self, kind: SolveErrorKind, cause: &str) -> Error {
        let iterations = self.residuals.len().saturating_sub(1);
        let mut message = format!(
            "{} on context {}, after {iterations} iterations: {cause}",
            self.name,
            self.ctx.id()
        );
        if let [first, later @ ..] = &self.residuals[..] {
            let skipped = later.len().saturating_sub(SHOWN_RESIDUALS);
            message += &format!(
                " The goal is {:.3e}, and the residuals were {first:.3e}",
                self.goal
            );
            if skipped > 0 {
                message += ", ...";
            }
            for residual in &later[skipped..] {
                message += &format!(", {residual:.3e}");
            }
            message += ".";
        }
        let kind = match kind {
            SolveErrorKind::Breakdown => ErrorKind::Breakdown,
            SolveErrorKind::NotFinite => ErrorKind::NotFinite,
            SolveErrorKind::NoConvergence => ErrorKind::NoConvergence,
            SolveErrorKind::Interrupted => unreachable!("an interruption brings its own error"),
        };
        Error::new(kind, message)
    }

    fn call(&mut self, closure: usize, input: &[f64], output: &mut [f64]) {
        if self.setback.is_ok() {
            self.setback = self.entered.lend(|| self.closures[closure](input, output));
        }
    }

    pub fn multiply(&mut self, x: &[f64], y: &mut [f64]) {
        self.call(0, x, y);
    }

    pub fn precondition(&mut self, r: &[f64], z: &mut [f64]) {
        self.call(1, r, z);
    }

    /// Sets `r` to `b - A x`.
    pub fn residual(&mut self, b: &[f64], x: &[f64], r: &mut [f64]) {
        self.multiply(x, r);
        self.update(r, b, |r, b| b - r);
    }

    /// The dot products of the vectors, each times `scale`. Collective.
    pub fn dots(&mut self, pairs: &[[&[f64]; 2]], scale: f64) -> Result<Vec<f64>> {
        let pairs = self.setback.clone().map(|()| pairs);
        exact_dots(self.ctx, &Call::new(self.name, &[]), pairs, scale)
    }

    /// `scale` is near one over the norm, as far as that is known. Collective.
    pub fn norm(&mut self, vector: &[f64], scale: f64) -> Result<f64> {
        Ok(self.dots(&[[vector, vector]], scale)?[0].sqrt() / scale)
    }

    /// Sets each element of `target` to `f` of it and of the `source`'s.
    pub fn update(&self, target: &mut [f64], source: &[f64], f: impl Fn(f64, f64) -> f64 + Sync) {
        let piece = |(target, source): (&mut [f64], &[f64])| {
            for (target, &source) in target.iter_mut().zip(source) {
                *target = f(*target, source);
            }
        };
        let workers = Workers::of(self.ctx, target.len());
        if workers.is_parallel() {
            workers.run(|| {
                target
                    .par_chunks_mut(PIECE)
                    .zip(source.par_chunks(PIECE))
                    .for_each(piece)
            });
        } else {
            piece((target, source));
        }
    }

    /// Notes the residual of one more iteration, or of the first guess.
    pub fn record(&mut self, residual: f64) {
        self.residuals.push(residual);
    }

    /// Takes back the last residual, which was an estimate.
    pub fn retract(&mut self) {
        self.residuals.pop();
    }

    /// Whether the last residual meets the goal. It fails if no further iteration may be made.
    pub fn has_converged(&self) -> Step<bool> {
        match self.residuals.last() {
            Some(residual) if !residual.is_finite() => Err(NOT_FINITE),
            Some(&residual) if residual <= self.goal => Ok(true),
            _ if self.residuals.len() > self.max_iterations => Err(Stop::Failed(
                SolveErrorKind::NoConvergence,
                "it has not converged. Raise `max_iterations` or the tolerance, or use a better \
                 preconditioner.",
            )),
            _ => Ok(false),
        }
    }
}
