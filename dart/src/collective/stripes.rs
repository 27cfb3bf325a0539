//! The element-wise reduction of a long slice, a stripe at a time.
//!
//! A stripe has one piece for each unit. Unit k gets every unit's piece k, folds them in unit order, and hands the result
//! out. The grouping is fixed, so the bits do not depend on the order of arrival.

use super::call::move_bytes;
use crate::base::error::Result;
use crate::matching::stream::{Stream, Turn};
use crate::wire::codec::damaged;

/// Folds the second run of elements into the first. The flag says that the second is the lower units'.
pub(super) type Fold<'a> = dyn Fn(&mut [u8], &[u8], bool) + 'a;

pub(super) struct Stripes<'a> {
    pub stream: &'a Stream,
    pub turn: Turn,
    /// The only unit whose slice changes, if not all do.
    pub root: Option<usize>,
    /// The bytes of an element, and of a piece.
    pub size: usize,
    pub piece: usize,
    pub fold: &'a Fold<'a>,
    /// Room for a piece from each unit.
    pub staged: Vec<u8>,
}

impl Stripes<'_> {
    /// The team has two units or more.
    pub fn reduce(&mut self, stripe: &mut [u8]) -> Result<()> {
        let (me, units) = (self.stream.team.unit(), self.stream.team.size());
        let wants_result = |unit: usize| self.root.is_none_or(|root| root == unit);
        let mut theirs: Vec<_> = stripe.chunks_mut(self.piece).enumerate().collect();
        let mine = if me < theirs.len() { theirs.remove(me).1 } else { &mut [] };
        let mut staged: Vec<_> = self.staged.chunks_mut(self.piece).map(|room| &mut room[..mine.len()]).collect();
        let result = if wants_result(me) {
            mine
        } else {
            staged[me].copy_from_slice(mine);
            std::mem::take(&mut staged[me])
        };

        // From this unit outwards. The first piece is folded as it arrives; the others wait for their turn.
        let sources: Vec<_> = (0..me).rev().chain(me + 1..units).filter(|_| !result.is_empty()).collect();
        let sends: Vec<_> = theirs.iter().map(|(unit, piece)| (*unit, &**piece)).collect();
        let mut received = vec![0; sources.len()];
        self.stream.transfer(self.turn, self.size, &sends, &sources, &mut |place, bytes| {
            let (unit, range) = (sources[place], received[place]..received[place] + bytes.len());
            received[place] = range.end;
            match place {
                0 => (self.fold)(result.get_mut(range).ok_or_else(damaged)?, bytes, unit < me),
                _ => staged[unit].get_mut(range).ok_or_else(damaged)?.copy_from_slice(bytes),
            }
            Ok(())
        })?;
        sources.iter().skip(1).for_each(|&unit| (self.fold)(result, staged[unit], unit < me));

        let sends = (0..units).filter(|&unit| unit != me && wants_result(unit)).map(|unit| (unit, &*result)).collect();
        theirs.retain(|_| wants_result(me));
        move_bytes(self.stream, self.turn, self.size, sends, theirs)
    }
}
