//! What a file holds.

use super::types::{Conversion, Dtype, ElementType, Storable};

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
    /// In this machine's byte order.
    pub(super) dtype: Dtype,
    pub(super) shape: Vec<usize>,
}

impl ArrayInfo {
    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether the elements can be read into an array of `T` without `converted()`. For `[f64; 3]`
    /// the last axis must have extent 3.
    pub fn holds<T: Storable>(&self) -> bool {
        let wanted = ElementType::of::<T>().read_from(&self.dtype);
        self.shape.ends_with(&wanted.axes) && Conversion::new(&self.dtype, &wanted, false).is_ok()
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
        self.shape
            .iter()
            .try_fold(element, |bytes, &extent| bytes.checked_mul(extent as u64))
    }
}
