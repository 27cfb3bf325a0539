//! A small step of a solver allocates nothing. This test has a process to itself, as it replaces
//! the allocator.
#![cfg(not(loom))]
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Barrier;

use dash::{Array, Border, Output, Padded, Pattern, Result, SparseMatrix};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the contract is this function's own.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the contract is this function's own.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations of 100 steps, after enough others to fill the context's journal.
fn allocations_of(mut step: impl FnMut() -> Result<()>) -> Result<usize> {
    (0..1000).try_for_each(|_| step())?;
    let before = ALLOCATIONS.get();
    (0..100).try_for_each(|_| step())?;
    Ok(ALLOCATIONS.get() - before)
}

#[test]
fn an_exchange_and_a_zip_allocate_nothing() {
    // A unit that had to sleep would allocate, so both have posted before either waits.
    let have_posted = Barrier::new(2);
    let counts = dash::run_in_process(2, |ctx| {
        let pattern = Pattern::balanced([8, 8], 2)?;
        let field =
            |id| Padded::<f64, 2>::new(ctx.team(), id, pattern.clone(), [1, 1], Border::Periodic);
        let mut grid = field("grid")?;
        let mut next = field("next")?;
        allocations_of(|| {
            let ([cells], _) = dash::exchange_while(ctx, [&mut grid], |_| have_posted.wait())?;
            let operands = (cells.taps([[-1, 0], [0, 1]]), Output(&mut next));
            dash::zip(ctx, operands, |([north, east], out)| *out = north + east)?;
            std::mem::swap(&mut grid, &mut next);
            Ok(())
        })
    });
    assert_eq!(counts.unwrap(), [0, 0]);
}

#[test]
fn a_sparse_product_allocates_nothing() {
    let counts = dash::run_in_process(1, |ctx| {
        let a = SparseMatrix::from_triplets(ctx, "a", [300; 2], (0..300).map(|i| (i, i, 2.0)))?;
        let x = Array::<f64>::new(ctx.team(), "x", 300)?;
        let mut y = Array::<f64>::new(ctx.team(), "y", 300)?;
        allocations_of(|| a.multiply(ctx, &x, &mut y))
    });
    assert_eq!(counts.unwrap(), [0]);
}
