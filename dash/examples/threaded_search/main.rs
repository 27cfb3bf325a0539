//! Threads on every rank search one large array at once, each on a context of its own.
//!
//! `threaded_search [LENGTH|FILE.npy] [THREADS] [QUERIES]`, with QUERIES searches for each thread.

#[path = "../common/mod.rs"]
mod common;
mod file;

use std::time::Instant;

use common::{Args, verify};
use dash::{Array, Context, Distribution, Result};

fn main() -> Result<()> {
    dash::run(|ctx| {
        let mut args = Args::new("threaded_search [LENGTH|FILE.npy] [THREADS] [QUERIES]")?;
        let path = args.file();
        let len = if path.is_some() {
            0
        } else {
            args.next_or(1 << 24, "a length of at least 1", |&len| len > 0)?
        };
        let threads = args.next_or(4, "1 to 1024 threads", |threads| {
            (1..=1024).contains(threads)
        })?;
        let queries: u32 = args.next_or(50, "at least 1 query", |&queries| queries > 0)?;

        let (len, seconds) = match path {
            Some(path) => file::search(ctx, &path, threads, queries)?,
            None => (len, search_table(ctx, len, threads, queries)?),
        };
        if ctx.team().unit() == 0 {
            let searches = threads * u64::from(queries);
            println!(
                "units {}\nthreads {threads}\nelements {len}\nsearches {searches}",
                ctx.team().size()
            );
            println!("verified true");
            println!("searches_per_s {:.1}", searches as f64 / seconds);
        }
        Ok(())
    })
}

/// Makes a table, and returns the seconds that the searches of it took.
fn search_table(ctx: &Context, len: usize, threads: u64, queries: u32) -> Result<f64> {
    let mut table =
        Array::<u64>::with_distribution(ctx.team(), "table", len, Distribution::BlockCyclic(4096))?;
    dash::generate(ctx, &mut table, |i| 3 * i as u64)?;

    let table = &table;
    ctx.barrier()?;
    let start = Instant::now();
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads)
            .map(|thread| scope.spawn(move || search(table, thread, queries)))
            .collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().expect("a search thread panicked"))
    })?;
    ctx.barrier()?;
    Ok(start.elapsed().as_secs_f64())
}

/// One thread's searches. Threads with the same number on all units work together, because their
/// contexts have the same name; no thread waits for one with another number.
fn search(table: &Array<u64>, thread: u64, queries: u32) -> Result<()> {
    table.team().with_context(("search", thread), |ctx| {
        let len = table.len() as u64;
        for query in 0..u64::from(queries) {
            // Spread over the table and a little beyond, so that some searches find nothing.
            let wanted = ((thread << 32 | query).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8)
                % (3 * len + len / 8);
            let found = dash::find_if(ctx, table, |&x| x >= wanted)?;
            let expected = Some(wanted.div_ceil(3) as usize).filter(|&index| index < table.len());
            verify(
                found == expected,
                &format!("the search for {wanted} gives {expected:?}, not {found:?}"),
            )?;
        }
        Ok(())
    })
}
