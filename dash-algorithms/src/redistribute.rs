//! Moving elements from one layout to another through bounded buffers.

use std::ops::Range;

use dart::{Call, Context, Result};

use crate::layout::Layout;
use crate::range::Element;

/// How much of each stripe one round moves.
const WINDOW_BYTES: usize = 1 << 20;
/// A round's plan takes up to 32 bytes an element, so small elements need a limit of their own.
const WINDOW_ELEMENTS: usize = 1 << 16;

/// Copies each position that both layouts have from `source`, laid out as `from`, to `target`, laid out as `to`.
/// Collective; every unit must describe the same two layouts, so check the header first.
///
/// The positions are cut into one stripe a unit, and each round moves a window of every stripe. That keeps all units
/// busy on blocked and on cyclic layouts alike, while a unit buffers only its share of a round.
pub(crate) fn redistribute<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    from: &dyn Layout,
    source: &[T],
    to: &dyn Layout,
    target: &mut [T],
) -> Result<()> {
    transfer(ctx, call, (from, source), (to, target), Addressing::Offsets)
}

/// Where in the target an element goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Addressing {
    /// To its offset: the target is the layout's storage.
    Offsets,
    /// To its rank: the target holds the range's elements and no others.
    Ranks,
}

pub(crate) fn transfer<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    (from, source): (&dyn Layout, &[T]),
    (to, target): (&dyn Layout, &mut [T]),
    addressing: Addressing,
) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let len = from.len().min(to.len());
    let stripe = len.div_ceil(units);
    let window = (WINDOW_BYTES / size_of::<T>().max(1)).clamp(1, WINDOW_ELEMENTS);
    let (mut outgoing, mut incoming) = (Plan::new(units, Addressing::Offsets), Plan::new(units, addressing));
    let (mut packed, mut arrived) = (Vec::new(), Vec::new());

    for start in (0..stripe).step_by(window) {
        let end = stripe.min(start + window);
        let windows = (0..units).map(|unit| len.min(unit * stripe + start)..len.min(unit * stripe + end));
        outgoing.make(from, to, &mut windows.clone());
        incoming.make(to, from, &mut windows.clone());

        let sends = outgoing.sends(me, source, &mut packed);
        call.exchange(ctx, &sends, &mut incoming.receives(me, target, &mut arrived))?;
        incoming.unpack(me, &arrived, target);
        copy_pieces(source, &outgoing.pieces[me], target, &incoming.pieces[me]);
    }
    Ok(())
}

/// This unit's offsets in one round, by the unit that holds the same positions in the other layout.
struct Plan {
    pieces: Vec<Vec<Range<usize>>>,
    addressing: Addressing,
}

impl Plan {
    fn new(units: usize, addressing: Addressing) -> Self {
        Self { pieces: vec![Vec::new(); units], addressing }
    }

    fn make(&mut self, ours: &dyn Layout, theirs: &dyn Layout, windows: &mut dyn Iterator<Item = Range<usize>>) {
        self.pieces.iter_mut().for_each(Vec::clear);
        // Their run often covers many of ours, so it is looked up again only when we have passed its end.
        let (mut peer, mut peer_end) = (0, 0);
        for window in windows {
            let mut rank = ours.rank_of(window.start);
            for run in ours.runs(rank..ours.rank_of(window.end)) {
                let first = if self.addressing == Addressing::Ranks { rank } else { run.offset };
                rank += run.len;
                let mut done = 0;
                while done < run.len {
                    let (position, offset) = (run.position + done, first + done);
                    if position >= peer_end {
                        let piece = theirs.locate(position);
                        (peer, peer_end) = (piece.unit, position + piece.len);
                    }
                    let len = (peer_end - position).min(run.len - done);
                    match self.pieces[peer].last_mut() {
                        Some(last) if last.end == offset => last.end += len,
                        _ => self.pieces[peer].push(offset..offset + len),
                    }
                    done += len;
                }
            }
        }
    }

    fn peers(&self, me: usize) -> impl Iterator<Item = (usize, &[Range<usize>])> {
        let all = self.pieces.iter().map(Vec::as_slice).enumerate();
        all.filter(move |(unit, pieces)| *unit != me && !pieces.is_empty())
    }

    /// The peers whose elements go through a buffer. A single piece travels straight from or to the storage.
    fn scattered(&self, me: usize) -> impl Iterator<Item = (usize, &[Range<usize>])> {
        self.peers(me).filter(|(_, pieces)| pieces.len() > 1)
    }

    fn sends<'a, T: Copy>(&self, me: usize, source: &'a [T], buffer: &'a mut Vec<T>) -> Vec<(usize, &'a [T])> {
        buffer.clear();
        for piece in self.scattered(me).flat_map(|(_, pieces)| pieces) {
            match &source[piece.clone()] {
                [one] => buffer.push(*one),
                many => buffer.extend_from_slice(many),
            }
        }
        let mut rest = &buffer[..];
        let sends = self.peers(me).map(|(unit, pieces)| match pieces {
            [whole] => (unit, &source[whole.clone()]),
            _ => (unit, rest.split_off(..total(pieces)).expect("packed above")),
        });
        sends.collect()
    }

    fn receives<'a, T: Element>(
        &self,
        me: usize,
        mut target: &'a mut [T],
        buffer: &'a mut Vec<T>,
    ) -> Vec<(usize, &'a mut [T])> {
        buffer.resize(self.scattered(me).map(|(_, pieces)| total(pieces)).sum(), T::zeroed());
        let mut rest = &mut buffer[..];
        let mut receives: Vec<_> = (self.scattered(me))
            .map(|(unit, pieces)| (unit, rest.split_off_mut(..total(pieces)).expect("sized above")))
            .collect();
        let mut whole: Vec<_> = self.peers(me).filter(|(_, pieces)| pieces.len() == 1).collect();
        whole.sort_unstable_by_key(|(_, pieces)| pieces[0].start);
        for (unit, pieces) in whole.into_iter().rev() {
            let tail = target.split_off_mut(pieces[0].start..).expect("the pieces are disjoint");
            receives.push((unit, &mut tail[..pieces[0].len()]));
        }
        receives
    }

    fn unpack<T: Copy>(&self, me: usize, buffer: &[T], target: &mut [T]) {
        let mut arrived = 0..0;
        for (_, pieces) in self.scattered(me) {
            arrived = arrived.end..arrived.end + total(pieces);
            copy_pieces(buffer, std::slice::from_ref(&arrived), target, pieces);
        }
    }
}

fn total(pieces: &[Range<usize>]) -> usize {
    pieces.iter().map(Range::len).sum()
}

/// Copies between two lists of pieces that have the same total length.
fn copy_pieces<T: Copy>(source: &[T], from: &[Range<usize>], target: &mut [T], to: &[Range<usize>]) {
    let mut from = from.iter();
    let mut left: &[T] = &[];
    for piece in to {
        let mut room = &mut target[piece.clone()];
        while !room.is_empty() {
            if left.is_empty() {
                left = &source[from.next().expect("both plans cover the same positions").clone()];
            }
            let len = left.len().min(room.len());
            if len == 1 {
                room[0] = left[0];
            } else {
                room[..len].copy_from_slice(&left[..len]);
            }
            (left, room) = (&left[len..], &mut room[len..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Stretches;

    #[test]
    fn stretches_locate_their_elements() {
        let layout = Stretches::new([2, 0, 3], 2);
        assert_eq!((layout.len(), layout.local_len(), layout.locate(3).offset), (5, 3, 1));
    }

    #[test]
    fn one_unit_spreads_its_elements() {
        let parts = dart::run_in_process(2, |ctx| {
            let unit = ctx.team().unit();
            let (from, to) = (Stretches::new([4, 0], unit), Stretches::blocked(4, 2, unit));
            let source: &[u8] = if unit == 0 { &[1, 2, 3, 4] } else { &[] };
            let mut target = [0; 2];
            redistribute(ctx, &Call::new("spread", &[]), &from, source, &to, &mut target)?;
            Ok(target)
        });
        assert_eq!(parts.unwrap(), [[1, 2], [3, 4]]);
    }
}
