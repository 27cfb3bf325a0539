//! Moving elements from one layout to another through bounded buffers.
//!
//! Where the shapes agree, what one unit sends another is a product of one set of indices for each
//! axis, which is quick to work out (`by_axis`). Otherwise, and for algorithms that need the
//! elements in order, they go by their row-major positions (`by_position`).

mod block;
mod by_axis;
pub(crate) mod by_position;
mod flow;
mod places;
pub(crate) mod rounds;

use dart::{Call, Context, Result};

use self::by_axis::{Landing, MatchedAxes};
use self::by_position::{Addressing, Mover};
use self::rounds::{Rounds, window_for};
use crate::layout::Layout;
use crate::range::Element;

/// Copies each position that both layouts have from `source`, laid out as `from`, to `target`, laid
/// out as `to`. Collective; `call` must settle both layouts.
pub fn redistribute<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    from: &dyn Layout,
    source: &[T],
    to: &dyn Layout,
    target: &mut [T],
) -> Result<()> {
    if from.has_shape_of(to) {
        let axes = MatchedAxes {
            source: from.long_axes(),
            target: to.long_axes(),
        };
        let landing = Landing {
            update: |from: &T, to: &mut T| *to = *from,
            as_room: Some(|to| to),
        };
        return by_axis::run(ctx, call, (from, source), (to, target), &axes, landing);
    }
    redistribute_by_position(ctx, call, from, source, to, target)
}

/// As [`redistribute`], but it asks the layouts about positions only, never about axes.
pub fn redistribute_by_position<T: Element>(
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
    let mut mover = Mover::new(ctx, Addressing::Offsets(0), Addressing::Offsets(0));
    rounds.try_for_each(|round| mover.run(ctx, call, round, (from, source), (to, target)))
}

/// Calls `update` with each element of `source` and its counterpart in `target`, whose axis `k` is
/// the source's `order[k]`. Collective; `call` must settle both layouts, whose shapes fit.
pub fn permute<T: Element, U: Element>(
    ctx: &Context,
    call: &Call<'_>,
    source: (&dyn Layout, &[T]),
    target: (&dyn Layout, &mut [U]),
    order: &[usize],
    update: impl Fn(&T, &mut U) + Sync,
) -> Result<()> {
    let long_axes = target.0.long_axes();
    let axes = MatchedAxes {
        source: long_axes.iter().map(|&axis| order[axis]).collect(),
        target: long_axes,
    };
    by_axis::run(
        ctx,
        call,
        source,
        target,
        &axes,
        Landing {
            update,
            as_room: None,
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stretches::Stretches;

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
            let from = Stretches::new([4, 0], unit);
            let to = Stretches::blocked(4, 2, unit);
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
