//! One side of one round of a redistribution: which of this unit's elements go to, or come from,
//! which unit.

use std::ops::Range;

use crate::layout::Layout;
use crate::range::Element;
use crate::rounds::Round;

/// Where in its buffer an element is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Addressing {
    /// At its offset: the buffer is the layout's storage.
    Offsets,
    /// At its slot: the buffer holds the round's elements and no others.
    Slots,
}

/// `len` elements that are `step` apart.
#[derive(Clone, Copy)]
struct Stride {
    start: usize,
    len: usize,
    step: usize,
}

/// This unit's elements, by the unit that holds the same positions in the other layout, and in
/// order of position.
pub(crate) struct Plan {
    me: usize,
    strides: Vec<Vec<Stride>>,
    addressing: Addressing,
}

impl Plan {
    pub(crate) fn new(me: usize, units: usize, addressing: Addressing) -> Self {
        Self {
            me,
            strides: vec![Vec::new(); units],
            addressing,
        }
    }

    /// Plans the positions of `round`.
    pub(crate) fn make(&mut self, ours: &dyn Layout, theirs: &dyn Layout, round: Round) {
        self.strides.iter_mut().for_each(Vec::clear);
        let (cycles, mut slots) = ((ours.cycle(), theirs.cycle()), 0);
        for mut ranks in round.ranks(ours) {
            slots += ranks.len();
            while !ranks.is_empty() {
                let run = ours.run(ranks.start);
                let start = if self.addressing == Addressing::Slots {
                    slots - ranks.len()
                } else {
                    run.offset
                };
                if let (None, Some(step)) = cycles {
                    let len = run.len.min(ranks.len());
                    for n in 0..len.min(step) {
                        let stride = Stride {
                            start: start + n,
                            len: (len - n).div_ceil(step),
                            step,
                        };
                        self.strides[theirs.locate(run.position + n).unit].push(stride);
                    }
                    ranks.start += len;
                    continue;
                }
                let piece = theirs.locate(run.position);
                let len = ranks.len().min(match cycles {
                    (None, _) => run.len.min(piece.len),
                    (ours, theirs) if ours == theirs => usize::MAX,
                    (Some(step), _) => piece.len.div_ceil(step),
                });
                match self.strides[piece.unit].last_mut() {
                    Some(last) if last.start + last.len == start => last.len += len,
                    _ => self.strides[piece.unit].push(Stride {
                        start,
                        len,
                        step: 1,
                    }),
                }
                ranks.start += len;
            }
        }
    }

    /// What to send to each other unit. Elements with gaps between them are packed into `buffer`.
    pub(crate) fn sends<'a, T: Element>(
        &self,
        source: &'a [T],
        buffer: &'a mut Vec<T>,
    ) -> Vec<(usize, &'a [T])> {
        let mut sends: Vec<_> = self
            .direct()
            .map(|(unit, offsets)| (unit, &source[offsets]))
            .collect();
        for (unit, strides, packed) in self.buffered(buffer) {
            copy(source, strides, packed, &[whole(packed)]);
            sends.push((unit, packed));
        }
        sends
    }

    /// Where to receive from each other unit. What lands in `buffer` must then be
    /// [unpacked](Self::unpack).
    pub(crate) fn receives<'a, T: Element>(
        &self,
        mut target: &'a mut [T],
        buffer: &'a mut Vec<T>,
    ) -> Vec<(usize, &'a mut [T])> {
        let mut receives: Vec<_> = self
            .buffered(buffer)
            .map(|(unit, _, room)| (unit, room))
            .collect();
        let mut direct: Vec<_> = self.direct().collect();
        direct.sort_unstable_by_key(|(_, offsets)| offsets.start);
        for (unit, offsets) in direct.into_iter().rev() {
            let tail = target
                .split_off_mut(offsets.start..)
                .expect("the units' offsets are disjoint");
            receives.push((unit, &mut tail[..offsets.len()]));
        }
        receives
    }

    pub(crate) fn unpack<T: Element>(&self, buffer: &mut Vec<T>, target: &mut [T]) {
        for (_, strides, packed) in self.buffered(buffer) {
            copy(packed, &[whole(packed)], target, strides);
        }
    }

    /// Copies the elements that stay on this unit.
    pub(crate) fn copy_own<T: Element>(&self, source: &[T], incoming: &Self, target: &mut [T]) {
        copy(
            source,
            &self.strides[self.me],
            target,
            &incoming.strides[self.me],
        );
    }

    fn peers(&self) -> impl Iterator<Item = (usize, &[Stride])> + Clone {
        let all = self.strides.iter().map(Vec::as_slice).enumerate();
        all.filter(|(unit, strides)| *unit != self.me && !strides.is_empty())
    }

    /// The peers whose elements travel straight from or to the storage.
    fn direct(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.peers()
            .filter_map(|(unit, strides)| Some((unit, contiguous(strides)?)))
    }

    /// The other peers, each with its part of `buffer`.
    fn buffered<'a, T: Element>(
        &self,
        buffer: &'a mut Vec<T>,
    ) -> impl Iterator<Item = (usize, &[Stride], &'a mut [T])> {
        let peers = self
            .peers()
            .filter(|(_, strides)| contiguous(strides).is_none());
        let total = |strides: &[Stride]| strides.iter().map(|stride| stride.len).sum::<usize>();
        buffer.resize(
            peers.clone().map(|(_, strides)| total(strides)).sum(),
            T::zeroed(),
        );
        let mut rest = &mut buffer[..];
        peers.map(move |(unit, strides)| {
            (
                unit,
                strides,
                rest.split_off_mut(..total(strides)).expect("sized above"),
            )
        })
    }
}

fn contiguous(strides: &[Stride]) -> Option<Range<usize>> {
    match *strides {
        [
            Stride {
                start,
                len,
                step: 1,
            },
        ] => Some(start..start + len),
        _ => None,
    }
}

fn whole<T>(elements: &[T]) -> Stride {
    Stride {
        start: 0,
        len: elements.len(),
        step: 1,
    }
}

/// Copies between two lists of strides that have the same total length.
fn copy<T: Copy>(source: &[T], from: &[Stride], target: &mut [T], to: &[Stride]) {
    let mut strides = from.iter();
    let mut from = Stride {
        start: 0,
        len: 0,
        step: 1,
    };
    for mut to in to.iter().copied() {
        while to.len > 0 {
            if from.len == 0 {
                from = *strides.next().expect("both plans cover the same positions");
            }
            let len = from.len.min(to.len);
            if len > 1 && from.step == 1 && to.step == 1 {
                target[to.start..][..len].copy_from_slice(&source[from.start..][..len]);
            } else {
                (0..len).for_each(|n| {
                    target[to.start + n * to.step] = source[from.start + n * from.step]
                });
            }
            for stride in [&mut from, &mut to] {
                (stride.start, stride.len) = (stride.start + len * stride.step, stride.len - len);
            }
        }
    }
}
