//! A batch on its way to one unit: for each record the key's length, seven bits a byte, then the key, then the value.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

const MORE: u8 = 0x80;

/// Appends a record, and returns the offset of its key. The value follows the key directly.
#[inline]
pub(super) fn push<V: Pod>(batch: &mut Vec<u8>, key: &[u8], value: V) -> usize {
    let mut len = key.len();
    while len >= usize::from(MORE) {
        batch.push(len as u8 | MORE);
        len >>= 7;
    }
    batch.push(len as u8);
    let start = batch.len();
    batch.extend_from_slice(key);
    batch.extend_from_slice(bytes_of(&value));
    start
}

pub(super) fn read<V: Pod>(mut batch: &[u8]) -> impl Iterator<Item = (&[u8], V)> {
    std::iter::from_fn(move || {
        let digits = batch.split_off(..=batch.iter().position(|&digit| digit < MORE)?)?;
        let len = digits.iter().rfold(0, |len, &digit| len << 7 | usize::from(digit & !MORE));
        let key = batch.split_off(..len)?;
        Some((key, pod_read_unaligned(batch.split_off(..size_of::<V>())?)))
    })
}
