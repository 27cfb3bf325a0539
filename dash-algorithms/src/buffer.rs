//! Local buffers whose size the user decides.

use dart::{AllocId, Error, ErrorKind, Result};

use crate::range::Element;

/// `len` zeroed elements for work on the array `id`, or an error where `vec!` would abort. Local.
pub fn zeroed<T: Element>(len: usize, id: &AllocId) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| no_room::<T>(len, id))
}

/// An empty buffer with room for `len` elements, or an error as for [`zeroed`]. Local.
pub fn reserved<T>(len: usize, id: &AllocId) -> Result<Vec<T>> {
    let mut buffer = Vec::new();
    buffer
        .try_reserve_exact(len)
        .map(|()| buffer)
        .map_err(|_| no_room::<T>(len, id))
}

#[cold]
pub(crate) fn no_room<T>(len: usize, id: &AllocId) -> Error {
    let message = format!(
        "array {id}: there is no memory for a local buffer of {len} elements of {} bytes. Work on \
         less at a time or on more units, or raise `ulimit -v` or `ulimit -d` if they are set.",
        size_of::<T>()
    );
    Error::new(ErrorKind::OutOfMemory, message)
}
