//! The speed of deterministic simulations.

use std::time::Instant;

use dash::{Context, Result, Shared, Simulation};

use crate::figure::Figure;
use crate::job::Job;

pub fn schedule(_: &Job) -> Result<Figure> {
    const SCHEDULES: u32 = 2000;
    const LIMIT_MICROS: f64 = 1000.0;
    let count = |ctx: &Context| {
        let hits = Shared::<u64>::new(ctx.team(), "hits")?;
        hits.fetch_add(1)?;
        ctx.barrier()?;
        hits.load().map(|hits| assert_eq!(hits, 3))
    };
    let start = Instant::now();
    Simulation::new(3)
        .nodes(2)
        .explore(SCHEDULES.into(), count)?;
    Ok(Figure::new(
        (start.elapsed() / SCHEDULES).as_secs_f64() * 1e6,
        LIMIT_MICROS,
        "us",
    ))
}
