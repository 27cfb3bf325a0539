//! A complex forward transform on slabs, whose result stays split along the second axis.

use std::sync::Arc;

use dash::bytemuck::{cast_slice, cast_slice_mut};
use dash::{Complex, Context, Fft, NArray, Result};
use rustfft::FftPlanner;

use super::buckets::RANKS;
use crate::job::Job;
use crate::pages::Pages;
use crate::raw::Direct;
use crate::timing::{Timer, repeat};

pub const SHAPE: [usize; 3] = [256, 256, 128];
/// `peers/fftw.c` has the baseline for this one.
pub const SMALL_SHAPE: [usize; 3] = [32; 3];
/// The one wave number in the input, modulo the shape.
const MODE: [usize; 3] = [200, 3, 77];

fn wave(shape: [usize; 3], index: [usize; 3]) -> Complex<f64> {
    let turns: f64 = (0..3)
        .map(|axis| (MODE[axis] * index[axis] % shape[axis]) as f64 / shape[axis] as f64)
        .sum();
    Complex::cis(std::f64::consts::TAU * turns)
}

fn check(shape: [usize; 3], index: [usize; 3], value: Complex<f64>) {
    let is_mode = (0..3).all(|axis| index[axis] == MODE[axis] % shape[axis]);
    let expected = if is_mode { shape.iter().product() } else { 0 };
    assert!((value - expected as f64).norm() < 1e-6);
}

pub fn forward(ctx: &Context, timer: Timer<'_>, shape: [usize; 3]) -> Result<()> {
    let mut fft = Fft::new(ctx.team(), shape)?;
    let mut input = NArray::with_pattern(ctx.team(), "input", fft.pattern().clone())?;
    let mut spectrum =
        NArray::with_pattern(ctx.team(), "spectrum", fft.spectrum_pattern().clone())?;
    dash::generate(ctx, &mut input, |index| wave(shape, index))?;
    timer(&mut |count| repeat(count, || fft.forward(ctx, &input, &mut spectrum)))?;
    for (index, &value) in spectrum.local_indices().zip(spectrum.local()) {
        check(shape, index, value);
    }
    Ok(())
}

/// Transforms the columns of `rows`, each of which has `width` elements, 16 at a time. Their copies
/// are not a power of two apart, which would make them compete in the cache.
fn transform_columns(
    kernel: &Arc<dyn rustfft::Fft<f64>>,
    rows: &mut [Complex<f64>],
    width: usize,
    scratch: &mut [Complex<f64>],
) {
    let len = kernel.len();
    let (lines, scratch) = scratch.split_at_mut(16 * (len + 4));
    for first in (0..width).step_by(16) {
        for (row, cells) in rows.chunks(width).enumerate() {
            cells[first..][..16]
                .iter()
                .enumerate()
                .for_each(|(column, &cell)| lines[column * (len + 4) + row] = cell);
        }
        lines
            .chunks_mut(len + 4)
            .for_each(|line| kernel.process_with_scratch(&mut line[..len], scratch));
        for (row, cells) in rows.chunks_mut(width).enumerate() {
            cells[first..][..16]
                .iter_mut()
                .enumerate()
                .for_each(|(column, cell)| *cell = lines[column * (len + 4) + row]);
        }
    }
}

pub fn forward_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let ([nz, ny, nx], planes, rows) = (SHAPE, job.block(SHAPE[0]), job.block(SHAPE[1]));
    let (len, share, mut planner) = (planes.len() * ny * nx, rows.len() * nx, FftPlanner::new());
    let input = Pages::new(len, |offset| {
        wave(
            SHAPE,
            [
                planes.start + offset / (ny * nx),
                offset / nx % ny,
                offset % nx,
            ],
        )
    });
    let [mut packed, mut spectrum] = [(); 2].map(|()| Pages::new(len, |_| Complex::ZERO));
    let [along_z, along_y, along_x] = SHAPE.map(|len| planner.plan_fft_forward(len));
    let (mut plane, mut scratch, mpi) = (
        vec![Complex::ZERO; ny * nx],
        vec![Complex::ZERO; 20 * nz],
        Direct::new(&job.world),
    );
    timer(&mut |count| {
        repeat(count, || {
            for (number, cells) in input.chunks(ny * nx).enumerate() {
                plane.copy_from_slice(cells);
                along_x.process_with_scratch(&mut plane, &mut scratch);
                transform_columns(&along_y, &mut plane, nx, &mut scratch);
                for (rank, cells) in plane.chunks(share).enumerate() {
                    packed[rank * len / RANKS + number * share..][..share].copy_from_slice(cells);
                }
            }
            mpi.all_to_all(cast_slice(&packed), cast_slice_mut(&mut spectrum));
            transform_columns(&along_z, &mut spectrum, share, &mut scratch);
            Ok(())
        })
    })?;
    spectrum.iter().enumerate().for_each(|(offset, &value)| {
        check(
            SHAPE,
            [
                offset / share,
                rows.start + offset % share / nx,
                offset % nx,
            ],
            value,
        )
    });
    Ok(())
}
