//! Divides local work among a unit's threads.
//!
//! Work is cut into leaves and combined along a binary tree whose shape depends only on the length
//! and the leaf size. Threads decide who computes a node, never what it holds. Leaves are called
//! through `dyn`, so that this code is not compiled again for each closure.

use std::ops::Range;

use dart::Context;
use dart::internal::Workers;

/// The most elements in a leaf: a few microseconds of the cheapest kernel.
pub(crate) const LEAF: usize = 1 << 14;

type Leaf<'a, A> = &'a (dyn Fn(Range<usize>) -> A + Sync);
type Join<'a, A> = &'a (dyn Fn(A, A) -> A + Sync);
type WritingLeaf<'a, T, E> = &'a (dyn Fn(Range<usize>, ThreadShare<'_, T>) -> Result<(), E> + Sync);

/// The items `0..len`, cut into leaves.
pub(crate) struct Split<'a> {
    ctx: &'a Context,
    /// The number of elements behind the items, which decides whether threads pay.
    elements: usize,
    len: usize,
    leaf: usize,
}

impl<'a> Split<'a> {
    /// For results that do not depend on where the cuts fall. The items are some of the `elements`
    /// that the call works on. Without threads there is a single leaf.
    pub(crate) fn anywhere(ctx: &'a Context, len: usize, elements: usize) -> Self {
        let leaf = if Workers::of(ctx, elements).is_parallel() {
            (len / 256).clamp(1, 4 * LEAF)
        } else {
            len.max(1)
        };
        Self::fixed(ctx, len, leaf).among(elements)
    }

    /// Leaves of a given size, for results that depend on where the cuts fall, such as sums of
    /// floats.
    pub(crate) fn fixed(ctx: &'a Context, len: usize, leaf: usize) -> Self {
        Self {
            ctx,
            elements: len,
            len,
            leaf,
        }
    }

    /// Says how many `elements` the whole call works on, if that is not the number of items.
    pub(crate) fn among(self, elements: usize) -> Self {
        Self { elements, ..self }
    }

    /// Joins the leaves' results in order. With no items, `leaf` gets one empty range.
    ///
    /// Every level of the tree holds results on a thread's stack, so they must not hold elements by
    /// value.
    pub(crate) fn fold<A: Send>(self, leaf: Leaf<'_, A>, join: Join<'_, A>) -> A {
        let (workers, tree, items) = self.plan();
        workers.run(|| tree.fold(items, leaf, join))
    }

    /// Gives each leaf the part of `storage` from `offset_of` its first item on. Returns the first
    /// error in order.
    pub(crate) fn write<T: Send, E: Send>(
        self,
        storage: &mut [T],
        offset_of: &(dyn Fn(usize) -> usize + Sync),
        leaf: WritingLeaf<'_, T, E>,
    ) -> Result<(), E> {
        let (workers, tree, items) = self.plan();
        workers.run(|| {
            tree.write(
                items,
                ThreadShare {
                    base: 0,
                    data: storage,
                },
                offset_of,
                leaf,
            )
        })
    }

    fn plan(&self) -> (Workers<'a>, Tree, Range<usize>) {
        let workers = Workers::of(
            self.ctx,
            if self.len > self.leaf {
                self.elements
            } else {
                0
            },
        );
        let tree = Tree {
            leaf: self.leaf,
            parallel: workers.is_parallel(),
        };
        (workers, tree, 0..self.len)
    }
}

/// Runs a user's closure on the calling thread, under the same guard as all other local work.
pub(crate) fn serially<R: Send>(ctx: &Context, work: impl FnOnce() -> R + Send) -> R {
    Workers::of(ctx, 0).run(work)
}

/// A leaf's part of the storage, addressed by the offsets of the whole.
pub(crate) struct ThreadShare<'a, T> {
    base: usize,
    data: &'a mut [T],
}

impl<T> ThreadShare<'_, T> {
    #[inline]
    pub(crate) fn at(&mut self, offsets: Range<usize>) -> &mut [T] {
        &mut self.data[offsets.start - self.base..offsets.end - self.base]
    }
}

#[derive(Clone, Copy)]
struct Tree {
    leaf: usize,
    parallel: bool,
}

impl Tree {
    fn halves(self, items: &Range<usize>) -> Option<(Range<usize>, Range<usize>)> {
        (items.len() > self.leaf).then(|| {
            let middle = items.start + items.len().div_ceil(self.leaf) / 2 * self.leaf;
            (items.start..middle, middle..items.end)
        })
    }

    fn fold<A: Send>(self, items: Range<usize>, leaf: Leaf<'_, A>, join: Join<'_, A>) -> A {
        let Some((left, right)) = self.halves(&items) else {
            return leaf(items);
        };
        let (mut a, mut b) = (None, None);
        self.both(
            &mut || a = Some(self.fold(left.clone(), leaf, join)),
            &mut || {
                b = Some(self.fold(right.clone(), leaf, join));
            },
        );
        a.zip(b).map(|(a, b)| join(a, b)).expect("both halves ran")
    }

    fn write<T: Send, E: Send>(
        self,
        items: Range<usize>,
        part: ThreadShare<'_, T>,
        offset_of: &(dyn Fn(usize) -> usize + Sync),
        leaf: WritingLeaf<'_, T, E>,
    ) -> Result<(), E> {
        let Some((left, right)) = self.halves(&items) else {
            return leaf(items, part);
        };
        let base = part.base;
        let middle = offset_of(right.start);
        let (low, high) = part.data.split_at_mut(middle - base);
        let (mut a, mut b) = (Ok(()), Ok(()));
        self.both(
            &mut || {
                a = self.write(
                    left.clone(),
                    ThreadShare { base, data: low },
                    offset_of,
                    leaf,
                )
            },
            &mut || {
                b = self.write(
                    right.clone(),
                    ThreadShare {
                        base: middle,
                        data: high,
                    },
                    offset_of,
                    leaf,
                );
            },
        );
        a.and(b)
    }

    fn both(self, left: &mut (dyn FnMut() + Send), right: &mut (dyn FnMut() + Send)) {
        if self.parallel {
            rayon::join(left, right);
        } else {
            left();
            right();
        }
    }
}
