//! Moving elements from one layout to another through bounded buffers.

use dart::internal::ExchangeExt;
use dart::{Call, Context, Result};

use crate::layout::Layout;
use crate::plan::{Addressing, Plan};
use crate::range::Element;
use crate::rounds::{Round, Rounds, window_for};

/// Copies each position that both layouts have from `source`, laid out as `from`, to `target`, laid
/// out as `to`. Collective; every unit must describe the same two layouts, so check the header
/// first.
pub fn redistribute<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    from: &dyn Layout,
    source: &[T],
    to: &dyn Layout,
    target: &mut [T],
) -> Result<()> {
    let window = window_for(size_of::<T>());
    // Between layouts in unit order, whole stretches go straight from storage to storage.
    let mut rounds = if from.is_in_unit_order() && to.is_in_unit_order() {
        Rounds::new(from.len().min(to.len()), ctx.team().size(), window)
    } else {
        Rounds::balanced(ctx, call, &[from, to], window)?
    };
    let mut mover = Mover::new(ctx, Addressing::Offsets, Addressing::Offsets);
    rounds.try_for_each(|round| mover.run(ctx, call, round, (from, source), (to, target)))
}

/// The plans and buffers that one round after another reuses.
pub(crate) struct Mover<T> {
    outgoing: Plan,
    incoming: Plan,
    packed: Vec<T>,
    arrived: Vec<T>,
}

impl<T: Element> Mover<T> {
    pub(crate) fn new(ctx: &Context, source: Addressing, target: Addressing) -> Self {
        let plan = |addressing| Plan::new(ctx.team().unit(), ctx.team().size(), addressing);
        Self {
            outgoing: plan(source),
            incoming: plan(target),
            packed: Vec::new(),
            arrived: Vec::new(),
        }
    }

    /// Copies the positions of `round`. Collective.
    pub(crate) fn run(
        &mut self,
        ctx: &Context,
        call: &Call<'_>,
        round: Round,
        (from, source): (&dyn Layout, &[T]),
        (to, target): (&dyn Layout, &mut [T]),
    ) -> Result<()> {
        self.outgoing.make(from, to, round);
        self.incoming.make(to, from, round);
        let sends = self.outgoing.sends(source, &mut self.packed);
        call.exchange(
            ctx,
            &sends,
            &mut self.incoming.receives(target, &mut self.arrived),
        )?;
        self.incoming.unpack(&mut self.arrived, target);
        self.outgoing.copy_own(source, &self.incoming, target);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Stretches;

    #[test]
    fn stretches_locate_their_elements() {
        let layout = Stretches::new([2, 0, 3], 2);
        assert_eq!(
            (layout.len(), layout.local_len(), layout.locate(3).offset),
            (5, 3, 1)
        );
    }

    #[test]
    fn one_unit_spreads_its_elements() {
        let parts = dart::run_in_process(2, |ctx| {
            let unit = ctx.team().unit();
            let (from, to) = (Stretches::new([4, 0], unit), Stretches::blocked(4, 2, unit));
            let source: &[u8] = if unit == 0 { &[1, 2, 3, 4] } else { &[] };
            let mut target = [0; 2];
            redistribute(
                ctx,
                &Call::new("spread", &[]),
                &from,
                source,
                &to,
                &mut target,
            )?;
            Ok(target)
        });
        assert_eq!(parts.unwrap(), [[1, 2], [3, 4]]);
    }
}
