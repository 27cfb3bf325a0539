//! Operations on whole matrices.

mod matmul;
mod rearrange;
mod transpose;

pub use matmul::matmul;
pub(crate) use rearrange::rearrange;
pub use transpose::{permute_axes, transpose, transpose_with};
