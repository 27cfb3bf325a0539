//! Fourier transforms of arrays with two or more axes.
//!
//! A transform goes from the last axis to the first. Each is transformed where every unit holds it
//! whole. Before one that is split, the elements move so that the axis after it is split instead.

mod complex;
mod lines;
mod real;
mod stages;

pub use complex::Fft;
pub use real::RealFft;

/// `f32` or `f64`, as the parts of a transform's elements.
pub trait FftFloat: dash_algorithms::algorithms::Float + rustfft::FftNum {}

impl FftFloat for f32 {}
impl FftFloat for f64 {}
