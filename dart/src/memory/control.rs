//! The last part of a unit's control area: words that the units of a node post for each other, and
//! a reserve of small blocks that every neighbour has mapped.
#![allow(unsafe_code)]

use std::io;

use super::arenas::{Arenas, CONTROL_BYTES};
use super::pins::DIRECTORY_BYTES;
use crate::sync::AtomicU64;

pub(super) const RESERVE_ORDER: u32 = 22;
pub(super) const RESERVE_OFFSET: u64 = CONTROL_BYTES - (1 << RESERVE_ORDER);
/// The locks of elements that are wider than a word.
pub(crate) const SEQLOCKS_BYTES: usize = 64 << 10;
pub(crate) const SEQLOCKS_OFFSET: u64 = RESERVE_OFFSET - SEQLOCKS_BYTES as u64;
/// The directory of non-collective allocations and the inbox must end before this offset.
pub(crate) const WORDS_OFFSET: u64 = SEQLOCKS_OFFSET - 64;

/// The parts of a control area that are only ever used as atomic words.
#[derive(Clone, Copy)]
pub(crate) enum ControlWords {
    Directory,
    Seqlocks,
    Posted,
}

impl ControlWords {
    /// Those of one unit.
    pub fn of(self, arenas: &Arenas) -> io::Result<&[AtomicU64]> {
        let span = match self {
            ControlWords::Directory => arenas.span(0, DIRECTORY_BYTES),
            ControlWords::Seqlocks => arenas.span(SEQLOCKS_OFFSET, SEQLOCKS_BYTES),
            ControlWords::Posted => arenas.span(WORDS_OFFSET, 64),
        }?;
        // SAFETY: these bytes are only used as atomic words, and `arenas` keeps them mapped.
        Ok(unsafe { span.as_words() })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Posted {
    /// The bytes that the unit has allocated.
    LiveBytes,
    /// The gravest warning about memory that has been printed for this unit and those after it.
    MemoryWarning,
    /// 1 once a unit of the node has said that it cannot map an arena.
    SaidUnmapped,
}

impl Posted {
    /// The word in one unit's control area, if that can be mapped.
    pub fn of(self, arenas: &Arenas) -> Option<&AtomicU64> {
        let words = ControlWords::Posted.of(arenas).ok()?;
        Some(&words[self as usize])
    }
}
