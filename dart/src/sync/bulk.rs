//! Plain copies to and from atomic words that a protocol has handed to one thread. Unlike atomic
//! accesses they are vectorised, and so fetch many cache lines from another core at once. Under
//! loom they go word by word.
#![allow(unsafe_code)]

use smallvec::SmallVec;

use super::AtomicU64;

/// # Safety
/// No other thread touches the words meanwhile.
#[inline]
pub(crate) unsafe fn store(words: &[AtomicU64], offset: usize, bytes: &[u8]) {
    assert!(offset + bytes.len() <= words.len() * 8);
    #[cfg(dash_loom)]
    for (place, byte) in (offset..).zip(bytes) {
        let mut word = words[place / 8].load(super::Relaxed).to_ne_bytes();
        word[place % 8] = *byte;
        words[place / 8].store(u64::from_ne_bytes(word), super::Relaxed);
    }
    // SAFETY: in bounds by the assertion, and atomics may be written through a shared reference.
    // The caller guarantees that no other thread touches the words.
    #[cfg(not(dash_loom))]
    unsafe {
        words
            .as_ptr()
            .cast::<u8>()
            .cast_mut()
            .add(offset)
            .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
    }
}

/// Appends the first `len` bytes to `out`.
///
/// # Safety
/// No other thread writes to the words meanwhile.
#[inline]
pub(crate) unsafe fn append(
    words: &[AtomicU64],
    len: usize,
    out: &mut SmallVec<impl smallvec::Array<Item = u8>>,
) {
    assert!(len <= words.len() * 8);
    #[cfg(dash_loom)]
    out.extend(
        words
            .iter()
            .flat_map(|word| word.load(super::Relaxed).to_ne_bytes())
            .take(len),
    );
    // SAFETY: in bounds by the assertion. The caller guarantees that no other thread writes to the
    // words.
    #[cfg(not(dash_loom))]
    out.extend_from_slice(unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), len) });
}
