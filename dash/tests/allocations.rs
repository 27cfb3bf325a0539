//! A small step of a solver allocates nothing, and what a unit keeps does not grow with the job. These
//! tests have a process to themselves, as they replace the allocator.
#![cfg(not(loom))]
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Barrier;

use dash::{
    Array, Border, Context, Distribution, List, Output, Padded, Pattern, Result, Simulation,
    SparseMatrix,
};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
/// What this thread has allocated, less what it has freed.
static BYTES: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BYTES.set(BYTES.get() + layout.size().cast_signed());
        // SAFETY: the contract is this function's own.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        BYTES.set(BYTES.get() - layout.size().cast_signed());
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

#[test]
fn an_array_a_list_and_a_team_take_no_room_for_each_unit() {
    let kept = |ctx: &Context| {
        let team = ctx.team();
        let before = BYTES.get();
        let array =
            |n| Array::<f64>::with_distribution(team, ("a", n), 1001, Distribution::Balanced);
        let arrays: Result<Vec<_>> = (0..8).map(array).collect();
        let mut list = List::<u8>::new(team, "list")?;
        list.local_mut().push(0);
        list.commit(ctx)?;
        let _half = ctx.split(team.unit() % 2, 0)?;
        ctx.barrier()?;
        let kept = BYTES.get() - before;
        arrays.map(|_| kept)
    };
    let [small, middle, large] = [8, 64, 512].map(|units| {
        let all = Simulation::new(units)
            .nodes(units / 2)
            .deterministic(1)
            .run(kept)
            .unwrap();
        all.iter().sum::<isize>() / units.cast_signed()
    });
    // A logarithm grows by as much in both steps. One byte for each unit, in each of the ten, would
    // make the second step longer by this.
    let linear = 10 * ((512 - 64) - (64 - 8));
    assert!(
        (large - middle) - (middle - small) < linear,
        "{small}, {middle} and {large} bytes"
    );
}
