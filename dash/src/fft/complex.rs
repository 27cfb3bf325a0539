//! The transform of complex arrays.

use std::fmt::{self, Debug};

use dart::internal::EnterExt;
use dart::{Context, Result, Team};
use num_complex::Complex;

use super::FftFloat;
use super::stages::{FftDirection, Stages, default_grid, first_pattern};
use crate::{NArray, Pattern};

/// A plan for Fourier transforms over all `N` axes of complex arrays, as NumPy's `fftn` and `ifftn`
/// make them.
///
/// The spectrum has its indices in the natural order, but another pattern, which saves moving it
/// back. Any extents and any number of units will do. From its first use the plan holds a unit's
/// part of an array once for slabs, and twice for pencils.
///
/// ```
/// use dash::{Complex, Fft, Matrix};
///
/// dash::run_in_process(3, |ctx| {
///     let mut fft = Fft::<f64, 2>::new(ctx.team(), [4, 5])?;
///     let mut wave = Matrix::with_pattern(ctx.team(), "wave", fft.pattern().clone())?;
///     let mut spectrum =
///         Matrix::with_pattern(ctx.team(), "spectrum", fft.spectrum_pattern().clone())?;
///     dash::generate(ctx, &mut wave, |[i, _]| Complex::i().powi(i as i32))?;
///     fft.forward(ctx, &wave, &mut spectrum)?;
///     assert_eq!(
///         dash::find_if(ctx, &spectrum, |z| z.norm() > 1e-9)?,
///         Some([1, 0])
///     );
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct Fft<T, const N: usize>(Stages<T, N>);

impl<T: FftFloat, const N: usize> Fft<T, N> {
    /// Plans for arrays of `shape`: on slabs if the first two axes each have an index for every
    /// unit, and else on pencils. Local.
    pub fn new(team: &Team, shape: [usize; N]) -> Result<Self> {
        const { assert!(N >= 2, "a distributed transform needs at least two axes") };
        Self::with_grid(team, shape, default_grid(shape, team.size()))
    }

    /// Plans on a unit grid that leaves the last axis whole: `[p, 1, 1]` gives slabs, and
    /// `[p, q, 1]` pencils. Local.
    pub fn with_grid(team: &Team, shape: [usize; N], grid: [usize; N]) -> Result<Self> {
        Stages::new(team, first_pattern(team, shape, grid)?, N).map(Self)
    }

    /// The pattern of an array that is to be transformed. Local.
    pub fn pattern(&self) -> &Pattern<N> {
        self.0.first()
    }

    /// The pattern of its spectrum. Local.
    pub fn spectrum_pattern(&self) -> &Pattern<N> {
        self.0.last()
    }

    /// Sets `spectrum` to the transform of `input`, with a negative exponent and unscaled.
    /// Collective.
    #[track_caller]
    pub fn forward(
        &mut self,
        ctx: &Context,
        input: &NArray<Complex<T>, N>,
        spectrum: &mut NArray<Complex<T>, N>,
    ) -> Result<()> {
        let _entered = ctx.enter("Fft::forward");
        let op = "Fft::forward";
        let patterns = [self.0.first().clone(), self.0.last().clone()];
        self.0.agree(
            op,
            ctx,
            (input, spectrum),
            patterns,
            (FftDirection::Forward, false),
        )?;
        let input = input.local();
        let load = |_: &mut _, first, slabs: &mut [Complex<T>]| {
            slabs.copy_from_slice(&input[first..][..slabs.len()])
        };
        self.0
            .run(
                op,
                ctx,
                FftDirection::Forward,
                &load,
                Some(spectrum.local_mut()),
            )
            .map(drop)
    }

    /// Undoes [`Self::forward`]: the exponent is positive, and the result is divided by the number
    /// of elements. Collective.
    #[track_caller]
    pub fn inverse(
        &mut self,
        ctx: &Context,
        spectrum: &NArray<Complex<T>, N>,
        output: &mut NArray<Complex<T>, N>,
    ) -> Result<()> {
        let _entered = ctx.enter("Fft::inverse");
        let op = "Fft::inverse";
        let patterns = [self.0.last().clone(), self.0.first().clone()];
        self.0.agree(
            op,
            ctx,
            (spectrum, output),
            patterns,
            (FftDirection::Inverse, false),
        )?;
        let spectrum = spectrum.local();
        let len = output.len();
        let load = |_: &mut _, first, slabs: &mut [Complex<T>]| {
            copy_divided(&spectrum[first..], slabs, len)
        };
        self.0
            .run(
                op,
                ctx,
                FftDirection::Inverse,
                &load,
                Some(output.local_mut()),
            )
            .map(drop)
    }
}

pub(super) fn copy_divided<T: FftFloat>(
    from: &[Complex<T>],
    to: &mut [Complex<T>],
    divisor: usize,
) {
    let factor = T::from_f64(1.0 / divisor as f64).expect("it is a float");
    to.iter_mut()
        .zip(from)
        .for_each(|(to, from)| *to = from * factor);
}

impl<T: FftFloat, const N: usize> Debug for Fft<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fft").field(self.pattern()).finish()
    }
}
