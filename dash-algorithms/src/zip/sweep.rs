//! Cutting a unit's elements into patches, and sharing those among its threads.
#![allow(unsafe_code)]

use std::convert::Infallible;
use std::ops::Range;

use bytemuck::{Pod, zeroed_vec};
use dart::Context;

use super::access::{Access, Patch, Staging};
use super::inner::{self, Loop};
use crate::local::split::{LEAF, Split};
use crate::local::total::Total;
use crate::local::uncached::Fence;
use crate::local_box::PerAxis;
use crate::range::Element;
use crate::redistribute::rounds::RoundBatch;

/// A reduction keeps this many totals side by side, so that no operation waits for the one before.
const LANES: usize = 128;

/// A closure's error, with the rank of the first element of its patch.
pub(super) type FailureAt<E> = (usize, E);

/// The places of the element with this rank in a box.
pub(super) fn places_of(mut rank: usize, shape: &[usize]) -> PerAxis<usize> {
    let mut places = PerAxis::from_elem(0, shape.len());
    for axis in (1..shape.len()).rev() {
        places[axis] = rank % shape[axis];
        rank /= shape[axis];
    }
    places[0] = rank;
    places
}

/// Cuts a box into patches.
struct Patches {
    shape: PerAxis<usize>,
    /// The most elements in one.
    most: usize,
}

impl Patches {
    /// Axes that follow each other in every operand's storage count as one.
    fn new(shape: &[usize], most: usize, runs_on: &dyn Fn(usize) -> bool) -> Self {
        let mut shape = PerAxis::from_slice(shape);
        let last = shape.len() - 1;
        if let Some(first) = (0..last).find(|&axis| runs_on(axis)) {
            shape[last] = shape[first..].iter().product();
            shape[first..last].fill(1);
        }
        Self { shape, most }
    }

    /// Visits the elements `ranks`, the first of which has this `slot`, until `visit` returns
    /// false. It gets each patch's first rank too. This is compiled once, and not for each closure.
    fn visit(
        &self,
        mut ranks: Range<usize>,
        mut slot: usize,
        visit: &mut dyn FnMut(&Patch<'_>, usize) -> bool,
    ) {
        assert!(ranks.end <= self.shape.iter().product());
        if ranks.is_empty() {
            return;
        }
        let shape = &self.shape[..];
        let last = shape.len() - 1;
        let mut places = places_of(ranks.start, shape);
        let places = &mut places[..];
        while !ranks.is_empty() {
            let most = self.most.min(ranks.len());
            let len = most.min(shape[last] - places[last]);
            let rows = if len == shape[last] && last > 0 {
                (most / len).min(shape[last - 1] - places[last - 1])
            } else {
                1
            };
            if !visit(
                &Patch {
                    places,
                    rows,
                    len,
                    slot,
                },
                ranks.start,
            ) {
                return;
            }
            ranks.start += rows * len;
            slot += rows * len;

            if rows > 1 {
                places[last - 1] += rows - 1;
            }
            places[last] += len;
            let mut axis = last;
            while axis > 0 && places[axis] == shape[axis] {
                places[axis] = 0;
                axis -= 1;
                places[axis] += 1;
            }
        }
    }
}

/// The loop over one batch of a unit's elements.
pub(super) struct Sweep<'a, A> {
    ctx: &'a Context,
    access: &'a A,
    batch: &'a RoundBatch,
    shape: &'a [usize],
}

/// Calls `f` at each place of a box of this `shape`, on the unit's threads. Local.
pub fn sweep<A: Access>(
    ctx: &Context,
    mut access: A,
    shape: &[usize],
    f: impl Fn(A::Item<'_>) + Sync,
) {
    let batch = RoundBatch::all(shape.iter().product());
    let Ok(()) = Sweep::new(ctx, &mut access, shape, &batch).for_each(usize::MAX, &|item| {
        f(item);
        Ok::<_, Infallible>(())
    });
}

impl<'a, A: Access> Sweep<'a, A> {
    /// The access is borrowed mutably, so that no other sweep can open its elements meanwhile.
    pub fn new(
        ctx: &'a Context,
        access: &'a mut A,
        shape: &'a [usize],
        batch: &'a RoundBatch,
    ) -> Self {
        assert!(access.has_shape(shape), "the operands were checked");
        Self {
            ctx,
            access,
            batch,
            shape,
        }
    }

    fn patches(&self, most: usize) -> Patches {
        let most = most.min(self.access.longest_patch());
        Patches::new(self.shape, most, &|axis| self.access.runs_on(axis))
    }

    /// Returns the earliest error. It leaves out the elements from the rank `failed_at` on, where
    /// an earlier batch has had one.
    pub fn for_each<E: Send>(
        self,
        failed_at: usize,
        f: &(impl Fn(A::Item<'_>) -> Result<(), E> + Sync),
    ) -> Result<(), FailureAt<E>> {
        let Self { access, batch, .. } = self;
        let patches = self.patches(usize::MAX);
        let leaf = |slots: Range<usize>| {
            let mut results = vec![(); slots.len()];
            let mut outcome = Ok(());
            let ranks = batch
                .ranks(slots)
                .take_while(|ranks| ranks.start < failed_at);
            for ranks in ranks {
                let slot = batch.slot(ranks.start);
                outcome = run(access, &patches, ranks, slot, &mut results, f, |_| ());
                if outcome.is_err() {
                    break;
                }
            }
            outcome
        };
        let elements = self.shape.iter().product();
        Split::anywhere(self.ctx, batch.len(), elements).fold(&leaf, &Result::and)
    }

    /// Adds the batch's values to `total`.
    pub fn reduce<U: Element>(
        self,
        total: &mut Total<U>,
        f: &(impl Fn(A::Item<'_>) -> U + Sync),
        op: &(impl Fn(U, U) -> U + Sync),
    ) {
        let Self { access, batch, .. } = self;
        let patches = self.patches(LANES);
        let leaf = |slots: Range<usize>| {
            let mut results = zeroed_vec(LANES.min(slots.len()));
            let mut lanes = Vec::with_capacity(results.len());
            for ranks in batch.ranks(slots) {
                let slot = batch.slot(ranks.start);
                let value_of = |item: A::Item<'_>| Ok::<_, Infallible>(f(item));
                let Ok(()) = run(
                    access,
                    &patches,
                    ranks,
                    slot,
                    &mut results,
                    &value_of,
                    |values| {
                        for (lane, &value) in lanes.iter_mut().zip(values) {
                            *lane = op(*lane, value);
                        }
                        lanes.extend_from_slice(values.get(lanes.len()..).unwrap_or_default());
                    },
                );
            }
            Vec::from_iter(lanes.into_iter().reduce(op))
        };
        let join = |a: Vec<U>, b: Vec<U>| Vec::from_iter(a.into_iter().chain(b).reduce(op));
        let split = Split::fixed(self.ctx, batch.len(), LEAF).among(self.shape.iter().product());
        for value in &split.fold(&leaf, &join) {
            crate::local::split::serially(self.ctx, || total.push(value, &|a, b| *a = op(*a, *b)));
        }
    }
}

/// Runs the elements `ranks`, and hands `sink` what `f` has returned for each patch. `results` has
/// room for the largest. Only a [`Sweep`] calls it, and gives each rank to one call.
#[inline]
fn run<A: Access, U: Pod, E>(
    access: &A,
    patches: &Patches,
    ranks: Range<usize>,
    slot: usize,
    results: &mut [U],
    f: &impl Fn(A::Item<'_>) -> Result<U, E>,
    mut sink: impl FnMut(&[U]),
) -> Result<(), FailureAt<E>> {
    let kind = Loop::of(access);
    let mut stage = zeroed_vec(access.staged_lines());
    let _fence = (kind == Loop::PastCache).then(|| Fence);
    let mut outcome = Ok(());
    patches.visit(ranks, slot, &mut |patch, rank| {
        let results = &mut results[..patch.rows * patch.len];
        let cursor = access.open(patch, &mut Staging(&mut stage));
        // SAFETY: the patch lies in the shape that the access has, and no other has any of its
        // elements. The stage and the fence outlive it.
        if let Err(error) = unsafe { inner::run::<A, U, E>(cursor, kind, patch.len, results, f) } {
            outcome = Err((rank, error));
            return false;
        }
        sink(results);
        true
    });
    outcome
}
