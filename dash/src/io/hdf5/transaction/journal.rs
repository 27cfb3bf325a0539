//! The record, at a file's end, of the changes that are about to be made to it. `docs/series.md`
//! defines the format.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const MAGIC: &[u8; 8] = b"DASHJNL1";
/// The journal's offset, its checksum and the magic.
const TRAILER_BYTES: usize = 20;
/// A frame's journal has a few KiB. A trailer that claims more than this is not taken for a
/// journal's.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct FilePatch {
    pub at: u64,
    pub bytes: Vec<u8>,
}

/// Makes the changes in `bytes`, which were read from the offset `at`.
pub(super) fn overlay(patches: &[FilePatch], at: u64, bytes: &mut [u8]) {
    for patch in patches {
        let start = at.max(patch.at);
        let end = (at + bytes.len() as u64).min(patch.at + patch.bytes.len() as u64);
        if start < end {
            let new = &patch.bytes[(start - patch.at) as usize..(end - patch.at) as usize];
            bytes[(start - at) as usize..][..new.len()].copy_from_slice(new);
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct FileJournal {
    /// Where the journal starts in the file, which is also the file's length once the journal is
    /// applied.
    pub(super) offset: u64,
    pub(super) patches: Vec<FilePatch>,
}

impl FileJournal {
    pub(super) fn encode(&self) -> io::Result<Vec<u8>> {
        let mut record = Vec::new();
        for FilePatch { at, bytes } in &self.patches {
            record.extend(
                [*at, bytes.len() as u64]
                    .into_iter()
                    .flat_map(u64::to_le_bytes),
            );
            record.extend(bytes);
        }
        record.extend(self.offset.to_le_bytes());
        record.extend(crc32fast::hash(&record).to_le_bytes());
        record.extend(MAGIC);
        match record.len() as u64 {
            ..=MAX_BYTES => Ok(record),
            _ => Err(io::Error::other(format!(
                "the changes exceed {MAX_BYTES} bytes"
            ))),
        }
    }

    /// The journal with which `file` ends, if that is a whole one.
    pub fn find(file: &File) -> io::Result<Option<Self>> {
        // A writer at work may cut the file at any moment.
        let read = |out: &mut [u8], at| match file.read_exact_at(out, at) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            outcome => outcome.map(|()| true),
        };
        let len = file.metadata()?.len();
        let mut trailer = [0; TRAILER_BYTES];
        let has_trailer = read(&mut trailer, len.saturating_sub(TRAILER_BYTES as u64))?
            && trailer.ends_with(MAGIC);
        let offset = u64::from_le_bytes(*trailer.first_chunk().expect("it is longer"));
        let Some(bytes) = len
            .checked_sub(offset)
            .filter(|&bytes| has_trailer && bytes <= MAX_BYTES)
        else {
            return Ok(None);
        };
        let mut record = vec![0; bytes as usize];
        Ok(read(&mut record, offset)?
            .then(|| Self::decode(&record))
            .flatten())
    }

    fn decode(record: &[u8]) -> Option<Self> {
        let (checked, crc) = record.strip_suffix(MAGIC)?.split_last_chunk()?;
        let (mut rest, offset) = checked
            .split_last_chunk()
            .filter(|_| crc32fast::hash(checked).to_le_bytes() == *crc)?;
        let mut journal = Self {
            offset: u64::from_le_bytes(*offset),
            patches: Vec::new(),
        };
        while !rest.is_empty() {
            let mut word = || Some(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?));
            let (at, len) = (word()?, word()?);
            at.checked_add(len).filter(|&end| end <= journal.offset)?;
            journal.patches.push(FilePatch {
                at,
                bytes: rest.split_off(..len as usize)?.to_vec(),
            });
        }
        Some(journal)
    }

    /// Makes the changes and removes the journal. Doing so again, from any point, does no harm.
    pub fn apply(&self, file: &File, durable: bool) -> io::Result<()> {
        self.patches
            .iter()
            .try_for_each(|patch| file.write_all_at(&patch.bytes, patch.at))?;
        if durable {
            file.sync_data()?;
        }
        file.set_len(self.offset)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn only_a_whole_journal_is_found(
            patches in prop::collection::vec((0..50u64, prop::collection::vec(any::<u8>(), 0..50)), 0..4),
            damage: prop::sample::Index, bit in 0..8u8,
        ) {
            let patches = patches.into_iter().map(|(at, bytes)| FilePatch { at, bytes }).collect();
            let journal = FileJournal { offset: 100, patches };
            let find = |record: &[u8]| {
                let file = tempfile::tempfile().unwrap();
                file.write_all_at(record, 100).and_then(|()| FileJournal::find(&file)).unwrap()
            };
            let mut record = journal.encode().unwrap();
            prop_assert_eq!(find(&record), Some(journal));
            prop_assert_eq!(find(&record[..damage.index(record.len())]), None);
            *damage.get_mut(&mut record) ^= 1u8 << bit;
            prop_assert_eq!(find(&record), None);
        }
    }
}
