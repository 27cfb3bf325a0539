//! DASH's side of the two-rank rows under criterion, to tell whether a change made one slower.
//!
//! Criterion chooses its iteration counts from the clock, so ranks that each ran it would fall out
//! of step. Only rank 0 does, and announces each row and each count to the others.

use criterion::{Criterion, SamplingMode};
use dash::{Context, Result};
use dash_benches::job::Job;
use dash_benches::row::{Benchmark, Method, Place, Side};
use dash_benches::rows;
use dash_benches::timing::in_step;
use mpi::Threading;
use mpi::collective::SystemOperation;

/// Ends a row's counts, or the list of rows.
const END: u64 = 0;

/// Rank 0 passes its message and the others `END`; all get the message.
fn announce(job: &Job, message: u64) -> u64 {
    job.all_reduce(message, SystemOperation::max())
}

fn main() -> Result<()> {
    let mut benchmarks = Vec::new();
    for row in rows::all().filter(|row| row.place == Place::OneHost(2) && row.target.is_some()) {
        for case in row.cases {
            if let Method::InTurn(Side::Dash(ours), _) = case.method {
                benchmarks.push((
                    format!("{}/{}", row.name, case.name)
                        .trim_end_matches('/')
                        .to_owned(),
                    ours,
                ));
            }
        }
    }
    let job = Job::start(Threading::Multiple);
    if job.rank() == 0 {
        lead(&job, &benchmarks)
    } else {
        follow(&job, &benchmarks)
    }
}

fn lead(job: &Job, benchmarks: &[(String, Benchmark<Context>)]) -> Result<()> {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    for (number, (name, ours)) in (1..).zip(benchmarks) {
        announce(job, number);
        job.dash(|ctx| {
            ours(ctx, &mut |work| {
                // The row checks its results even if criterion's filter skips it.
                in_step(job, work, announce(job, 1))?;
                let mut group = criterion.benchmark_group(name);
                group
                    .sampling_mode(SamplingMode::Flat)
                    .bench_function("dash", |bencher| {
                        bencher.iter_custom(|count| {
                            in_step(job, work, announce(job, count)).expect(name)
                        });
                    });
                announce(job, END);
                Ok(())
            })
        })?;
    }
    announce(job, END);
    criterion.final_summary();
    Ok(())
}

fn follow(job: &Job, benchmarks: &[(String, Benchmark<Context>)]) -> Result<()> {
    let messages =
        || std::iter::repeat_with(|| announce(job, END)).take_while(|&message| message != END);
    for number in messages() {
        let (_, ours) = &benchmarks[number as usize - 1];
        job.dash(|ctx| {
            ours(ctx, &mut |work| {
                messages().try_for_each(|count| in_step(job, work, count).map(drop))
            })
        })?;
    }
    Ok(())
}
