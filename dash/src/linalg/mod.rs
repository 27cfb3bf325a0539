//! Operations on whole matrices.

mod matmul;
mod transpose;

pub use matmul::matmul;
pub use transpose::{transpose, transpose_with};
