//! Keys as bytes, which is how they are hashed, compared and sent.

use bytemuck::Pod;

/// A key of a [`HashMap`](crate::HashMap). Two keys are equal if their bytes are.
///
/// Integers, arrays of plain data, `String` and `Vec<u8>` are keys. Any plain struct can be one:
///
/// ```
/// use dash::bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
///
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// #[bytemuck(crate = "dash::bytemuck")]
/// #[repr(C)]
/// struct Edge(u32, u32);
///
/// impl dash::Key for Edge {
///     fn as_bytes(&self) -> &[u8] {
///         bytes_of(self)
///     }
///     fn from_bytes(bytes: &[u8]) -> Self {
///         pod_read_unaligned(bytes)
///     }
/// }
/// ```
pub trait Key: Send + Sync + 'static {
    /// The length of every key's bytes, if they all have one. It saves sending the length.
    #[doc(hidden)]
    const FIXED_LEN: Option<usize> = None;

    /// The bytes that identify this key. Local.
    fn as_bytes(&self) -> &[u8];

    /// The key for which [`as_bytes`](Key::as_bytes) gave `bytes`, which may be unaligned. Local.
    fn from_bytes(bytes: &[u8]) -> Self;
}

/// What may be passed for a key of type `K`: the key, a reference to it, or a `&str` or `&[u8]` for its owned form.
/// The trait is sealed.
pub trait AsKey<K>: sealed::Sealed<K> {
    /// The bytes of the key that this stands for. Local.
    #[doc(hidden)]
    fn key_bytes(&self) -> &[u8];
}

// The owner hands these bytes to `Key::from_bytes`, so they must be those of a real key.
mod sealed {
    pub trait Sealed<K> {}
    impl<K> Sealed<K> for K {}
    impl<K> Sealed<K> for &K {}
    impl Sealed<String> for &str {}
    impl Sealed<Vec<u8>> for &[u8] {}
}

impl<K: Key> AsKey<K> for K {
    fn key_bytes(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl<K: Key> AsKey<K> for &K {
    fn key_bytes(&self) -> &[u8] {
        K::as_bytes(self)
    }
}

impl AsKey<String> for &str {
    fn key_bytes(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl AsKey<Vec<u8>> for &[u8] {
    fn key_bytes(&self) -> &[u8] {
        self
    }
}

impl Key for String {
    fn as_bytes(&self) -> &[u8] {
        str::as_bytes(self)
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        String::from_utf8_lossy(bytes).into_owned()
    }
}

impl Key for Vec<u8> {
    fn as_bytes(&self) -> &[u8] {
        self
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        bytes.to_vec()
    }
}

impl<T: Pod + Send + Sync, const N: usize> Key for [T; N] {
    const FIXED_LEN: Option<usize> = if size_of::<Self>() > 0 { Some(size_of::<Self>()) } else { None };

    fn as_bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        bytemuck::pod_read_unaligned(bytes)
    }
}

macro_rules! integer_keys {
    ($($integer:ty)*) => {$(
        impl Key for $integer {
            const FIXED_LEN: Option<usize> = Some(size_of::<Self>());

            #[inline]
            fn as_bytes(&self) -> &[u8] {
                bytemuck::bytes_of(self)
            }

            #[inline]
            fn from_bytes(bytes: &[u8]) -> Self {
                bytemuck::pod_read_unaligned(bytes)
            }
        }
    )*};
}

integer_keys!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
