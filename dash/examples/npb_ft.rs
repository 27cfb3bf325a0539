//! FT of the NAS Parallel Benchmarks: diffusion by Fourier transforms, checked against the
//! published sums.
//!
//! `npb_ft [S|W|A]`. It needs the cargo feature `fft`.

mod common;

use std::f64::consts::PI;
use std::time::Instant;

use common::nas::Random;
use common::{Args, verify};
use dash::{Complex, Fft, NArray, Result};

/// The shape, and the checksum at t = 6.
const CLASSES: [([usize; 3], Complex<f64>); 3] = [
    ([64, 64, 64], Complex::new(554.2683411902, 493.2597244941)),
    ([32, 128, 128], Complex::new(550.4159734538, 523.9212247086)),
    (
        [128, 256, 256],
        Complex::new(509.1487099959, 510.7917842803),
    ),
];

fn main() -> Result<()> {
    dash::run(|ctx| {
        let (shape @ [nz, ny, nx], published) = Args::new("npb_ft [S|W|A]")?.class(CLASSES)?;
        let mut fft = Fft::<f64, 3>::new(ctx.team(), shape)?;
        // NAS goes to the modes with a positive exponent, so its modes are our input and its field
        // is our spectrum.
        let mut field = NArray::<Complex<f64>, 3>::with_pattern(
            ctx.team(),
            "field",
            fft.spectrum_pattern().clone(),
        )?;
        let mut modes =
            NArray::<Complex<f64>, 3>::with_pattern(ctx.team(), "modes", fft.pattern().clone())?;
        let mut random = (Random::new(314_159_265, 0), 0);
        for ([k, j, i], u) in field.local_indices().zip(field.local_mut()) {
            let m = i + nx * (j + ny * k);
            if m != random.1 {
                random.0 = Random::new(314_159_265, 2 * m as u64);
            }
            (*u, random.1) = (Complex::new(random.0.draw(), random.0.draw()), m + 1);
        }

        let start = Instant::now();
        let decay = shape.map(|n| {
            Vec::from_iter((0..n).map(|i| (-4e-6 * (PI * i.min(n - i) as f64).powi(2)).exp()))
        });
        fft.inverse(ctx, &field, &mut modes)?;
        let mut checksum = Complex::ZERO;
        for _ in 1..=6 {
            dash::for_each_indexed(ctx, &mut modes, |[k, j, i], mode| {
                *mode *= decay[0][k] * decay[1][j] * decay[2][i]
            })?;
            fft.forward(ctx, &modes, &mut field)?;
            let offsets =
                (1..=1024).filter_map(|q| field.local_offset([5 * q % nz, 3 * q % ny, q % nx]));
            checksum = ctx.all_reduce(
                offsets
                    .map(|offset| field.local()[offset])
                    .sum::<Complex<f64>>(),
                |a, b| a + b,
            )?;
        }

        if ctx.team().unit() == 0 {
            let seconds = start.elapsed().as_secs_f64();
            println!(
                "checksum_re {:.15e}\nchecksum_im {:.15e}\nseconds {seconds:.4}",
                checksum.re, checksum.im
            );
        }
        verify(
            (checksum / published - 1.0).norm() <= 1e-12,
            &format!("the checksum is {published}"),
        )
    })
}
