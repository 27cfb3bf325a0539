//! Fourier transforms: against NumPy's, against their definition, and there and back.

use std::path::Path;

use dash::io::Npy;
use dash::{Complex, Context, ErrorKind, Fft, NArray, Random, RealFft, Result};

use crate::harness::Case;
use crate::io::python::{numpy, python};
use crate::io::support::{assert_fails, in_scratch, once};
use crate::support::samples::position_of;
use crate::support::seeded::{for_seeds, indices};

pub const CASES: &[Case] = &[
    case!(agree_with_numpy, units = [4], needs = numpy),
    case!(
        any_size_and_grid_follows_the_definition,
        units = [1, 3, 4, 6],
        hosts = ["2,2,1:round-robin"],
        env = [("DASH_THREADS", "2")]
    ),
];

fn draw<const N: usize>(index: [usize; N], shape: [usize; N]) -> Complex<f64> {
    let mut random = Random::new(5, position_of(index, shape));
    Complex::new(random.normal(), random.normal())
}

/// Makes both kinds of transform and their inverses, and returns the complex spectrum. It saves all
/// in `dir`, if there is one.
fn there_and_back<const N: usize>(
    ctx: &Context,
    shape: [usize; N],
    grid: [usize; N],
    dir: Option<&Path>,
) -> Result<Vec<Complex<f64>>> {
    let (team, file) = (ctx.team(), |name: &str| {
        dir.map(|dir| Npy::new(dir.join(format!("{shape:?}-{name}.npy"))))
    });
    let (mut fft, mut real_fft) = (
        Fft::with_grid(team, shape, grid)?,
        RealFft::with_grid(team, shape, grid)?,
    );
    let mut input = NArray::with_pattern(team, "input", fft.pattern().clone())?;
    let mut reals = NArray::with_pattern(team, "reals", real_fft.pattern().clone())?;
    let mut spectrum = NArray::with_pattern(team, "spectrum", fft.spectrum_pattern().clone())?;
    let mut half = NArray::with_pattern(team, "half", real_fft.spectrum_pattern().clone())?;
    dash::generate(ctx, &mut input, |index| draw(index, shape))?;
    dash::transform(ctx, &input, &mut reals, |z| z.re)?;
    fft.forward(ctx, &input, &mut spectrum)?;
    real_fft.forward(ctx, &reals, &mut half)?;
    for (name, array) in [
        ("complex-input", &input),
        ("complex-spectrum", &spectrum),
        ("real-spectrum", &half),
    ] {
        file(name).map_or(Ok(()), |file| file.write(ctx, array))?;
    }
    file("real-input").map_or(Ok(()), |file| file.write(ctx, &reals))?;

    let all = spectrum.to_vec(ctx)?;
    let of_real_part = |k: [usize; N]| {
        let opposite = std::array::from_fn(|axis| (shape[axis] - k[axis]) % shape[axis]);
        (all[position_of(k, shape)] + all[position_of(opposite, shape)].conj()) / 2.0
    };
    assert!(
        half.local_indices()
            .zip(half.local())
            .all(|(k, z)| (z - of_real_part(k)).norm() < 1e-10)
    );
    input.local_mut().fill(Complex::ZERO);
    reals.local_mut().fill(0.0);
    fft.inverse(ctx, &spectrum, &mut input)?;
    real_fft.inverse(ctx, &half, &mut reals)?;
    for ((index, z), x) in input.local_indices().zip(input.local()).zip(reals.local()) {
        assert!((z - draw(index, shape)).norm() < 1e-12 && (x - z.re).abs() < 1e-12);
    }
    Ok(all)
}

fn agree_with_numpy(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        there_and_back(ctx, [37, 50], [4, 1], Some(dir))?;
        there_and_back(ctx, [3, 7], [4, 1], Some(dir))?;
        there_and_back(ctx, [12, 9, 35], [4, 1, 1], Some(dir))?;
        there_and_back(ctx, [5, 16, 22], [2, 2, 1], Some(dir))?;
        once(ctx, || {
            python("numpy", include_str!("with_numpy_fft.py"), dir, &[])
        })
    })?;
    let mut fft = Fft::<f64, 2>::new(ctx.team(), [8, 8])?;
    let [input, mut spectrum] = ["input", "spectrum"]
        .map(|id| NArray::with_pattern(ctx.team(), id, fft.pattern().clone()).unwrap());
    assert_fails(
        ctx,
        fft.forward(ctx, &input, &mut spectrum),
        ErrorKind::InvalidArgument,
        &["\"spectrum\"", "`spectrum_pattern`"],
    )?;
    assert_fails(
        ctx,
        Fft::<f64, 2>::new(ctx.team(), [1 << 50, 2]),
        ErrorKind::OutOfMemory,
        &["FFT tables"],
    )?;
    assert_fails(
        ctx,
        Fft::<f64, 2>::with_grid(ctx.team(), [8, 8], [2, 2]),
        ErrorKind::InvalidArgument,
        &["last axis"],
    )
}

fn any_size_and_grid_follows_the_definition(ctx: &Context) -> Result<()> {
    let units = ctx.team().size();
    for_seeds(ctx, 8, |random| {
        let shape = [random.usize(1..8), random.usize(1..8), random.usize(1..20)];
        let first = random
            .choice(Vec::from_iter(
                (1..=units).filter(|&factor| units.is_multiple_of(factor)),
            ))
            .unwrap();
        let spectrum = there_and_back(ctx, shape, [first, units / first, 1], None)?;
        for k in [(); 3].map(|()| shape.map(|len| random.usize(..len))) {
            let turns = |index: [usize; 3]| {
                (0..3)
                    .map(|axis| (k[axis] * index[axis]) as f64 / shape[axis] as f64)
                    .sum::<f64>()
            };
            let terms = indices(shape).map(|index| {
                draw(index, shape) * Complex::cis(-std::f64::consts::TAU * turns(index))
            });
            assert!((spectrum[position_of(k, shape)] - terms.sum::<Complex<f64>>()).norm() < 1e-10);
        }
        Ok(())
    })
}
