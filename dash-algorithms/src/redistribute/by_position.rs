//! Moving elements by their row-major positions, a window of them in each round. The layouts may
//! have any shapes.

use std::ops::Range;

use dart::internal::ExchangeExt;
use dart::{Call, Context, Result};

use super::block::for_each_pair;
use super::places::Stride;
use super::rounds::Round;
use crate::layout::Layout;
use crate::range::Element;

/// Where in its buffer an element is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Addressing {
    /// This far from its offset: the buffer is the layout's storage.
    Offsets(isize),
    /// At its slot: the buffer holds the round's elements and no others.
    Slots,
}

/// The routes and buffers that one round after another reuses.
pub(crate) struct Mover<T> {
    outgoing: Routing,
    incoming: Routing,
    packed: Vec<T>,
    arrived: Vec<T>,
    is_first_round: bool,
}

impl<T: Element> Mover<T> {
    pub(crate) fn new(ctx: &Context, source: Addressing, target: Addressing) -> Self {
        let routing = |addressing| Routing {
            me: ctx.team().unit(),
            strides: vec![Vec::new(); ctx.team().size()],
            addressing,
        };
        Self {
            outgoing: routing(source),
            incoming: routing(target),
            packed: Vec::new(),
            arrived: Vec::new(),
            is_first_round: true,
        }
    }

    pub(crate) fn read_with(&mut self, addressing: Addressing) {
        self.outgoing.addressing = addressing;
    }

    /// Copies the positions of `round`. Collective.
    pub(crate) fn run(
        &mut self,
        ctx: &Context,
        call: &Call<'_>,
        round: Round,
        source: (&dyn Layout, &[T]),
        target: (&dyn Layout, &mut [T]),
    ) -> Result<()> {
        self.run_on(ctx, call, round.windows(), source, target)
    }

    /// Copies the positions in `windows`, which rise and are the same on all units. Collective.
    pub(crate) fn run_on(
        &mut self,
        ctx: &Context,
        call: &Call<'_>,
        windows: impl Iterator<Item = Range<usize>> + Clone,
        (from, source): (&dyn Layout, &[T]),
        (to, target): (&dyn Layout, &mut [T]),
    ) -> Result<()> {
        if std::mem::take(&mut self.is_first_round) {
            from.learn_owners(ctx, call)?;
            to.learn_owners(ctx, call)?;
        }
        self.outgoing.plan(from, to, windows.clone());
        self.incoming.plan(to, from, windows);
        let sends = self.outgoing.sends(source, &mut self.packed);
        call.exchange(
            ctx,
            &sends,
            &mut self.incoming.receives(target, &mut self.arrived),
        )?;
        for (_, strides, packed) in self.incoming.buffered(&mut self.arrived) {
            copy(packed, &[Stride::of(0..packed.len())], target, strides);
        }
        let me = self.outgoing.me;
        copy(
            source,
            &self.outgoing.strides[me],
            target,
            &self.incoming.strides[me],
        );
        Ok(())
    }
}

/// One side of a round: this unit's elements, by the unit that holds the same positions in the
/// other layout, and in order of position.
struct Routing {
    me: usize,
    strides: Vec<Vec<Stride>>,
    addressing: Addressing,
}

/// How many positions from this one on lie in its row, if the layout's rows are cyclic.
fn rest_of_cyclic_row(layout: &dyn Layout, position: usize) -> usize {
    let row_len = layout.shape()[layout.shape().len() - 1];
    row_len - position % row_len
}

impl Routing {
    fn plan(
        &mut self,
        ours: &dyn Layout,
        theirs: &dyn Layout,
        windows: impl Iterator<Item = Range<usize>>,
    ) {
        self.strides.iter_mut().for_each(Vec::clear);
        let cycles = (ours.cycle(), theirs.cycle());
        let mut slot = 0;
        for window in windows {
            let mut ranks = ours.rank_of(window.start)..ours.rank_of(window.end);
            while !ranks.is_empty() {
                let run = ours.run(ranks.start);
                let start = match self.addressing {
                    Addressing::Offsets(shift) => run.offset.wrapping_add_signed(shift),
                    Addressing::Slots => slot,
                };
                let rest_of = |layout| rest_of_cyclic_row(layout, run.position);
                let len = if let (None, Some(step)) = cycles {
                    let len = run.len.min(ranks.len()).min(rest_of(theirs));
                    for n in 0..len.min(step) {
                        let stride = Stride {
                            start: start + n,
                            len: (len - n).div_ceil(step),
                            step,
                        };
                        self.strides[theirs.locate(run.position + n).unit].push(stride);
                    }
                    len
                } else {
                    let piece = theirs.locate(run.position);
                    let with_one_owner = match cycles {
                        (None, _) => run.len.min(piece.len),
                        (Some(step), Some(their_step)) if step == their_step => {
                            rest_of(ours).min(rest_of(theirs)).div_ceil(step)
                        }
                        (Some(step), _) => rest_of(ours).min(piece.len).div_ceil(step),
                    };
                    let len = with_one_owner.min(ranks.len());
                    self.push_run(piece.unit, start..start + len);
                    len
                };
                ranks.start += len;
                slot += len;
            }
        }
    }

    fn push_run(&mut self, unit: usize, run: Range<usize>) {
        match self.strides[unit].last_mut() {
            Some(last) if last.start + last.len == run.start => last.len += run.len(),
            _ => self.strides[unit].push(Stride::of(run)),
        }
    }

    /// What to send to each other unit. Elements with gaps between them are packed into `buffer`.
    fn sends<'a, T: Element>(
        &self,
        source: &'a [T],
        buffer: &'a mut Vec<T>,
    ) -> Vec<(usize, &'a [T])> {
        let mut sends: Vec<_> = self
            .direct()
            .map(|(unit, offsets)| (unit, &source[offsets]))
            .collect();
        for (unit, strides, packed) in self.buffered(buffer) {
            copy(source, strides, packed, &[Stride::of(0..packed.len())]);
            sends.push((unit, packed));
        }
        sends
    }

    /// Where to receive from each other unit. What lands in `buffer` must then be unpacked.
    fn receives<'a, T: Element>(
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
            let room = rest
                .split_off_mut(..total(strides))
                .expect("it has been sized");
            (unit, strides, room)
        })
    }
}

fn contiguous(strides: &[Stride]) -> Option<Range<usize>> {
    match strides {
        [only] if only.step == 1 => Some(only.start..only.start + only.len),
        _ => None,
    }
}

fn copy<T: Copy>(source: &[T], from: &[Stride], target: &mut [T], to: &[Stride]) {
    for_each_pair(source, from, target, to, &|from, to| *to = *from);
}
