//! Operations on whole matrices.

mod matmul;

mod transpose;

pub use matmul::matmul;

pub use transpose::{permute_axes, transpose, transpose_with};
