//! Cutting a unit's box into blocks, and running a zip's closure on them.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;

use dart::Context;

use super::access::{Access, BLOCK, Block};
use crate::local::overwrite::Fence;
use crate::local::split::{LEAF, Split};
use crate::range::Element;

/// A shorter row does not pay for a block of its own, so blocks then run along a longer axis.
const SHORT_ROW: usize = 12;

/// Blocks are numbered in row-major order.
struct Blocks {
    /// The number of places on each axis; empty if there is no element.
    shape: Vec<usize>,
    /// The one along which blocks run.
    axis: usize,
}

impl Blocks {
    fn new(mut shape: Vec<usize>, runs_on: &dyn Fn(usize) -> bool) -> Self {
        let last = shape.len().saturating_sub(1);
        if let Some(first) = (0..last).find(|&axis| runs_on(axis)) {
            shape[last] = shape[first..].iter().product();
            shape[first..last].fill(1);
        }
        let longest = || {
            (0..shape.len())
                .max_by_key(|&axis| shape[axis])
                .unwrap_or(0)
        };
        Self {
            axis: shape
                .iter()
                .rposition(|&len| len >= SHORT_ROW)
                .unwrap_or_else(longest),
            shape,
        }
    }

    fn step(&self, axis: usize) -> usize {
        if axis == self.axis { BLOCK } else { 1 }
    }

    fn count(&self) -> usize {
        let counts = self
            .shape
            .iter()
            .enumerate()
            .map(|(axis, len)| len.div_ceil(self.step(axis)));
        counts.reduce(|a, b| a * b).unwrap_or(0)
    }

    /// Visits each of the blocks with these numbers once. It is compiled once, and not for each
    /// closure.
    fn visit(&self, numbers: Range<usize>, visit: &mut dyn FnMut(&Block<'_>)) {
        let (mut places, mut rest) = (vec![0; self.shape.len()], numbers.start);
        for (axis, place) in places.iter_mut().enumerate().rev() {
            let count = self.shape[axis].div_ceil(self.step(axis));
            (*place, rest) = (rest % count * self.step(axis), rest / count);
        }
        let _fence = Fence;
        for _ in numbers {
            visit(&Block {
                places: &places,
                axis: self.axis,
                len: BLOCK.min(self.shape[self.axis] - places[self.axis]),
            });
            for (axis, place) in places.iter_mut().enumerate().rev() {
                *place += self.step(axis);
                if *place < self.shape[axis] {
                    break;
                }
                *place = 0;
            }
        }
    }
}

/// Room that starts on a cache line. A vector store that straddles two pages costs as much as the
/// rest of its block.
#[repr(align(64))]
struct Aligned<T>(MaybeUninit<T>);

impl<T> Aligned<T> {
    fn new() -> Box<Self> {
        // SAFETY: the only field may be uninitialised.
        unsafe { Box::new_uninit().assume_init() }
    }
}

pub(super) struct Sweep<'a, A> {
    access: &'a A,
    blocks: Blocks,
    elements: usize,
}

impl<'a, A: Access> Sweep<'a, A> {
    pub fn new(access: &'a A, shape: Vec<usize>) -> Self {
        assert!(access.has_shape(&shape), "the operands were checked");
        Self {
            access,
            elements: shape.iter().product(),
            blocks: Blocks::new(shape, &|axis| access.runs_on(axis)),
        }
    }

    pub fn for_each(self, ctx: &Context, f: &(impl Fn(A::Item<'_>) + Sync)) {
        Split::anywhere(ctx, self.blocks.count(), self.elements)
            .fold(&|numbers| self.run(numbers, f, |_| ()), &|(), ()| ());
    }

    /// The total of this unit, or nothing if it has no element.
    pub fn reduce<U: Element>(
        self,
        ctx: &Context,
        f: &(impl Fn(A::Item<'_>) -> U + Sync),
        op: &(impl Fn(U, U) -> U + Sync),
    ) -> Vec<U> {
        // Each place of a block has a total of its own, so that no operation waits for the one
        // before.
        let leaf = |numbers| {
            let mut totals = Vec::new();
            self.run(numbers, f, |values| {
                totals
                    .iter_mut()
                    .zip(values)
                    .for_each(|(total, &value)| *total = op(*total, value));
                totals.extend_from_slice(values.get(totals.len()..).unwrap_or_default());
            });
            Vec::from_iter(totals.into_iter().reduce(op))
        };
        let split = Split::fixed(ctx, self.blocks.count(), LEAF / BLOCK).among(self.elements);
        split.fold(&leaf, &|a, b| {
            Vec::from_iter(a.into_iter().chain(b).reduce(op))
        })
    }

    /// Runs some blocks, and hands `sink` what `f` has returned for each. No other call may have
    /// any of these `numbers`.
    fn run<U: Copy>(
        &self,
        numbers: Range<usize>,
        f: &impl Fn(A::Item<'_>) -> U,
        mut sink: impl FnMut(&[U]),
    ) {
        let (mut buffer, mut results) = (Aligned::<A::Buffer>::new(), Aligned::<[U; BLOCK]>::new());
        let (buffer, results) = (&mut buffer.0, &mut results.0);
        self.blocks.visit(numbers, &mut |block| {
            // SAFETY: blocks lie in the shape that the access has, and each is visited once, before
            // a fence. The loop takes every item, and so initialises as many results.
            sink(unsafe {
                let cursor = self.access.open(block, buffer.as_mut_ptr());
                call_at_each_place::<A, U>(&cursor, buffer, results, block.len, f);
                self.access.close(block, buffer.as_mut_ptr());
                std::slice::from_raw_parts(results.as_ptr().cast(), block.len)
            });
        });
    }
}

/// The inner loop, with the widest vectors on offer. In a function of its own it knows that
/// `buffer` and `results` alias nothing, which it would not in a closure for
/// [`widest`](crate::widest).
///
/// # Safety
/// `cursor` and `buffer` are those of an open block of `len` elements.
#[inline(always)]
unsafe fn call_at_each_place<A: Access, U>(
    cursor: &A::Cursor,
    buffer: &mut MaybeUninit<A::Buffer>,
    results: &mut MaybeUninit<[U; BLOCK]>,
    len: usize,
    f: &impl Fn(A::Item<'_>) -> U,
) {
    macro_rules! call_loop {
        ($(#[$attribute:meta])?) => {{
            #[inline(never)]
            $(#[$attribute])?
            unsafe fn inner<A: Access, U>(
                cursor: &A::Cursor,
                buffer: &mut MaybeUninit<A::Buffer>,
                results: &mut MaybeUninit<[U; BLOCK]>,
                len: usize,
                f: &impl Fn(A::Item<'_>) -> U,
            ) {
                let (buffer, results) = (buffer.as_mut_ptr(), results.as_mut_ptr().cast::<U>());
                for place in 0..len.min(BLOCK) {
                    // SAFETY: the caller guarantees an open block of `len` elements, and each place
                    // is taken once. `f` takes items of any lifetime, so it cannot keep one.
                    unsafe { results.add(place).write(f(A::item(cursor, buffer, place))) };
                }
            }
            // SAFETY: `inner` shares this function's contract, and the CPU has the features that it
            // is compiled for.
            unsafe { inner::<A, U>(cursor, buffer, results, len, f) }
        }};
    }
    #[cfg(all(target_arch = "x86_64", not(target_feature = "avx2")))]
    if std::is_x86_feature_detected!("avx2") {
        return call_loop!(#[target_feature(enable = "avx2")]);
    }
    call_loop!()
}
