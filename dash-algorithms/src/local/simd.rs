//! Chooses the vector width at run time, so that a default build uses AVX2 where the CPU has it.

#![allow(unsafe_code)]

/// Runs `kernel`, compiled for the widest vectors on offer. Mark the closure `#[inline(always)]`.
///
/// The result does not depend on the width, because Rust neither reorders nor fuses float operations.
#[inline(always)]
pub(crate) fn widest<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(all(target_arch = "x86_64", not(target_feature = "avx2")))]
    if std::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: the CPU has AVX2, as checked above.
        return unsafe { avx2(kernel) };
    }
    kernel()
}
