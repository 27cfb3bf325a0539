//! Whether a matrix fits the memory, asked before steps whose allocations would abort the process.

/// The memory that assembly takes for each triplet, at the least: a copy with its place, on the way
/// to its owner.
pub(crate) fn assembly_bytes<T>() -> usize {
    size_of::<u32>() + size_of::<usize>() + size_of::<T>()
}

/// Whether `count` times `bytes` can be allocated now.
pub(crate) fn has_room(count: usize, bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let is_granted = trial.try_reserve_exact(count.saturating_mul(bytes)).is_ok();
    // The compiler may drop an allocation that nothing uses, and take it to succeed.
    std::hint::black_box(trial);
    is_granted
}
