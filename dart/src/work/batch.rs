//! Work items that start in one order on every unit, each on a context that its place decides.
//!
//! No number of workers can deadlock: the lowest unfinished item has a worker on every unit, or is
//! the next to get one.
//!
//! A new context for each item would cost several times a small collective. So items take turns on
//! a few *worker contexts*: item `i` runs on context `i % contexts`, once the item before it there
//! has ended. An item is a failure scope, whose exit keeps its calls from meeting the next one's,
//! and gives all units one verdict.

use std::fmt::Debug;
use std::sync::PoisonError;

use crate::base::error::{Error, Result};
use crate::base::failure::Failure;
use crate::base::id::AllocId;
use crate::base::wait::Origin;
use crate::collective::call::Call;
use crate::collective::failure_scope::{Exit, FailureScope, failure_scope_id};
use crate::collective::stream::context::{Context, Policy};
use crate::collective::stream::identity::Work;
use crate::collective::stream::team::Team;
use crate::sync::Relaxed;
use crate::thread::{Mutex, MutexGuard};

/// Contexts for each worker, so that many later items can overtake a slow one before its context is
/// needed again.
const CONTEXTS_PER_WORKER: usize = 16;
const MOST_CONTEXTS: usize = 1024;

pub(super) struct ItemBatch {
    /// The caller's team, in a scope that is unique to this batch.
    team: Team,
    name: AllocId,
    exit: Origin,
    policy: Policy,
    pub workers: usize,
    /// All units have opened the batch with one hash of their items.
    pub has_equal_items: bool,
    /// The default number of workers on an item's context, for a nested `par_map`.
    inner_workers: usize,
    contexts: Box<[Mutex<Option<Context>>]>,
}

/// The right to run one item.
pub(super) struct Seat<'a> {
    batch: &'a ItemBatch,
    place: usize,
    context: MutexGuard<'a, Option<Context>>,
}

/// Items' panics are caught, so only a simulation that is being stopped poisons a lock.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ItemBatch {
    /// Collective. `items_hash` is that of the items, and not 0. If it is an error on any unit, the
    /// call fails on all.
    pub fn open(
        ctx: &Context,
        call: Call<'_>,
        origin: Origin,
        items_hash: Result<u64>,
        most_items: usize,
    ) -> Result<Self> {
        let local = items_hash.map(|items_hash| [ctx.workers() as u64, items_hash]);
        let [busiest, items_hash] = call.reduce(ctx, local, |a, b| {
            [a[0].max(b[0]), if a[1] == b[1] { a[1] } else { 0 }]
        })?;
        let busiest = busiest as usize;
        let contexts = if busiest == 1 {
            1
        } else {
            busiest
                .saturating_mul(CONTEXTS_PER_WORKER)
                .min(MOST_CONTEXTS)
        };
        let contexts = contexts.min(most_items.max(1));
        let workers = ctx.workers().min(contexts);
        let last_call = ctx.stream.calls.load(Relaxed) - 1;
        Ok(ItemBatch {
            // Failure scope IDs are odd, so this even scope cannot clash with an item's.
            team: ctx
                .team()
                .in_scope(failure_scope_id(ctx.stream.token.load(Relaxed), last_call) ^ 1),
            name: ctx.id().clone(),
            exit: Origin {
                op: "the end of an item",
                ..origin
            },
            policy: ctx.policy(),
            workers,
            has_equal_items: items_hash != 0,
            inner_workers: if workers == 1 { ctx.workers() } else { 1 },
            contexts: (0..contexts).map(|_| Mutex::new(None)).collect(),
        })
    }

    /// The same on all units, and on no other batch.
    pub fn id(&self) -> u64 {
        self.team.scope
    }

    /// Waits for the item's context. Seats must be taken in the order of their places.
    pub fn seat(&self, place: usize) -> Seat<'_> {
        Seat {
            batch: self,
            place,
            context: lock(&self.contexts[place % self.contexts.len()]),
        }
    }
}

impl Seat<'_> {
    /// Collective. Returns what `work` did on this unit, and how the item ended on all.
    pub fn run<R, E: From<Error> + Debug>(
        mut self,
        work: impl FnOnce(&Context) -> std::result::Result<R, E>,
    ) -> (std::thread::Result<std::result::Result<R, E>>, Exit) {
        let batch = self.batch;
        let place = self.place as u64;
        let id = failure_scope_id(batch.id(), place);
        let ctx = match self.context() {
            Ok(ctx) => ctx,
            Err(error) => {
                return (
                    Ok(Err(error.clone().into())),
                    Exit {
                        outcome: Err(error),
                        is_together: false,
                    },
                );
            }
        };
        ctx.reset(id, batch.policy, batch.inner_workers);
        let failure_scope = FailureScope {
            ctx,
            id,
            label: ("item", place),
            exit: batch.exit,
        };
        let outcome = failure_scope.run(|| {
            let _item = Work::Item(id).enter();
            work(ctx)
        });
        let exit = failure_scope.leave(Failure::of_outcome(&outcome), Ok(()));
        if exit.outcome.is_err() {
            // A context that has ended here has ended on every unit, so all give the context's next
            // item a new one.
            self.context.take_if(|ctx| ctx.stream.has_ended());
        }
        (outcome, exit)
    }

    fn context(&mut self) -> Result<&mut Context> {
        let ItemBatch {
            team,
            name,
            contexts,
            ..
        } = self.batch;
        match &mut *self.context {
            Some(ctx) => Ok(ctx),
            empty => Ok(empty.insert(Context::new(
                team,
                (name, "track", self.place % contexts.len()).into(),
            )?)),
        }
    }
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn the_names_of_failed_items_are_forgotten() {
    let explored = crate::Simulation::new(3).nodes(2).explore(50, |ctx| {
        let results = crate::par_map(ctx, 0..3, |ctx, item| match ctx.team().unit() == item {
            true => Err(Error::other("bad")),
            false => ctx.team().context("inner")?.barrier(),
        })?;
        assert!(results.iter().all(Result::is_err));
        // Let the messages in flight arrive.
        crate::thread::sleep(std::time::Duration::from_secs(1));
        assert_eq!(ctx.team().engine().known_names(), 1);
        ctx.barrier()
    });
    explored.unwrap();
}
