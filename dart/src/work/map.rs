//! A list of work items, each of which may run collectives.

use std::fmt::Debug;
use std::panic::resume_unwind;
use std::sync::OnceLock;

use super::batch::{ItemBatch, lock};
use super::{new_thread, order};
use crate::base::error::{Error, Result, error};
use crate::base::panics;
use crate::base::wait::Origin;
use crate::collective::call::Call;
use crate::collective::stream::context::Context;
use crate::collective::stream::header::Arg;
use crate::thread::{self, Mutex};

/// Runs `work` on each item, on [`ctx.workers()`](Context::workers) threads, and returns the
/// results in the items' order. Collective: every unit passes the same items, in any order.
///
/// Units compare the items by their `Debug` text, and other items are a
/// [`Mismatch`](crate::ErrorKind::Mismatch). If the units' orders are equal the items start in that
/// order, and otherwise in one that follows from their text. So the text must tell different items
/// apart, as a derived `Debug` does.
///
/// `work` gets a context that meets the same item on every other unit, whichever threads take it.
/// It may run any collective, allocate, and call `par_map` in turn. The IDs that it gives through
/// that context's [`team`](Context::team) are the item's own, so all items may use the same. No
/// number of workers can deadlock, even if it differs between units. Items must not wait for each
/// other.
///
/// An item that fails on one unit is an `Err` on all, and harms no other item. The outer error says
/// that the call itself failed: the units' items differ, or a unit has died. After a panic a unit
/// starts no more items, so those fail on all units; then the panic goes on in the caller.
///
/// ```
/// dart::run_in_process(3, |ctx| {
///     ctx.set_workers(1 + ctx.team().unit());
///     let results = dart::par_map(ctx, [1, 0, 4], |ctx, n: u32| match n {
///         0 => Err(dart::Error::other("no such item")),
///         _ => ctx.all_reduce(n, |a, b| a + b),
///     })?;
///     assert_eq!(
///         Vec::from_iter(results.into_iter().map(Result::ok)),
///         [Some(3), None, Some(12)]
///     );
///     Ok(())
/// })
/// .unwrap();
/// ```
#[track_caller]
pub fn par_map<I: IntoIterator<Item: Debug + Send>, R: Send, E: From<Error> + Debug + Send>(
    ctx: &Context,
    items: I,
    work: impl Fn(&Context, I::Item) -> std::result::Result<R, E> + Sync,
) -> Result<Vec<std::result::Result<R, E>>> {
    map(ctx, Origin::here("par_map"), items, work)
}

/// [`par_map`] for items without results. Collective. All items run, and the error is that of the
/// first in the list that failed.
///
/// ```
/// dart::run_in_process(2, |ctx| {
///     dart::par_for_each(ctx, 0..100, |ctx, _| ctx.barrier())
/// })
/// .unwrap();
/// ```
#[track_caller]
pub fn par_for_each<I: IntoIterator<Item: Debug + Send>, E: From<Error> + Debug + Send>(
    ctx: &Context,
    items: I,
    work: impl Fn(&Context, I::Item) -> std::result::Result<(), E> + Sync,
) -> std::result::Result<(), E> {
    map(ctx, Origin::here("par_for_each"), items, work)?
        .into_iter()
        .collect()
}

fn map<I: IntoIterator<Item: Debug + Send>, R: Send, E: From<Error> + Debug + Send>(
    ctx: &Context,
    origin: Origin,
    items: I,
    work: impl Fn(&Context, I::Item) -> std::result::Result<R, E> + Sync,
) -> Result<Vec<std::result::Result<R, E>>> {
    let timed = ctx.team().engine().stopwatch(origin);
    let (items, items_hash) = Call::at(origin, &[]).scope(ctx, || {
        let items: Vec<_> = items.into_iter().collect();
        let items_hash = order::hash_of(&items);
        (items, items_hash)
    });
    let args = [Arg::number("number of items", items.len() as u64)];
    let call = Call::at(origin, &args);
    let batch = ItemBatch::open(ctx, call, origin, Ok(items_hash), items.len())?;
    let order = (!batch.has_equal_items)
        .then(|| call.scope(ctx, || order::agree_on_order(ctx, &call, &items)));
    let order = order.transpose()?;
    let mut results: Vec<_> = items.iter().map(|_| None).collect();
    let mut queue: Vec<_> = items.into_iter().zip(&mut results).collect();
    if let Some(order) = order {
        let mut given: Vec<_> = queue.drain(..).map(Some).collect();
        queue.extend(order.into_iter().filter_map(|index| given[index].take()));
    }
    let queue = Mutex::new(queue.into_iter().enumerate());
    // Once this is set, the unit only tells the others that its remaining items have failed.
    let halt = OnceLock::<Error>::new();
    let team = ctx.team();
    let next = || {
        let mut queue = lock(&queue);
        // After a unit has failed or died, skip the remaining items: the others learn of that
        // without being told.
        let is_lost = halt.get().is_some() && team.engine().admit(Some(team.members())).is_err();
        let (place, (item, result)) = queue.next().filter(|_| !is_lost)?;
        Some((batch.seat(place), item, result))
    };
    let worker = || {
        let mut first_panic = None;
        while let Some((seat, item, result)) = next() {
            let (outcome, exit) = seat.run(|ctx| {
                halt.get()
                    .map_or_else(|| work(ctx, item), |it| Err(it.clone().into()))
            });
            if let Some(error) = exit.outcome.as_ref().err().filter(|_| !exit.is_together) {
                halt.get_or_init(|| error.clone());
            }
            match outcome {
                Ok(own) => *result = Some(own.and_then(|value| Ok(exit.outcome.map(|()| value)?))),
                Err(panic) => {
                    halt.get_or_init(|| {
                        error!(
                            PeerFailed,
                            "another item panicked: {}",
                            panics::text(&*panic)
                        )
                    });
                    first_panic.get_or_insert(panic);
                }
            }
        }
        first_panic
    };
    let panic = thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        let helpers = Vec::from_iter(
            (1..batch.workers).map_while(|_| scope.try_spawn(new_thread("dash-item"), worker).ok()),
        );
        let own = timed.lend(worker);
        helpers.into_iter().fold(own, |first, helper| {
            first.or(helper.join().unwrap_or_else(Some))
        })
    });
    if let Some(panic) = panic {
        panics::remember(&*panic);
        resume_unwind(panic);
    }
    drop(queue);
    match halt.into_inner() {
        // A death explains whatever else went wrong.
        Some(error) => Err(team
            .engine()
            .admit(Some(team.members()))
            .err()
            .unwrap_or(error)),
        None => Ok(results
            .into_iter()
            .map(|result| result.expect("every item has run"))
            .collect()),
    }
}
