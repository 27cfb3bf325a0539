use dash::{Array, Distribution};

fn main() -> dash::Result<()> {
    dash::run(|ctx| {                       // MPI_Init_thread ... MPI_Finalize; one unit without mpirun
        let team = ctx.team();              // team.unit() and team.size() are usize
        let mut table = Array::<u64>::with_distribution(team, "table", 1_000_000, Distribution::BlockCyclic(64))?;
        dash::generate(ctx, &mut table, |i| 3 * i as u64)?;

        let table = &table;
        std::thread::scope(|s| {
            let workers: Vec<_> = (0..8u64)
                .map(|t| s.spawn(move || -> dash::Result<()> {
                    let ctx = team.context(("worker", t))?;
                    let mut mine = Array::<u64>::new(team, ("mine", t), 1000)?;   // zeroed, Blocked
                    dash::fill(&ctx, &mut mine, t)?;
                    assert_eq!(dash::sum(&ctx, &mine)?, 1000 * t);
                    assert_eq!(dash::find_if(&ctx, table, |&x| x >= 3000 * t)?, Some(1000 * t as usize));
                    Ok(())
                }))
                .collect();
            workers.into_iter().try_for_each(|w| w.join().unwrap())
        })?;

        let mut hits = Array::<u64>::new(team, "hits", 16)?;
        hits.share(ctx, |h| h.fetch_add(3, 1))?;                  // anyone may get, put and update
        assert_eq!(hits.read(ctx, |h| h.get(3))?, team.size() as u64);   // anyone may get
        ctx.barrier()
    })
}
