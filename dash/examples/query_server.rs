//! A query server: client threads on every unit ask at uneven times, and all units search one table
//! for each query.
//!
//! `query_server [QUERIES]`

mod common;

use std::time::{Duration, Instant};

use common::{Args, verify};
use dash::{Array, Context, Result, Service, thread};

const TABLE_LEN: usize = 100_000;
const CLIENTS_PER_UNIT: usize = 4;

fn main() -> Result<()> {
    dash::run(|ctx| {
        let queries = Args::new("query_server [QUERIES]")?.next_or(
            1000,
            "a number of queries",
            |_: &usize| true,
        )?;
        let team = ctx.team();
        let mut table = Array::<u64>::new(team, "table", TABLE_LEN)?;
        dash::generate(ctx, &mut table, |i| 3 * i as u64)?;

        let start = Instant::now();
        let search = |ctx: &Context, &least: &u64| dash::find_if(ctx, &table, |&x| x >= least);
        let mine = dash::serve(ctx, search, |service| {
            thread::scope(|scope| {
                let start_client = |client| {
                    let share = (team.unit() * CLIENTS_PER_UNIT + client..queries)
                        .step_by(team.size() * CLIENTS_PER_UNIT);
                    scope.spawn(move || ask(service, share))
                };
                let clients = Vec::from_iter((0..CLIENTS_PER_UNIT).map(start_client));
                clients.into_iter().try_fold([0, 0], |sum, client| {
                    Result::Ok(add(sum, client.join().unwrap()?))
                })
            })
        })?;
        let [answered, wrong] = ctx.all_reduce(mine, add)?;

        if team.unit() == 0 {
            println!(
                "answered {answered}\nwrong {wrong}\nseconds {:.4}",
                start.elapsed().as_secs_f64()
            );
        }
        verify(
            [answered, wrong] == [queries, 0],
            "every query has the right answer",
        )
    })
}

/// Returns how many were answered, and how many of those wrongly.
fn ask(
    service: &Service<u64, Option<usize>>,
    mut queries: impl Iterator<Item = usize>,
) -> Result<[usize; 2]> {
    queries.try_fold([0, 0], |counts, query| {
        let noise = (query as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        thread::sleep(Duration::from_micros(noise % 300));
        // One query in eleven lies beyond the table.
        let least = noise % (33 * TABLE_LEN as u64 / 10);
        let expected = Some(least.div_ceil(3) as usize).filter(|&index| index < TABLE_LEN);
        Ok(add(
            counts,
            [1, usize::from(service.ask(&least)? != expected)],
        ))
    })
}

fn add(a: [usize; 2], b: [usize; 2]) -> [usize; 2] {
    [a[0] + b[0], a[1] + b[1]]
}
