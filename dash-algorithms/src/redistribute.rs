//! Moving elements from one layout to another through bounded buffers.

use dart::{Call, Context, Result};

use crate::layout::Layout;
use crate::plan::{Addressing, Plan};
use crate::range::Element;

/// How much of each stripe one round moves.
const WINDOW_BYTES: usize = 1 << 20;
/// A round's plan takes up to 48 bytes an element, so small elements need a limit of their own.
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
    let (mut outgoing, mut incoming) = (Plan::new(me, units, Addressing::Offsets), Plan::new(me, units, addressing));
    let (mut packed, mut arrived) = (Vec::new(), Vec::new());

    for start in (0..stripe).step_by(window) {
        let end = stripe.min(start + window);
        let windows = (0..units).map(|unit| len.min(unit * stripe + start)..len.min(unit * stripe + end));
        outgoing.make(from, to, &mut windows.clone());
        incoming.make(to, from, &mut windows.clone());

        let sends = outgoing.sends(source, &mut packed);
        call.exchange(ctx, &sends, &mut incoming.receives(target, &mut arrived))?;
        incoming.unpack(&mut arrived, target);
        outgoing.copy_own(source, &incoming, target);
    }
    Ok(())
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
