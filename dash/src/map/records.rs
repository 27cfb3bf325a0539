//! A batch of entries, as [`dart::internal::records`]: each is the key's bytes, then the value.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

/// Appends a record with its length, and returns the offset of its key. The value follows the key
/// directly.
#[inline]
pub(super) fn push<V: Pod>(batch: &mut Vec<u8>, key: &[u8], value: V) -> usize {
    dart::internal::records::encode_len(key.len() + size_of::<V>(), |digit| batch.push(digit));
    let start = batch.len();
    batch.extend_from_slice(key);
    batch.extend_from_slice(bytes_of(&value));
    start
}

pub(super) fn read<V: Pod>(batch: &[u8]) -> impl Iterator<Item = (&[u8], V)> + Clone {
    dart::internal::records::split(batch, None).map(key_and_value)
}

#[inline(always)]
pub(super) fn key_and_value<V: Pod>(record: &[u8]) -> (&[u8], V) {
    let (key, value) = record.split_at(record.len() - size_of::<V>());
    (key, pod_read_unaligned(value))
}
