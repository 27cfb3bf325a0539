//! Searching a user's `.npy` file, of any rank, for some of its own elements.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use dash::io::{Npy, Storable};
use dash::{Array, Context, Element, Error, Result, bytemuck};

use crate::common::bar::Bar;
use crate::common::verify;

/// Returns the number of elements and the seconds that the searches took. Collective.
pub fn search(ctx: &Context, path: &Path, threads: u64, queries: u32) -> Result<(usize, f64)> {
    let info = Npy::new(path).info(ctx)?;
    macro_rules! as_one_of {
        ($($number:ty),*) => {$(
            if info.holds::<$number>() {
                return search_as::<$number>(ctx, path, threads, queries as usize);
            }
        )*};
    }
    as_one_of!(f64, f32, i64, i32, i16, i8, u64, u32, u16, u8);
    Err(Error::other(format!(
        "{path:?} holds {}, not integers, f32 or f64. Convert it.",
        info.element_type()
    )))
}

fn search_as<T: Storable>(
    ctx: &Context,
    path: &Path,
    threads: u64,
    queries: usize,
) -> Result<(usize, f64)> {
    let bar = Bar::new(ctx.team(), "reading");
    let table: Array<T> = Npy::new(path)
        .flattened()
        .on_progress(|p| bar.show(p.done, p.total))
        .read(ctx, "table")?;
    drop(bar);
    if table.is_empty() {
        return Err(Error::other(format!(
            "{path:?} has no element to search for."
        )));
    }
    let spread =
        |query: u64| (query.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8) as usize % table.len();
    let places: Vec<usize> = (1..=threads * queries as u64).map(spread).collect();
    let wanted: Vec<u64> = table
        .read(ctx, |table| table.gather(&places))?
        .iter()
        .map(bits)
        .collect();

    let start = Instant::now();
    let found = in_threads(ctx, &wanted, queries, &|ctx, wanted| {
        dash::find_if(ctx, &table, |x| bits(x) == wanted)
    })?;
    let seconds = start.elapsed().as_secs_f64();

    let expected = first_places(
        ctx,
        &wanted,
        &mut table.local_indices().zip(table.local().iter().map(bits)),
    )?;
    verify(
        found.into_iter().eq(expected.into_iter().map(Some)),
        "each search finds the first occurrence",
    )?;
    Ok((table.len(), seconds))
}

/// Comparing bits finds a NaN too.
fn bits<T: Element>(element: &T) -> u64 {
    let mut bytes = [0; 8];
    bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(element));
    u64::from_ne_bytes(bytes)
}

type Find<'a> = &'a (dyn Fn(&Context, u64) -> Result<Option<usize>> + Sync);

fn in_threads(
    ctx: &Context,
    wanted: &[u64],
    queries: usize,
    find: Find<'_>,
) -> Result<Vec<Option<usize>>> {
    let team = ctx.team();
    let work = |(thread, wanted): (usize, &[u64])| -> Result<Vec<_>> {
        team.with_context(("search", thread), |ctx| {
            wanted.iter().map(|&wanted| find(ctx, wanted)).collect()
        })
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = wanted
            .chunks(queries)
            .enumerate()
            .map(|job| scope.spawn(move || work(job)))
            .collect();
        let found = workers
            .into_iter()
            .map(|worker| worker.join().expect("a search thread panicked"));
        Ok(found.collect::<Result<Vec<_>>>()?.concat())
    })
}

/// The answers by another method: one plain pass over each unit's `(index, bits)`.
fn first_places(
    ctx: &Context,
    wanted: &[u64],
    local: &mut dyn Iterator<Item = (usize, u64)>,
) -> Result<Vec<usize>> {
    let mut first: HashMap<u64, usize> = wanted.iter().map(|&bits| (bits, usize::MAX)).collect();
    for (index, bits) in local {
        first
            .entry(bits)
            .and_modify(|first| *first = index.min(*first));
    }
    let mut places: Vec<usize> = wanted.iter().map(|bits| first[bits]).collect();
    ctx.all_reduce_slice(&mut places, usize::min)?;
    Ok(places)
}
