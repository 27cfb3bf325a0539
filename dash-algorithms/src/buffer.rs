//! Local buffers whose size the user decides.

use dart::{AllocId, Error, ErrorKind, Result};

use crate::range::Element;

/// `len` zeroed elements for work on the array `id`, or an error where `vec!` would abort. Local.
pub fn zeroed<T: Element>(len: usize, id: &AllocId) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        let message = format!(
            "array {id}: there is no memory for a local buffer of {len} elements of {} bytes. Work on less at a time.",
            size_of::<T>()
        );
        Error::new(ErrorKind::OutOfMemory, message)
    })
}
