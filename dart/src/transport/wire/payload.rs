//! What a program can send as one message.

use bytemuck::Pod;

/// A message for a [`mailbox`](crate::mailbox), or a question for a [`Service`](crate::Service):
/// plain data, a slice of plain data, or `str`.
pub trait Payload: PayloadBytes {}

impl<P: PayloadBytes + ?Sized> Payload for P {}

/// How a payload travels. Other crates cannot name it.
pub trait PayloadBytes {
    /// The length of every value's bytes, if they all have one.
    const SIZE: Option<usize> = None;
    fn payload_bytes(&self) -> &[u8];
    /// `bytes` is what [`Self::payload_bytes`] gave on some unit.
    fn with_payload<R>(bytes: &[u8], read: impl FnOnce(&Self) -> R) -> R;
}

impl<T: Pod> PayloadBytes for T {
    const SIZE: Option<usize> = Some(size_of::<T>());

    #[inline(always)]
    fn payload_bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }

    #[inline(always)]
    fn with_payload<R>(bytes: &[u8], read: impl FnOnce(&Self) -> R) -> R {
        read(&bytemuck::pod_read_unaligned(bytes))
    }
}

impl<T: Pod> PayloadBytes for [T] {
    #[inline(always)]
    fn payload_bytes(&self) -> &[u8] {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        bytemuck::cast_slice(self)
    }

    #[inline]
    fn with_payload<R>(bytes: &[u8], read: impl FnOnce(&Self) -> R) -> R {
        match bytemuck::try_cast_slice(bytes) {
            Ok(aligned) => read(aligned),
            Err(_) => read(&bytemuck::pod_collect_to_vec(bytes)),
        }
    }
}

impl PayloadBytes for str {
    #[inline(always)]
    fn payload_bytes(&self) -> &[u8] {
        self.as_bytes()
    }

    #[inline]
    fn with_payload<R>(bytes: &[u8], read: impl FnOnce(&Self) -> R) -> R {
        read(std::str::from_utf8(bytes).expect("it was a `str`"))
    }
}
