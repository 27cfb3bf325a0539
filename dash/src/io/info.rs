//! What a file holds, and whether that fits an array.

use std::any::type_name;

use bytemuck::Pod;
use dart::{Error, ErrorKind, Result};

use super::dtype::Dtype;

/// The shape and element type of an array in a file. Its methods are local.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("a.npy");
/// dash::run_in_process(2, |ctx| {
///     let file = dash::io::Npy::new(&path);
///     file.write(ctx, &dash::Array::<f32>::new(ctx.team(), "a", 10)?)?;
///     let info = file.info(ctx)?;
///     assert_eq!(info.shape(), [10]);
///     assert!(info.holds::<f32>());
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArrayInfo {
    pub(super) dtype: Dtype,
    pub(super) shape: Vec<usize>,
}

impl ArrayInfo {
    pub(super) fn of<T: Pod>(shape: &[usize]) -> Self {
        Self { dtype: Dtype::of::<T>(), shape: shape.to_vec() }
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether the elements can be read into an array of `T`.
    pub fn holds<T: Pod>(&self) -> bool {
        self.dtype == Dtype::of::<T>()
    }

    /// The element type, such as `f64`, for messages.
    pub fn element_type(&self) -> String {
        self.dtype.to_string()
    }

    /// The size of the data; `None` if it overflows or the element's size is unknown.
    pub(super) fn bytes(&self) -> Option<u64> {
        let element = self.dtype.bytes()? as u64;
        if self.shape.contains(&0) {
            return Some(0);
        }
        self.shape.iter().try_fold(element, |bytes, &extent| bytes.checked_mul(extent as u64))
    }

    /// The shape, provided that the file `name` fits an array of `T` with `N` axes.
    pub(super) fn shape_for<T: Pod, const N: usize>(&self, name: &str) -> Result<[usize; N]> {
        if !self.holds::<T>() {
            let (held, wanted) = (&self.dtype, type_name::<T>());
            return Err(misfit(format!(
                "{name} holds elements of type {held}, but the array's are {wanted}. \
                 Read it into an array of its own type, or convert the file."
            )));
        }
        // A scalar has no axes; it is read as one element.
        if self.shape.is_empty() {
            return Ok([1; N]);
        }
        self.shape.as_slice().try_into().map_err(|_| {
            let (shape, rank) = (&self.shape, self.shape.len());
            misfit(format!("{name} has shape {shape:?}, but the array has rank {N}. Use an array of rank {rank}."))
        })
    }

    /// Checks that the file `name` fits an array of `T` with this shape.
    pub(super) fn expect<T: Pod, const N: usize>(&self, name: &str, shape: [usize; N]) -> Result<()> {
        let held = self.shape_for::<T, N>(name)?;
        if held == shape {
            return Ok(());
        }
        Err(misfit(format!("{name} has shape {held:?}, but the array has {shape:?}. Give the array the file's shape.")))
    }
}

fn misfit(message: String) -> Error {
    Error::new(ErrorKind::Format, message)
}
