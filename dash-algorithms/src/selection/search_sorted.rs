//! Finding many values in a sorted range.

use bytemuck::{Pod, Zeroable};
use dart::internal::{CallExt, EnterExt};
use dart::{Arg, Call, Context, Error, ErrorKind, Mailer, Result};

use crate::buffer::zeroed;
use crate::layout::Layout;
use crate::ordered::Ordered;
use crate::range::{Element, GlobalRange};
use crate::redistribute::redistribute;
use crate::stretches::Stretches;

/// Which end of a run of equal elements [`search_sorted`] finds.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let ones = a.slice(1..2);
/// assert_eq!(dash::search_sorted(ctx, &ones, &[1], dash::SearchSide::Left)?, [1]);
/// assert_eq!(dash::search_sorted(ctx, &ones, &[1], dash::SearchSide::Right)?, [2]);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SearchSide {
    /// The first element that is not less than the value: C++'s `lower_bound`.
    Left,
    /// The first element that is greater: C++'s `upper_bound`.
    Right,
}

impl SearchSide {
    /// Zeros of either sign count as equal, though a sort tells them apart.
    fn comes_before<T: Ordered + PartialEq>(self, element: &T, value: &T) -> bool {
        match self {
            SearchSide::Left => element.key() < value.key() && element != value,
            SearchSide::Right => element.key() <= value.key() || element == value,
        }
    }
}

/// A question, or its answer.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Query<T> {
    value: T,
    /// The value's number on the unit that asks.
    number: usize,
    /// That unit; in the answer, the position.
    word: usize,
    is_answer: u8,
}

/// A unit that has elements, and its last one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Fence<T> {
    unit: usize,
    last: T,
}

/// For each of `values`, the index at which it would have to be inserted to keep `sorted` in the
/// order of [`sort`](crate::algorithms::sort). Collective.
///
/// Each unit brings its own values, and they take bounded memory on their way. If a unit's elements
/// are not one stretch, as in a cyclic array, the search runs on a blocked copy. Only the order of
/// the units' last elements is checked.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let mut a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// dash::sort(ctx, &mut a)?;
/// assert_eq!(dash::search_sorted(ctx, &a, &[4, 0, 9], dash::SearchSide::Left)?, [3, 0, 5]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn search_sorted<R: GlobalRange<Index = usize, Item: Ordered + PartialEq>>(
    ctx: &Context,
    sorted: &R,
    values: &[R::Item],
    side: SearchSide,
) -> Result<Vec<usize>> {
    let _entered = ctx.enter("search_sorted");
    let (range, storage) = sorted.parts();
    let shown = format!("{side:?}");
    let args = [range.arg("range"), Arg::shown("side", side as u64, &shown)];
    let call = Call::new("search_sorted", &args);
    let team = ctx.team();
    let blocked = (!range.layout.is_in_unit_order())
        .then(|| Stretches::blocked(range.layout.len(), team.size(), team.unit()));
    let buffer = range
        .check(ctx)
        .and_then(|()| zeroed(blocked.as_ref().map_or(0, Layout::local_len), range.id));
    let mut copy = call.agree(ctx, buffer)?;
    let own = match &blocked {
        Some(blocked) => {
            redistribute(ctx, &call, range.layout, storage, blocked, &mut copy)?;
            OwnStretch::of(blocked, &copy)
        }
        None => OwnStretch::of(range.layout, storage),
    };

    let fence = own.last().map(|last| Fence {
        unit: team.unit(),
        last,
    });
    let fences = call.reduce_vec(ctx, Ok(Vec::from_iter(fence)), |lower, upper| {
        [lower, upper].concat()
    })?;
    if !fences.is_sorted_by_key(|fence| { fence.last }.key()) {
        let message = format!("{range} is not sorted. Sort it first.");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }

    let mut positions = vec![range.layout.len(); values.len()];
    let handle = |&query: &Query<R::Item>, mail: &mut Mailer<'_, Query<R::Item>>| {
        if query.is_answer == 1 {
            positions[query.number] = query.word;
            return Ok(());
        }
        let word = own.position_of(&{ query.value }, side);
        mail.send(
            query.word,
            &Query {
                word,
                is_answer: 1,
                ..query
            },
        )
    };
    dart::mailbox(ctx, handle, |mail| {
        for (number, &value) in values.iter().enumerate() {
            let owner = fences.partition_point(|fence| side.comes_before(&{ fence.last }, &value));
            if let Some(fence) = fences.get(owner) {
                mail.send(
                    fence.unit,
                    &Query {
                        value,
                        number,
                        word: team.unit(),
                        is_answer: 0,
                    },
                )?;
            }
        }
        Ok(())
    })?;
    Ok(positions
        .into_iter()
        .map(|position| range.index(position))
        .collect())
}

/// This unit's elements of a range of one axis that is in unit order.
struct OwnStretch<'a, T> {
    first_position: usize,
    len: usize,
    stride: usize,
    /// From the first element on.
    storage: &'a [T],
}

impl<'a, T: Element + Ordered + PartialEq> OwnStretch<'a, T> {
    fn of(layout: &dyn Layout, storage: &'a [T]) -> Self {
        let len = layout.local_len();
        let first = (len > 0).then(|| layout.run(0));
        OwnStretch {
            first_position: first.map_or(0, |run| run.position),
            len,
            stride: layout.local_box().axes[0].stride,
            storage: first.map_or(&[], |run| &storage[run.offset..]),
        }
    }

    fn last(&self) -> Option<T> {
        Some(self.storage[self.len.checked_sub(1)? * self.stride])
    }

    fn position_of(&self, value: &T, side: SearchSide) -> usize {
        let mut candidates = 0..self.len;
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            if side.comes_before(&self.storage[middle * self.stride], value) {
                candidates.start = middle + 1;
            } else {
                candidates.end = middle;
            }
        }
        self.first_position + candidates.start
    }
}
