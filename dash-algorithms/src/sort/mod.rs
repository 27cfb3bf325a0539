//! Distributed sorting: split into buckets, find exact cuts, exchange once, and finish each bucket.

mod buckets;
mod exchange;
mod merge;
mod order;
mod radix;
mod relay;
mod splitters;
pub(crate) mod stable;
mod two_levels;
mod watch;

use std::cmp::Ordering;

use dart::internal::{CallExt, EnterExt, PostExt, Workers, takes_two_levels};
use dart::{Call, Context, Result};
use dart::{Error, ErrorKind};
use rayon::prelude::*;

use self::order::{ByComparison, ByKey, Order};

use self::watch::SortWatch;
use crate::argument::KeyType;
use crate::local::split::{Split, serially};
use crate::operand::Operand;
use crate::ordered::Ordered;
use crate::payload::witnesses::{Chooser, probe_with_pairs};
use crate::range::{Descriptor, Element, GlobalRangeMut};
use crate::redistribute::redistribute;
use crate::stretches::{Stretches, bounds_of};
use crate::workspace::Workspace;

/// The longest part of which a sort keeps a third copy.
const MOST_COPIED_BYTES: usize = 512 << 10;

/// Sorts a range in rising order, row-major if it has several axes. Collective.
///
/// All NaNs come last, as in NumPy; [`Ordered`] gives the whole order. Every unit does an equal
/// share of the work whatever the keys are, and needs a buffer as large as its part of the range
/// (two, for a view with gaps such as a column).
///
/// ```
/// dash::run_in_process(3, |ctx| {
///     let mut a = dash::Array::<u32>::new(ctx.team(), "a", 100)?;
///     dash::generate(ctx, &mut a, |i| (i as u32 * 37) % 100)?;
///     dash::sort(ctx, &mut a)?;
///     assert_eq!(dash::find(ctx, &a, 42)?, Some(42));
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn sort<R: GlobalRangeMut<Item: Ordered>>(ctx: &Context, range: &mut R) -> Result<()> {
    let _entered = ctx.enter("sort");
    sort_range(
        ("sort", KeyType::of::<R::Item>()),
        ctx,
        range.parts_mut(),
        &ByKey::<_, false>(itself),
        Check::Cuts,
    )
}

/// Sorts a range by `key`, as [`sort`] does. Elements with equal keys end in any order. Collective.
///
/// Integer and float keys take a radix sort, so this is faster than [`sort_by`]. A key that panics,
/// or changes between calls, is handled as there.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Array::<i32>::new(ctx.team(), "a", 5)?;
///     dash::generate(ctx, &mut a, |i| [-4, 3, 0, -1, 2][i])?;
///     dash::sort_by_key(ctx, &mut a, |x| x.abs())?;
///     assert_eq!(a.to_vec(ctx)?, [0, -1, 2, 3, -4]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn sort_by_key<R: GlobalRangeMut, K: Ordered>(
    ctx: &Context,
    range: &mut R,
    key: impl Fn(&R::Item) -> K + Sync,
) -> Result<()> {
    let _entered = ctx.enter("sort_by_key");
    sort_range(
        ("sort_by_key", KeyType::of::<K>()),
        ctx,
        range.parts_mut(),
        &ByKey::<_, false>(key),
        Check::Result,
    )
}

/// Sorts a range by `compare`, as [`sort`] does. Elements that compare equal end in any order.
/// Collective.
///
/// The result is checked. If it is out of order, because `compare` is not one total order on all
/// units, the call fails on all with [`InvalidArgument`](dart::ErrorKind::InvalidArgument). Then,
/// and after a panic in `compare`, the range still holds all its elements. The standard library's
/// sort may notice first, and print a panic that is caught here.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Array::<usize>::new(ctx.team(), "a", 4)?;
///     dash::generate(ctx, &mut a, |i| i)?;
///     dash::sort_by(ctx, &mut a, |x, y| y.cmp(x))?;
///     assert_eq!(a.to_vec(ctx)?, [3, 2, 1, 0]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn sort_by<R: GlobalRangeMut>(
    ctx: &Context,
    range: &mut R,
    compare: impl Fn(&R::Item, &R::Item) -> Ordering + Sync,
) -> Result<()> {
    let _entered = ctx.enter("sort_by");
    sort_range(
        ("sort_by", KeyType::of::<R::Item>()),
        ctx,
        range.parts_mut(),
        &ByComparison::<_, false>(compare),
        Check::Result,
    )
}

fn itself<T: Copy>(element: &T) -> T {
    *element
}

/// How much a sort checks that the comparison is a total order.
#[derive(Clone, Copy, PartialEq)]
enum Check {
    /// Only that the cuts between the units are consistent, so that no element is lost.
    Cuts,
    /// Also, in one more pass, that the result is sorted.
    Result,
}

#[track_caller]
fn sort_range<T: Element>(
    (name, key_type): (&'static str, KeyType),
    ctx: &Context,
    (range, storage): (Descriptor<'_>, &mut [T]),
    order: &dyn Order<T>,
    check: Check,
) -> Result<()> {
    let args = [range.arg("range"), key_type.arg()];
    let call = Call::new(name, &args);
    let layout = range.layout;
    let len = range.layout.local_len();
    let buffers = range.check(ctx).and_then(|()| {
        let span = layout.spans(0..len).next().unwrap_or(0..0);
        let packed = (span.len() < len)
            .then(|| Workspace::new(len, range.id))
            .transpose()?;
        Ok((span, packed, Workspace::new(len, range.id)?))
    });
    // A refused call must leave the range as it was. A short sort saves the hops of a check
    // beforehand, and keeps a copy of its elements instead.
    let keeps_a_copy = check != Check::Result
        && ctx.team().size() <= relay::SMALL_TEAM
        && layout.is_in_unit_order()
        && layout.most_local_len() * size_of::<T>() <= MOST_COPIED_BYTES;
    let (span, mut packed, mut spare) = if check == Check::Result {
        let probe = probe_with_pairs(
            |_| None,
            |a, b| Some(order.compare(a, b, &SortWatch::default()) as u64),
        );
        let mut chooser = Chooser::new(ctx, &range, storage, &probe);
        chooser.add_pairs();
        call.with_witnesses(&chooser.witnesses)
            .agree(ctx, buffers)?
    } else if keeps_a_copy {
        let valid = buffers.as_ref().map(drop).map_err(Error::clone);
        call.check_with_next_step(ctx, valid)?;
        buffers?
    } else {
        call.agree(ctx, buffers)?
    };
    let spare = spare.as_mut_slice();

    layout.learn_owners(ctx, &call)?;
    let lengths = Vec::from_iter((0..ctx.team().size()).map(|unit| layout.local_len_of(unit)));
    let has_gaps = packed.is_some();
    // The sort breaks ties by unit. For stability, first move the elements so that units hold
    // rising positions.
    if order.is_stable() && !layout.is_in_unit_order() {
        let stretches = Stretches::new(lengths.iter().copied(), ctx.team().unit());
        redistribute(ctx, &call, layout, storage, &stretches, spare)?;
        packed
            .as_mut()
            .map_or_else(|| &mut storage[span.clone()], Workspace::as_mut_slice)
            .copy_from_slice(spare);
    } else if let Some(packed) = &mut packed {
        Operand::own(&range, storage).copy_to(0, packed.as_mut_slice());
    }
    let data = packed
        .as_mut()
        .map_or_else(|| &mut storage[span], Workspace::as_mut_slice);
    let sort = Sort {
        ctx,
        call: &call,
        range: &range,
        order,
        watch: &SortWatch::default(),
    };
    let copy = keeps_a_copy.then(|| data.to_vec());
    let mut buffers = SortBuffers {
        full: &mut *data,
        free: &mut *spare,
        is_swapped: false,
        has_travelled: false,
    };
    let outcome = sort.run(&mut buffers, &lengths, check);
    if let Some(copy) = copy.filter(|_| outcome.is_err() && !buffers.has_travelled) {
        buffers.full.copy_from_slice(&copy);
    }

    let in_spare = buffers.is_swapped;
    let must_move = outcome.is_ok() && !layout.is_in_unit_order();
    match (in_spare, has_gaps || must_move) {
        (true, false) => data.copy_from_slice(spare),
        (false, true) => spare.copy_from_slice(data),
        _ => (),
    }
    if must_move {
        return redistribute(
            ctx,
            &call,
            &Stretches::new(lengths, ctx.team().unit()),
            spare,
            layout,
            storage,
        );
    }
    if has_gaps {
        let mut rest = &*spare;
        for span in layout.spans(0..len) {
            storage[span.clone()]
                .copy_from_slice(rest.split_off(..span.len()).expect("the spans hold `len`"));
        }
    }
    if let Some(panic) = sort.watch.take_panic() {
        // Resume it under `Workers`, so that it fails the context as any closure's panic does.
        Workers::of(ctx, len).run(|| std::panic::resume_unwind(panic))
    }
    outcome
}

/// Two slices of one length, between which a unit's elements go back and forth.
struct SortBuffers<'a, T> {
    /// Holds the elements at every step, whatever fails.
    full: &'a mut [T],
    free: &'a mut [T],
    is_swapped: bool,
    /// Whether `full` has elements of other units.
    has_travelled: bool,
}

impl<T> SortBuffers<'_, T> {
    fn swap_if(&mut self, have_moved: bool) {
        if have_moved {
            std::mem::swap(&mut self.full, &mut self.free);
            self.is_swapped = !self.is_swapped;
        }
    }
}

#[derive(Clone, Copy)]
struct Sort<'a, T> {
    ctx: &'a Context,
    call: &'a Call<'a>,
    range: &'a Descriptor<'a>,
    order: &'a dyn Order<T>,
    watch: &'a SortWatch,
}

impl<T: Element> Sort<'_, T> {
    /// Sorts the units' elements as if laid end to end. Collective.
    fn run(&self, buffers: &mut SortBuffers<'_, T>, lengths: &[usize], check: Check) -> Result<()> {
        let units = lengths.len();
        let ranks = bounds_of(lengths);
        let sorted = if takes_two_levels(units, ranks[units] / units / units * size_of::<T>()) {
            self.by_two_levels(buffers, &ranks)
        } else {
            self.on_one_level(buffers, &ranks)
        };
        sorted.map_err(|error| self.root_cause(error))?;

        if check == Check::Result {
            self.check_result(buffers.full, lengths)?;
        } else if self.range.layout.is_in_unit_order() {
            // No element is to move any more, so no unit needs the others' word.
            return self.call.check_later(self.ctx, self.status());
        }
        self.agree()
    }

    /// `ranks` are the units' first places in the whole order, and then the total. Collective.
    fn on_one_level(&self, buffers: &mut SortBuffers<'_, T>, ranks: &[usize]) -> Result<()> {
        let units = ranks.len() - 1;
        let Some(buckets) = self.split(buffers, ranks[units])? else {
            return Ok(());
        };
        self.sort_shared(buffers, &buckets, ranks);
        if units > 1 {
            let arrived = self.exchange(buffers, &buckets, ranks)?;
            self.sort_arrived(buffers, &arrived);
        }
        Ok(())
    }

    /// Notes a failure in `watch` unless this unit's elements are sorted and follow the previous
    /// unit's. Collective.
    fn check_result(&self, sorted: &[T], lengths: &[usize]) -> Result<()> {
        let order = self.order;
        let watch = self.watch;
        let len = sorted.len();
        let check =
            |elements: &[T]| _ = watch.attempt(|| watch.expect(order.is_sorted(elements, watch)));
        Split::anywhere(self.ctx, len, len).fold(
            &|items| check(&sorted[items.start..len.min(items.end + 1)]),
            &|(), ()| (),
        );

        let me = self.ctx.team().unit();
        let has_elements = |unit: &usize| lengths[*unit] > 0;
        let next = (me + 1..lengths.len())
            .find(has_elements)
            .filter(|_| len > 0);
        let previous = (0..me).rfind(has_elements).filter(|_| len > 0);
        let last = next.map(|next| (next, &sorted[len - 1..]));
        let posted = self.call.post(self.ctx, last.as_slice())?;
        if let Some(previous) = previous {
            let mut pair: Vec<T> = posted.receive(previous)?;
            pair.extend_from_slice(&sorted[..1]);
            serially(self.ctx, || check(&pair));
        }
        Ok(())
    }

    /// A unit whose comparison has panicked cuts its elements anywhere, so the others blame the
    /// order. Collective, as all units have the same `error`.
    fn root_cause(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::InvalidArgument {
            return error;
        }
        let panic = self
            .status()
            .err()
            .filter(|own| own.kind() == ErrorKind::PeerFailed);
        self.call
            .check(self.ctx, panic.map_or(Ok(()), Err))
            .err()
            .unwrap_or(error)
    }

    /// Fails on all units if the comparison has panicked or contradicted itself on any. Collective.
    fn agree(&self) -> Result<()> {
        self.call.check(self.ctx, self.status())
    }

    fn status(&self) -> Result<()> {
        self.watch.status(self.range)
    }
}

/// Returns whether the result is in `spare`.
fn sort_local<T: Element>(
    data: &mut [T],
    spare: &mut [T],
    parallel: bool,
    order: &dyn Order<T>,
    watch: &SortWatch,
) -> bool {
    if !parallel {
        order.sort(data, spare, watch);
        return false;
    }
    let share = data.len().div_ceil(rayon::current_num_threads()).max(1);
    let shares = data.par_chunks_mut(share).zip(spare.par_chunks_mut(share));
    shares.for_each(|(data, spare)| order.sort(data, spare, watch));
    let bounds = (0..data.len()).step_by(share).chain([data.len()]).collect();
    order.merge(data, spare, bounds, true, watch)
}
