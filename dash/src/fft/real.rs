//! The transform of real arrays, which keeps half of the last axis.

use std::fmt::{self, Debug};
use std::sync::Arc;

use dart::internal::EnterExt;
use dart::{Context, Result, Team};
use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use super::FftFloat;
use super::complex::copy_divided;
use super::lines::{Scratch, for_slabs};
use super::stages::{FftDirection, Stages, default_grid, first_pattern};
use crate::{NArray, Pattern};

/// As [`Fft`](super::Fft) for real arrays, as NumPy's `rfftn` and `irfftn`: of a last axis of `n`,
/// the spectrum keeps the first `n / 2 + 1` indices. The plan holds a unit's part of the spectrum
/// up to twice.
///
/// ```
/// use dash::{Complex, Matrix, RealFft};
///
/// dash::run_in_process(2, |ctx| {
///     let mut fft = RealFft::<f64, 2>::new(ctx.team(), [4, 6])?;
///     let mut field = Matrix::with_pattern(ctx.team(), "field", fft.pattern().clone())?;
///     let mut spectrum =
///         Matrix::with_pattern(ctx.team(), "spectrum", fft.spectrum_pattern().clone())?;
///     dash::generate(ctx, &mut field, |[i, j]| (i + j) as f64)?;
///     fft.forward(ctx, &field, &mut spectrum)?;
///     assert_eq!(spectrum.shape(), [4, 4]);
///     // Only the mean is kept.
///     dash::for_each_indexed(ctx, &mut spectrum, |k, z| {
///         *z = if k == [0, 0] { *z } else { Complex::ZERO }
///     })?;
///     fft.inverse(ctx, &spectrum, &mut field)?;
///     assert!(dash::all_of(ctx, &field, |x| (x - 4.0).abs() < 1e-12)?);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct RealFft<T, const N: usize> {
    pattern: Pattern<N>,
    /// For all axes but the last.
    stages: Stages<T, N>,
    to_complex: Arc<dyn RealToComplex<T>>,
    to_real: Arc<dyn ComplexToReal<T>>,
}

impl<T: FftFloat, const N: usize> RealFft<T, N> {
    /// As [`Fft::new`](super::Fft::new), for real arrays of `shape`. Local.
    pub fn new(team: &Team, shape: [usize; N]) -> Result<Self> {
        const { assert!(N >= 2, "a distributed transform needs at least two axes") };
        Self::with_grid(team, shape, default_grid(shape, team.size()))
    }

    /// As [`Fft::with_grid`](super::Fft::with_grid). Local.
    pub fn with_grid(team: &Team, shape: [usize; N], grid: [usize; N]) -> Result<Self> {
        let pattern = first_pattern(team, shape, grid)?;
        let mut halved = shape;
        let mut planner = RealFftPlanner::new();
        halved[N - 1] = shape[N - 1] / 2 + 1;
        let stages = Stages::new(team, first_pattern(team, halved, grid)?, N - 1)?;
        let to_complex = planner.plan_fft_forward(shape[N - 1]);
        let to_real = planner.plan_fft_inverse(shape[N - 1]);
        Ok(Self {
            pattern,
            stages,
            to_complex,
            to_real,
        })
    }

    /// The pattern of a real array. Local.
    pub fn pattern(&self) -> &Pattern<N> {
        &self.pattern
    }

    /// The pattern of its spectrum. Local.
    pub fn spectrum_pattern(&self) -> &Pattern<N> {
        self.stages.last()
    }

    /// Sets `spectrum` to the transform of `input`, with a negative exponent and unscaled.
    /// Collective.
    #[track_caller]
    pub fn forward(
        &mut self,
        ctx: &Context,
        input: &NArray<T, N>,
        spectrum: &mut NArray<Complex<T>, N>,
    ) -> Result<()> {
        let _entered = ctx.enter("RealFft::forward");
        let op = "RealFft::forward";
        let patterns = [self.pattern.clone(), self.stages.last().clone()];
        self.stages.agree(
            op,
            ctx,
            (input, spectrum),
            patterns,
            (FftDirection::Forward, false),
        )?;
        let input = input.local();
        let kernel = &*self.to_complex;
        let load = |scratch: &mut Scratch<T>, first: usize, slabs: &mut [Complex<T>]| {
            let rows = input
                .chunks(kernel.len())
                .skip(first / kernel.complex_len());
            let mut copy = kernel.make_input_vec();
            for (row, out) in rows.zip(slabs.chunks_mut(kernel.complex_len())) {
                // The kernel overwrites its input.
                copy.copy_from_slice(row);
                kernel
                    .process_with_scratch(
                        &mut copy,
                        out,
                        scratch.for_kernel(kernel.get_scratch_len()),
                    )
                    .expect("the lengths fit");
            }
        };
        self.stages
            .run(
                op,
                ctx,
                FftDirection::Forward,
                &load,
                Some(spectrum.local_mut()),
            )
            .map(drop)
    }

    /// Undoes [`Self::forward`]. What no real array's spectrum could have is ignored, as NumPy
    /// does. Collective.
    #[track_caller]
    pub fn inverse(
        &mut self,
        ctx: &Context,
        spectrum: &NArray<Complex<T>, N>,
        output: &mut NArray<T, N>,
    ) -> Result<()> {
        let _entered = ctx.enter("RealFft::inverse");
        let op = "RealFft::inverse";
        let patterns = [self.stages.last().clone(), self.pattern.clone()];
        self.stages.agree(
            op,
            ctx,
            (spectrum, output),
            patterns,
            (FftDirection::Inverse, true),
        )?;
        let spectrum = spectrum.local();
        let len = output.len();
        let kernel = &*self.to_real;
        let load = |_: &mut _, first, slabs: &mut [Complex<T>]| {
            copy_divided(&spectrum[first..], slabs, len)
        };
        let halves = &*self
            .stages
            .run(op, ctx, FftDirection::Inverse, &load, None)?;
        for_slabs(
            ctx,
            output.local_mut(),
            kernel.len(),
            |scratch, first, rows| {
                let mut copy = kernel.make_input_vec();
                for (half, out) in halves
                    .chunks(copy.len())
                    .skip(first)
                    .zip(rows.chunks_mut(kernel.len()))
                {
                    copy.copy_from_slice(half);
                    copy[0].im = T::zero();
                    copy[if kernel.len() % 2 == 0 {
                        kernel.len() / 2
                    } else {
                        0
                    }]
                    .im = T::zero();
                    kernel
                        .process_with_scratch(
                            &mut copy,
                            out,
                            scratch.for_kernel(kernel.get_scratch_len()),
                        )
                        .expect("the lengths fit");
                }
            },
        );
        Ok(())
    }
}

impl<T: FftFloat, const N: usize> Debug for RealFft<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RealFft").field(&self.pattern).finish()
    }
}
