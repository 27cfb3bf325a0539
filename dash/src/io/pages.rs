//! Dividing a file among its writers by whole pages.
//!
//! An NFS client may write back a whole page of which it changed a part, and so undo what another
//! host wrote there. Lustre passes a lock on such a page to and fro.

use std::ops::Range;

/// The largest page of common hosts; those of ARM and POWER can be this large.
const PAGE_BYTES: u64 = 64 << 10;

/// The bytes of `data` that `unit` of `units` writes, in windows of at most `limit` bytes.
///
/// Unit 0 gets the first and the last page, which may also hold the header or other records that it
/// wrote.
pub(super) fn windows(
    data: Range<u64>,
    unit: usize,
    units: usize,
    limit: u64,
) -> impl Iterator<Item = Range<u64>> {
    let first = data.start / PAGE_BYTES;
    let last = data.end / PAGE_BYTES;
    let tail = data.start.max(last * PAGE_BYTES);
    let cut = |unit: usize| {
        let page = first + ((last - first) * unit as u64).div_ceil(units as u64);
        (page * PAGE_BYTES).clamp(data.start, tail)
    };
    let shares = [
        Some(cut(unit)..cut(unit + 1)),
        (unit == 0).then_some(tail..data.end),
    ];
    shares
        .into_iter()
        .flatten()
        .flat_map(move |Range { mut start, end }| {
            std::iter::from_fn(move || {
                let window = (start < end)
                    .then(|| start..end.min((start - start % limit).saturating_add(limit)))?;
                start = window.end;
                Some(window)
            })
        })
}

/// For units that fill a file one after the other, each from its place in `starts` on: how many of
/// `unit`'s first bytes lie on a page that an earlier unit begins, and which unit that is. The
/// first unit starts at 0.
pub(super) fn shared_head(starts: &[u64], unit: usize) -> (usize, usize) {
    let start = starts[unit];
    let page = starts[unit] / PAGE_BYTES * PAGE_BYTES;
    (
        (start.next_multiple_of(PAGE_BYTES) - start) as usize,
        starts.partition_point(|&start| start <= page) - 1,
    )
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    fn near_a_page_boundary() -> impl Strategy<Value = u64> {
        (0..12u64, 0..5u64).prop_map(|(page, skew)| (page * PAGE_BYTES + skew).saturating_sub(2))
    }

    proptest! {
            #[test]
            fn handing_heads_over_leaves_every_page_one_writer(lens in prop::collection::vec(near_a_page_boundary(), 1..9)) {
                let starts = Vec::from_iter(lens.iter().scan(0, |end, len| Some(std::mem::replace(end, *end + len))));
                let mut writers = BTreeMap::new();
                for (unit, (&start, &len)) in starts.iter().zip(&lens).enumerate() {
                    let (head, earlier) = shared_head(&starts, unit);
                    let cut = start + len.min(head as u64);
                    for (bytes, writer) in [(start..cut, earlier), (cut..start + len, unit)] {
                        for page in (bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES)).filter(|_| !bytes.is_empty()) {
                            prop_assert_eq!(*writers.entry(page).or_insert(writer), writer);
                        }
                    }
                }
            }

            #[test]
            fn every_byte_and_every_page_has_one_writer(
                start in near_a_page_boundary(), len in near_a_page_boundary(), units in 1..9usize,
                limit in prop_oneof![1000..200_000u64, Just(u64::MAX)],
            ) {
    let mut all = Vec::new();
    let mut writers = BTreeMap::from([(start / PAGE_BYTES, 0)]);
                writers.insert((start + len) / PAGE_BYTES, 0);
                for unit in 0..units {
                    for window in windows(start..start + len, unit, units, limit) {
                        prop_assert!(window.end - window.start <= limit);
                        for page in window.start / PAGE_BYTES..window.end.div_ceil(PAGE_BYTES) {
                            prop_assert_eq!(*writers.entry(page).or_insert(unit), unit);
                        }
                        all.push(window);
                    }
                }
                all.sort_by_key(|window| window.start);
                let end = all.iter().try_fold(start, |at, window| (window.start == at).then_some(window.end));
                prop_assert_eq!(end, Some(start + len));
            }
        }
}
