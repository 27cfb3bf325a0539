//! Finding many values in a sorted range.

use bytemuck::{Pod, Zeroable};
use dart::internal::{CallExt, EnterExt};
use dart::{Arg, Call, Context, Error, ErrorKind, Mailer, Result};

use crate::buffer::zeroed;
use crate::layout::Layout;
use crate::ordered::Ordered;
use crate::range::{Element, GlobalRange, Private};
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
    fn comes_before<K: Ord>(self, element: K, value: K) -> bool {
        match self {
            SearchSide::Left => element < value,
            SearchSide::Right => element <= value,
        }
    }
}

/// How a search compares -0 and 0.
#[derive(Clone, Copy)]
enum Zeros {
    Equal,
    /// As in a sort. That puts `[-0, 2]` before `[0, 1]`, which is out of order if they are equal.
    Apart,
}

impl Zeros {
    fn of<T: Element + Ordered>(fences: &[PartEnds<T>]) -> Self {
        let ends = fences.iter().flat_map(|fence| [fence.first, fence.last]);
        if fences.iter().all(|fence| fence.allows_equal_zeros == 1)
            && ends.is_sorted_by_key(|end| Zeros::Equal.key(end))
        {
            Zeros::Equal
        } else {
            Zeros::Apart
        }
    }

    fn key<T: Ordered>(self, element: T) -> T::Key {
        match self {
            Zeros::Equal => element.key().merge_zeros(Private),
            Zeros::Apart => element.key(),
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

/// A unit that has elements, and its first and last one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct PartEnds<T> {
    unit: usize,
    first: T,
    last: T,
    allows_equal_zeros: u8,
}

/// For each of `values`, the index at which it would have to be inserted to keep `sorted` in the
/// order of [`sort`](crate::algorithms::sort). Collective.
///
/// Each unit brings its own values, and they take bounded memory on their way. If a unit's elements
/// are not one stretch, as in a cyclic array, the search runs on a blocked copy. Only the order of
/// the units' last elements is checked.
///
/// -0 equals 0, also within a key of several numbers, unless the range is sorted only by telling
/// them apart, as `[[-0, 2], [0, 1]]` is. A range of such keys is read once to find that out.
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
pub fn search_sorted<R: GlobalRange<Index = usize, Item: Ordered>>(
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

    let fence = own.fence(team.unit());
    let fences = call.reduce_vec(ctx, Ok(Vec::from_iter(fence)), |lower, upper| {
        [lower, upper].concat()
    })?;
    let zeros = Zeros::of(&fences);
    if !fences.is_sorted_by_key(|fence| zeros.key(fence.last)) {
        let message = format!("{range} is not sorted. Sort it first.");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }

    let comes_before =
        |element: R::Item, value: R::Item| side.comes_before(zeros.key(element), zeros.key(value));

    let mut positions = vec![range.layout.len(); values.len()];
    let handle = |&query: &Query<R::Item>, mail: &mut Mailer<'_, Query<R::Item>>| {
        if query.is_answer == 1 {
            positions[query.number] = query.word;
            return Ok(());
        }
        let word = own.partition_point(|element| comes_before(element, query.value));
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
            let owner = fences.partition_point(|fence| comes_before(fence.last, value));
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

impl<'a, T: Element + Ordered> OwnStretch<'a, T> {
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

    fn element(&self, rank: usize) -> T {
        self.storage[rank * self.stride]
    }

    fn fence(&self, unit: usize) -> Option<PartEnds<T>> {
        let last = self.element(self.len.checked_sub(1)?);
        // Only a key of one number has a radix, and there a sort leaves the zeros side by side.
        let is_in_doubt = last.key().has_floats(Private) && last.key().radix().is_none();
        let allows_equal_zeros = !is_in_doubt
            || (0..self.len).is_sorted_by_key(|rank| Zeros::Equal.key(self.element(rank)));
        Some(PartEnds {
            unit,
            first: self.element(0),
            last,
            allows_equal_zeros: allows_equal_zeros.into(),
        })
    }

    /// The position of the first element that does not come before.
    fn partition_point(&self, comes_before: impl Fn(T) -> bool) -> usize {
        let mut candidates = 0..self.len;
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            if comes_before(self.element(middle)) {
                candidates.start = middle + 1;
            } else {
                candidates.end = middle;
            }
        }
        self.first_position + candidates.start
    }
}
