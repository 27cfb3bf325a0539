//! One round's exchange between the owners of elements and the units that move them to or from the
//! file.

use dart::{Context, Result};

use super::share::{Portion, Share};

/// Its methods are collective. Each takes the round's portion of every unit.
pub(in crate::io) struct PortionExchange<'a> {
    share: Share<'a>,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

impl<'a> PortionExchange<'a> {
    pub fn new(share: Share<'a>) -> Self {
        Self {
            share,
            outgoing: Vec::new(),
            incoming: Vec::new(),
        }
    }

    /// The elements of this unit's portion, in order.
    #[track_caller]
    pub fn gather<'b>(
        &'b mut self,
        ctx: &Context,
        portions: &[Option<Portion>],
        storage: &'b [u8],
    ) -> Result<&'b [u8]> {
        let me = ctx.team().unit();
        let bytes = self.share.element_bytes;
        let mut counts = vec![0; portions.len()];
        let mut in_place = None;
        self.outgoing.clear();
        for (unit, portion) in portions.iter().enumerate() {
            let Some(portion) = portion else { continue };
            let owned = self.share.within(portion);
            match owned.span() {
                Some(span) if unit == me && owned.len() == portion.len() => in_place = Some(span),
                _ => {
                    counts[unit] = owned.len() * bytes;
                    owned.pack(storage, &mut self.outgoing);
                }
            }
        }
        let counts = ctx.all_to_all_varying_into(&self.outgoing, &counts, &mut self.incoming)?;
        match (&portions[me], in_place) {
            (_, Some(span)) => Ok(&storage[span]),
            (Some(portion), _) if !counts.contains(&self.incoming.len()) => {
                let mut cursors = starts(&counts);
                self.outgoing.clear();
                self.share.for_each_owner(portion, |unit, len| {
                    self.outgoing
                        .extend_from_slice(&self.incoming[cursors[unit]..][..len]);
                    cursors[unit] += len;
                });
                Ok(&self.outgoing)
            }
            _ => Ok(&self.incoming),
        }
    }

    /// Hands the elements of this unit's portion to their owners. `mine` is empty if they could not
    /// be read.
    #[track_caller]
    pub fn scatter(
        &mut self,
        ctx: &Context,
        portions: &[Option<Portion>],
        mine: &[u8],
        storage: &mut [u8],
    ) -> Result<()> {
        let me = ctx.team().unit();
        let mut counts = vec![0; portions.len()];
        let mut outgoing: &[u8] = &[];
        if let Some(portion) = portions[me].as_ref().filter(|_| !mine.is_empty()) {
            let owned = self.share.within(portion);
            if owned.len() == portion.len() {
                owned.unpack(mine, storage);
            } else {
                self.share
                    .for_each_owner(portion, |unit, len| counts[unit] += len);
                let (mut cursors, mut at) = (starts(&counts), 0);
                self.outgoing.resize(mine.len(), 0);
                self.share.for_each_owner(portion, |unit, len| {
                    self.outgoing[cursors[unit]..][..len].copy_from_slice(&mine[at..][..len]);
                    (cursors[unit], at) = (cursors[unit] + len, at + len);
                });
                outgoing = &self.outgoing;
            }
        }
        let counts = ctx.all_to_all_varying_into(outgoing, &counts, &mut self.incoming)?;
        for ((portion, start), count) in portions.iter().zip(starts(&counts)).zip(counts) {
            if let Some(portion) = portion.as_ref().filter(|_| count > 0) {
                let owned = self.share.within(portion);
                owned.unpack(&self.incoming[start..][..count], storage);
            }
        }
        Ok(())
    }
}

fn starts(counts: &[usize]) -> Vec<usize> {
    counts
        .iter()
        .scan(0, |start, count| {
            Some(std::mem::replace(start, *start + count))
        })
        .collect()
}
