//! What can be asked of a service.

use bytemuck::Pod;

/// A question for a [`Service`](crate::Service): plain data, a slice of plain data, or `str`.
pub trait Question: Bytes {}

impl<Q: Bytes + ?Sized> Question for Q {}

/// How a question travels. Other crates cannot name it.
pub trait Bytes {
    fn bytes(&self) -> &[u8];
    /// `bytes` is what [`Self::bytes`] gave on some unit.
    fn with<R>(bytes: &[u8], read: impl FnOnce(&Self) -> R) -> R;
}

impl<T: Pod> Bytes for T {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }

    fn with<R>(bytes: &[u8], read: impl FnOnce(&Self) -> R) -> R {
        read(&bytemuck::pod_read_unaligned(bytes))
    }
}

impl<T: Pod> Bytes for [T] {
    fn bytes(&self) -> &[u8] {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        bytemuck::cast_slice(self)
    }

    fn with<R>(bytes: &[u8], read: impl FnOnce(&Self) -> R) -> R {
        read(&bytemuck::pod_collect_to_vec(bytes))
    }
}

impl Bytes for str {
    fn bytes(&self) -> &[u8] {
        self.as_bytes()
    }

    fn with<R>(bytes: &[u8], read: impl FnOnce(&Self) -> R) -> R {
        read(std::str::from_utf8(bytes).expect("it was a `str`"))
    }
}
