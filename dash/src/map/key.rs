//! Keys as bytes, which is how they are hashed, compared and sent.

use std::any::type_name;
use std::borrow::Cow;

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use dash_algorithms::internal::Private;
use half::f16;
use num_complex::Complex;

/// A key of a [`HashMap`](crate::HashMap). Two keys are equal if their bytes are.
///
/// Integers, arrays of plain data, `String` and `Vec<u8>` are keys. In an array of floats, -0
/// counts as 0 and all NaNs as one, and the map keeps the key in that form.
///
/// Any plain struct can be a key. If it has floats, add `0.0` to each as you make it, which turns
/// -0 into 0.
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
    #[inline(always)]
    fn fixed_len(_: Private) -> Option<usize> {
        None
    }

    /// The bytes that identify this key. Local.
    fn as_bytes(&self) -> &[u8];

    /// The key for which [`as_bytes`](Key::as_bytes) gave `bytes`, which may be unaligned. Local.
    fn from_bytes(bytes: &[u8]) -> Self;

    /// The bytes of the one key that stands for all that are equal to this.
    #[doc(hidden)]
    #[inline(always)]
    fn canonical_bytes(&self, _: Private) -> Cow<'_, [u8]> {
        Cow::Borrowed(self.as_bytes())
    }
}

/// What may be passed for a key of type `K`: the key, a reference to it, or a `&str` or `&[u8]` for
/// its owned form. The trait is sealed.
pub trait AsKey<K>: sealed::Sealed<K> {}

impl<K: Key> AsKey<K> for K {}
impl<K: Key> AsKey<K> for &K {}
impl AsKey<String> for &str {}
impl AsKey<Vec<u8>> for &[u8] {}

// The owner hands these bytes to `Key::from_bytes`, so they must be those of a real key.
mod sealed {
    use std::borrow::Cow;

    pub trait Sealed<K> {
        /// The bytes of the key that this stands for.
        fn key_bytes(&self) -> Cow<'_, [u8]>;
    }
}

impl<K: Key> sealed::Sealed<K> for K {
    #[inline(always)]
    fn key_bytes(&self) -> Cow<'_, [u8]> {
        self.canonical_bytes(Private)
    }
}

impl<K: Key> sealed::Sealed<K> for &K {
    #[inline(always)]
    fn key_bytes(&self) -> Cow<'_, [u8]> {
        K::canonical_bytes(self, Private)
    }
}

impl sealed::Sealed<String> for &str {
    #[inline(always)]
    fn key_bytes(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(self.as_bytes())
    }
}

impl sealed::Sealed<Vec<u8>> for &[u8] {
    #[inline(always)]
    fn key_bytes(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(self)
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
    #[inline(always)]
    fn fixed_len(_: Private) -> Option<usize> {
        Some(size_of::<Self>()).filter(|&len| len > 0)
    }

    fn as_bytes(&self) -> &[u8] {
        bytes_of(self)
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        pod_read_unaligned(bytes)
    }

    #[inline(always)]
    fn canonical_bytes(&self, _: Private) -> Cow<'_, [u8]> {
        let bytes = self.as_bytes();
        if is_array_of::<Self, f64>() || is_array_of::<Self, Complex<f64>>() {
            with_each(bytes, |x: f64| if x.is_nan() { f64::NAN } else { x + 0.0 })
        } else if is_array_of::<Self, f32>() || is_array_of::<Self, Complex<f32>>() {
            with_each(bytes, |x: f32| if x.is_nan() { f32::NAN } else { x + 0.0 })
        } else if is_array_of::<Self, f16>() {
            with_each(
                bytes,
                |x: f16| if x.is_nan() { f16::NAN } else { x + f16::ZERO },
            )
        } else {
            Cow::Borrowed(bytes)
        }
    }
}

/// Whether `A` is an array of `T`, or of such arrays. The bound of an array's elements says nothing
/// of floats, and only a type's name shows what lies under any number of levels. An optimised build
/// makes a constant of this.
#[inline(always)]
fn is_array_of<A, T>() -> bool {
    let mut name = type_name::<A>().as_bytes();
    while let [b'[', inner @ ..] = name {
        name = inner;
    }
    matches!(
        name.strip_prefix(type_name::<T>().as_bytes()),
        Some([b';', ..])
    )
}

/// `bytes` with each float in its `canonical` form. They are copied only if that changes any.
#[inline(always)]
fn with_each<F: Pod>(bytes: &[u8], canonical: impl Fn(F) -> F) -> Cow<'_, [u8]> {
    let mut result = Cow::Borrowed(bytes);
    for (place, old) in bytes.chunks_exact(size_of::<F>()).enumerate() {
        let new = canonical(pod_read_unaligned(old));
        if bytes_of(&new) != old {
            result.to_mut()[place * size_of::<F>()..][..size_of::<F>()]
                .copy_from_slice(bytes_of(&new));
        }
    }
    result
}

macro_rules! integer_keys {
    ($($integer:ty)*) => {$(
        impl Key for $integer {
            #[inline(always)]
            fn fixed_len(_: Private) -> Option<usize> {
                Some(size_of::<Self>())
            }

            #[inline]
            fn as_bytes(&self) -> &[u8] {
                bytes_of(self)
            }

            #[inline]
            fn from_bytes(bytes: &[u8]) -> Self {
                pod_read_unaligned(bytes)
            }
        }
    )*};
}

integer_keys!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
