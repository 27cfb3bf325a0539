//! What the busiest unit sends in one operation, on 2 to 2,048 units that pose as separate nodes.

use dash::{Array, Border, Context, List, Matrix, Result, Stencil};
use dash_benches::modelled::grid_shape;
use peak_alloc::PeakAlloc;

use crate::placement::model;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const UNITS: [usize; 5] = [2, 16, 128, 512, 2048];

/// Messages and bytes.
type Sent = [u64; 2];

struct Operation {
    name: &'static str,
    /// The most messages allowed for each doubling of the units.
    per_doubling: Option<u64>,
    run: fn(&Context) -> Result<Sent>,
}

const OPERATIONS: [Operation; 6] = [
    Operation {
        name: "barrier",
        per_doubling: Some(2),
        run: |ctx| sent_by(ctx, || ctx.barrier()),
    },
    Operation {
        name: "all-reduce",
        per_doubling: Some(2),
        run: all_reduce,
    },
    Operation {
        name: "allocate and drop",
        per_doubling: Some(4),
        run: allocate,
    },
    Operation {
        name: "halo exchange",
        per_doubling: None,
        run: halo,
    },
    Operation {
        name: "split in two",
        per_doubling: Some(2),
        run: |ctx| sent_by(ctx, || ctx.split(ctx.team().unit() % 2, 0).map(drop)),
    },
    Operation {
        name: "a list's `commit`",
        per_doubling: Some(2),
        run: commit,
    },
];

pub fn sent_by(ctx: &Context, operation: impl FnOnce() -> Result<()>) -> Result<Sent> {
    ctx.barrier()?;
    let before = ctx.team().counters();
    operation()?;
    let after = ctx.team().counters();
    ctx.barrier()?;
    Ok([
        after.messages_sent - before.messages_sent,
        after.bytes_sent - before.bytes_sent,
    ])
}

fn all_reduce(ctx: &Context) -> Result<Sent> {
    sent_by(ctx, || {
        ctx.all_reduce(1, |a, b| a + b)
            .map(|sum: usize| assert_eq!(sum, ctx.team().size()))
    })
}

fn allocate(ctx: &Context) -> Result<Sent> {
    sent_by(ctx, || {
        Array::<u64>::new(ctx.team(), "scratch", 128 * ctx.team().size()).map(drop)
    })
}

fn halo(ctx: &Context) -> Result<Sent> {
    let shape = grid_shape(ctx.team().size());
    let (mut grid, mut next) = (
        Matrix::<f64>::new(ctx.team(), "grid", shape)?,
        Matrix::new(ctx.team(), "next", shape)?,
    );
    dash::fill(ctx, &mut grid, 1.0)?;
    let mut step = Stencil::new(
        ctx,
        &grid,
        [[-1, 0], [1, 0], [0, -1], [0, 1]],
        Border::Periodic,
    )?;
    let sent = sent_by(ctx, || {
        step.apply(ctx, &grid, &mut next, |around, out: &mut f64| {
            *out = around.iter().sum()
        })
    })?;
    assert!(next.local().iter().all(|&sum| sum == 4.0));
    Ok(sent)
}

fn commit(ctx: &Context) -> Result<Sent> {
    let mut list = List::new(ctx.team(), "list")?;
    list.local_mut().push(0u8);
    let sent = sent_by(ctx, || list.commit(ctx))?;
    assert_eq!(list.len(), ctx.team().size());
    Ok(sent)
}

/// The most messages and bytes of any unit, and a unit's mean share of the peak of Rust's heap.
fn count(operation: &Operation, units: usize) -> Result<[u64; 3]> {
    HEAP.reset_peak_usage();
    // Tables of the process itself stay as large as the largest run has made them.
    let before = HEAP.current_usage();
    let sent = model(units, units).run(operation.run)?;
    let [messages, bytes] =
        [0, 1].map(|kind| sent.iter().map(|unit| unit[kind]).max().unwrap_or(0));
    let limit = operation
        .per_doubling
        .map_or(u64::MAX, |each| each * u64::from(units.ilog2()));
    assert!(
        messages <= limit,
        "{} sends {messages} messages on one of {units} units",
        operation.name
    );
    Ok([
        messages,
        bytes,
        ((HEAP.peak_usage() - before) / units / 1024) as u64,
    ])
}

/// Panics if a small collective sends more than O(log P) messages.
pub fn print() -> Result<()> {
    println!(
        "| Operation | One unit's |{}",
        UNITS.map(|units| format!(" P = {units} |")).concat()
    );
    println!("|---|---|{}", "--:|".repeat(UNITS.len()));
    for operation in &OPERATIONS {
        let counts = UNITS
            .iter()
            .map(|&units| count(operation, units))
            .collect::<Result<Vec<_>>>()?;
        for (kind, what) in ["messages", "bytes sent", "KiB of heap"]
            .into_iter()
            .enumerate()
        {
            let cells: String = counts
                .iter()
                .map(|count| format!(" {} |", count[kind]))
                .collect();
            println!(
                "| {} | {what} |{cells}",
                if kind == 0 { operation.name } else { "" }
            );
        }
    }
    Ok(())
}
