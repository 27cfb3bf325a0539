//! Taking in triplets: those of this unit's rows get their local numbers at once, and the others
//! are set aside for their owners.

use std::collections::{BTreeMap, TryReserveError};
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use dart::{Error, ErrorKind, Result};
use dash_algorithms::Element;
use foldhash::HashMap;

use super::entries::Entries;
use crate::ghosts::too_many_to_number;
use crate::pattern::Pattern;

/// An entry on the way to its row's owner.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct ForeignEntry<T> {
    /// The offset on that unit.
    row: u32,
    column: usize,
    value: T,
}

/// Why a triplet was not taken. It is small, as the loop over the triplets returns it.
pub(super) enum Refusal {
    OutOfBounds,
    NoRoom,
    TooManyColumns,
}

impl From<TryReserveError> for Refusal {
    fn from(_: TryReserveError) -> Self {
        Refusal::NoRoom
    }
}

pub(super) fn no_room() -> Error {
    let cure = "Use more units, or raise `ulimit -v` or `ulimit -d` if they are set.";
    Error::new(
        ErrorKind::OutOfMemory,
        format!("there is not enough memory for this unit's entries. {cure}"),
    )
}

/// Gives columns local numbers: own ones their offsets, and others the next free number.
pub(super) struct ColumnNumbers<'a> {
    pattern: &'a Pattern<1>,
    me: usize,
    /// This unit's first run of columns.
    first_run: Range<usize>,
    own_len: usize,
    seen: HashMap<usize, u32>,
    /// The other units' columns, by their numbers.
    pub ghosts: Vec<usize>,
}

impl<'a> ColumnNumbers<'a> {
    pub fn new(pattern: &'a Pattern<1>, me: usize) -> Self {
        let own_len = pattern.local_len(me);
        let first_run = (own_len > 0).then(|| pattern.axes()[0].run_at(me, 0));
        ColumnNumbers {
            pattern,
            me,
            first_run: first_run.unwrap_or_default(),
            own_len,
            seen: HashMap::default(),
            ghosts: Vec::new(),
        }
    }

    #[inline(always)]
    fn of(&mut self, column: usize) -> std::result::Result<u32, Refusal> {
        if self.first_run.contains(&column) {
            return Ok((column - self.first_run.start) as u32);
        }
        self.look_up(column)
    }

    #[inline(never)]
    fn look_up(&mut self, column: usize) -> std::result::Result<u32, Refusal> {
        let (unit, offset) = self.pattern.locate([column]).ok_or(Refusal::OutOfBounds)?;
        if unit == self.me {
            return Ok(offset as u32);
        }
        if let Some(&number) = self.seen.get(&column) {
            return Ok(number);
        }
        let number = u32::try_from(self.own_len + self.ghosts.len());
        let number = number.map_err(|_| Refusal::TooManyColumns)?;
        self.seen.try_reserve(1)?;
        self.ghosts.try_reserve(1)?;
        self.seen.insert(column, number);
        self.ghosts.push(column);
        Ok(number)
    }

    /// Numbers the entries that have come from another unit.
    pub fn take_in<T: Element>(&mut self, arrived: &[ForeignEntry<T>]) -> Result<Entries<T>> {
        let mut entries = Entries::new();
        let mut take_all = || {
            for run in arrived.chunk_by(|a, b| a.row == b.row) {
                entries.begin_row(run[0].row)?;
                for entry in run {
                    entries.push(self.of(entry.column)?, entry.value)?;
                }
            }
            Ok(())
        };
        match take_all() {
            Ok(()) => Ok(entries),
            Err(Refusal::TooManyColumns) => Err(too_many_to_number(self.me)),
            Err(_) => Err(no_room()),
        }
    }
}

/// The triplets that this unit has brought.
pub(super) struct Brought<T> {
    pub own: Entries<T>,
    /// By owner.
    pub foreign: BTreeMap<usize, Vec<ForeignEntry<T>>>,
}

impl<T: Element> Brought<T> {
    pub fn new(
        rows: &Pattern<1>,
        columns: &mut ColumnNumbers<'_>,
        mut triplets: impl Iterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        let mut brought = Brought {
            own: Entries::new(),
            foreign: BTreeMap::new(),
        };
        // The row that `own` is at.
        let mut open_row = None;
        let mut latest = (0, 0);
        let near = columns.first_run.clone();
        let outcome = triplets.try_for_each(
            #[inline(always)]
            |(row, column, value)| {
                if open_row == Some(row) && near.contains(&column) && brought.own.has_room() {
                    brought
                        .own
                        .push_into_room((column - near.start) as u32, value);
                    return Ok(());
                }
                latest = (row, column);
                brought.take_slowly(rows, columns, &mut open_row, (row, column, value))
            },
        );
        match outcome {
            Ok(()) => Ok(brought),
            Err(Refusal::NoRoom) => Err(no_room()),
            Err(Refusal::TooManyColumns) => Err(too_many_to_number(columns.me)),
            Err(Refusal::OutOfBounds) => {
                let shape = [rows.len(), columns.pattern.len()];
                let message = format!(
                    "the entry {latest:?} is out of bounds. It must be within the shape, {shape:?}."
                );
                Err(Error::new(ErrorKind::OutOfBounds, message))
            }
        }
    }

    #[inline(never)]
    fn take_slowly(
        &mut self,
        rows: &Pattern<1>,
        columns: &mut ColumnNumbers<'_>,
        open_row: &mut Option<usize>,
        (row, column, value): (usize, usize, T),
    ) -> std::result::Result<(), Refusal> {
        let place = rows
            .locate([row])
            .filter(|_| column < columns.pattern.len());
        let (unit, offset) = place.ok_or(Refusal::OutOfBounds)?;
        if unit == columns.me {
            if open_row.replace(row) != Some(row) {
                self.own.begin_row(offset as u32)?;
            }
            return Ok(self.own.push(columns.of(column)?, value)?);
        }
        let entries = self.foreign.entry(unit).or_default();
        entries.try_reserve(1)?;
        entries.push(ForeignEntry {
            row: offset as u32,
            column,
            value,
        });
        Ok(())
    }
}
