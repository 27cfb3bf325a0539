//! The greatest elements.

use std::cmp::Reverse;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use dart::internal::{CallExt, EnterExt};
use dart::{Arg, Call, Context, Result};

use crate::local::split::Split;
use crate::operand::Operand;
use crate::ordered::Ordered;
use crate::range::{Element, GlobalRange};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Contender<T> {
    element: T,
    /// Its rank on its unit, until that is turned into its position.
    place: usize,
}

/// Keeps the `k` best, in their order.
fn keep_best<T: Element + Ordered>(mut all: Vec<Contender<T>>, k: usize) -> Vec<Contender<T>> {
    all.sort_by_key(|&Contender { element, place }| (Reverse(element.key()), place));
    all.truncate(k);
    all
}

/// The `k` greatest elements with their indices, the greatest first, on every unit. Collective.
///
/// Of equal elements the earlier one comes first, and a NaN is the greatest. A shorter range gives
/// all that it has. It reads the range once, and holds about 2 `k` elements.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::top_k(ctx, &a, 2)?, [(4, 5), (2, 4)]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn top_k<R: GlobalRange<Item: Ordered>>(
    ctx: &Context,
    range: &R,
    k: usize,
) -> Result<Vec<(R::Index, R::Item)>> {
    let _entered = ctx.enter("top_k");
    let (range, storage) = range.parts();
    let args = [
        range.arg("range"),
        Arg::number("number of elements", k as u64),
    ];
    let join = |lower: Vec<_>, upper: Vec<_>| keep_best([lower, upper].concat(), k);
    let own = range.check(ctx).map(|()| {
        let elements = Operand::own(&range, storage);
        let len = range.layout.local_len();
        let mut best =
            Split::anywhere(ctx, len, len).fold(&|ranks| best_of(&elements, ranks, k), &join);
        for contender in &mut best {
            contender.place = range.layout.run(contender.place).position;
        }
        best
    });
    let best = Call::new("top_k", &args).reduce_vec(ctx, own, join)?;
    Ok(best
        .into_iter()
        .map(|Contender { element, place }| (range.index(place), element))
        .collect())
}

fn best_of<T: Element + Ordered>(
    elements: &Operand<'_, T>,
    ranks: Range<usize>,
    k: usize,
) -> Vec<Contender<T>> {
    let mut best = Vec::new();
    if k == 0 {
        return best;
    }
    // The key of the last of `k` elements that come before the rest.
    let mut bar = None;
    for (first, slice) in elements.slices(ranks) {
        for (place, &element) in (first..).zip(slice) {
            if Some(element.key()) <= bar {
                continue;
            }
            best.push(Contender { element, place });
            if best.len() / 2 >= k.max(64) {
                best = keep_best(best, k);
                bar = Some({ best[k - 1].element }.key());
            }
        }
    }
    keep_best(best, k)
}
