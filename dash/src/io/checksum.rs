//! The CRC-32 of a file, computed from pieces in any order on any unit.
//!
//! A CRC is linear: that of a file is the XOR of its pieces' CRCs, each advanced past the bytes that follow it. So the
//! result is zlib's CRC-32 of the whole file, however the file was divided.

use crc32fast::Hasher;

/// What a complete file measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Seal {
    pub len: u64,
    pub crc: u32,
}

/// What `piece`, at `offset` in a file of `file_len` bytes, adds by XOR to the file's CRC-32.
pub(super) fn contribution(piece: &[u8], offset: u64, file_len: u64) -> u32 {
    let mut crc = Hasher::new();
    crc.update(piece);
    crc.combine(&Hasher::new_with_initial_len(0, file_len - offset - piece.len() as u64));
    crc.finalize()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn pieces_add_up_to_the_whole(file in prop::collection::vec(any::<u8>(), 0..500), step in 1..100usize) {
            let pieces = file.chunks(step).enumerate();
            let parts = pieces.map(|(i, piece)| super::contribution(piece, (i * step) as u64, file.len() as u64));
            prop_assert_eq!(parts.fold(0, |a, b| a ^ b), crc32fast::hash(&file));
        }
    }
}
