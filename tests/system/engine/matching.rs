//! Collectives are matched by name, whatever the order of the threads.

use std::time::Duration;

use dash::{Array, Context, Distribution, ErrorKind, Result};
use rayon::prelude::*;

use crate::harness::Case;
use crate::support::{fails, on_threads, pause};

pub const CASES: &[Case] = &[
    case!(crossed_collectives, units = [2]),
    case!(staggered_allocations, units = [2]),
    case!(cyclic_search_finds_the_lowest_index, units = [4]),
    case!(integer_ids_match_by_value, units = [2]),
    case!(a_dropped_id_is_free_again, units = [1, 3]),
    case!(
        collectives_run_on_rayon_workers,
        units = [1, 2],
        scheduled = []
    ),
    case!(a_collective_inside_a_closure_is_refused, units = [1, 2]),
    case!(float_reductions_agree_to_the_bit, units = [3, 4]),
    case!(eight_threads_allocate_fill_search_and_drop, units = [4]),
];

fn crossed_collectives(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let sums = on_threads(6, |t| {
        pause(5 * if team.unit() == 0 { t } else { 5 - t } as u64);
        let ctx = team.context(("crossed", t))?;
        let mut mine = Array::<usize>::new(team, ("crossed", t), 100)?;
        dash::fill(&ctx, &mut mine, t)?;
        dash::sum(&ctx, &mine)
    })?;
    assert_eq!(sums, [0, 100, 200, 300, 400, 500]);
    Ok(())
}

fn staggered_allocations(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let allocate = |i: usize| Array::<u32>::new(team, ("staggered", i), 10 + i);
    let mut arrays = if team.unit() == 0 {
        (0..4).map(allocate).collect::<Result<_>>()?
    } else {
        on_threads(4, allocate)?
    };
    for (i, array) in arrays.iter_mut().enumerate() {
        dash::fill(ctx, array, 1)?;
        assert_eq!(dash::sum(ctx, array)?, 10 + i as u32);
    }
    Ok(())
}

fn cyclic_search_finds_the_lowest_index(ctx: &Context) -> Result<()> {
    let mut a = Array::<usize>::with_distribution(ctx.team(), "a", 100, Distribution::Cyclic)?;
    dash::generate(ctx, &mut a, |i| i)?;
    assert_eq!(dash::find_if(ctx, &a, |&x| x >= 1)?, Some(1));
    Ok(())
}

fn integer_ids_match_by_value(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let mut a = if team.unit() == 0 {
        Array::<u8>::new(team, 7u8, 4)?
    } else {
        Array::new(team, 7i64, 4)?
    };
    let mut b = Array::<u8>::new(team, "7", 4)?;
    dash::fill(ctx, &mut a, 1)?;
    dash::fill(ctx, &mut b, 2)?;
    assert_eq!((dash::sum(ctx, &a)?, dash::sum(ctx, &b)?), (4, 8));
    Ok(())
}

fn a_dropped_id_is_free_again(ctx: &Context) -> Result<()> {
    for round in 1..50 {
        let ctx = ctx.team().context("again")?;
        let mut a = Array::<usize>::new(ctx.team(), "again", round)?;
        assert_eq!(dash::sum(&ctx, &a)?, 0, "reused memory must be zeroed");
        dash::fill(&ctx, &mut a, round)?;
        assert_eq!(dash::sum(&ctx, &a)?, round * round);
    }
    Ok(())
}

fn collectives_run_on_rayon_workers(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(4)
        .build()
        .expect("a pool");
    let task = |t: usize| {
        let ctx = team.context(("task", t))?;
        let mut a = Array::<usize>::new(team, ("task", t), 1 << 18)?;
        dash::fill(&ctx, &mut a, t)?;
        dash::sum(&ctx, &a)
    };
    let sums: Vec<usize> = pool.install(|| {
        (0..4)
            .into_par_iter()
            .with_max_len(1)
            .map(task)
            .collect::<Result<_>>()
    })?;
    assert_eq!(sums, [0, 1 << 18, 2 << 18, 3 << 18]);
    Ok(())
}

fn a_collective_inside_a_closure_is_refused(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let mut a = Array::<u8>::new(team, "a", team.size())?;
    dash::generate(ctx, &mut a, |_| {
        fails(
            Array::<u8>::new(team, "inner", 1),
            ErrorKind::WrongThread,
            &["inside"],
        );
        1
    })?;
    assert_eq!(dash::sum(ctx, &a)? as usize, team.size());
    Ok(())
}

fn float_reductions_agree_to_the_bit(ctx: &Context) -> Result<()> {
    let mut a = Array::<f64>::new(ctx.team(), "a", 1 << 19)?;
    dash::generate(ctx, &mut a, |i| {
        (i as f64).sin() * 10f64.powi(i as i32 % 17)
    })?;
    let first = dash::sum(ctx, &a)?.to_bits();
    for _ in 0..5 {
        assert_eq!(
            ctx.all_gather(dash::sum(ctx, &a)?.to_bits())?,
            vec![first; ctx.team().size()]
        );
    }
    Ok(())
}

fn eight_threads_allocate_fill_search_and_drop(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    on_threads(8, |t| {
        let ctx = team.context(("stress", t))?;
        // The work is the same on all units, the delays are not.
        let mut work = fastrand::Rng::with_seed(t as u64);
        let mut delays = fastrand::Rng::with_seed((1000 + 8 * team.unit() + t) as u64);
        let mut dawdle = || match delays.u32(..64) {
            0 => dash::thread::sleep(Duration::from_micros(delays.u64(..500))),
            1..8 => dash::thread::yield_now(),
            _ => {}
        };
        for round in 0..1000 {
            let (len, block) = (work.usize(1..500), work.usize(1..9));
            let distribution = [
                Distribution::Blocked,
                Distribution::Cyclic,
                Distribution::BlockCyclic(block),
            ];
            let (base, wanted) = (1000 * (8 * round + t), work.usize(..len + 10));
            dawdle();
            let mut a = Array::<usize>::with_distribution(
                team,
                ("stress", t),
                len,
                distribution[round % 3],
            )?;
            dawdle();
            dash::generate(&ctx, &mut a, |i| base + i)?;
            dawdle();
            assert_eq!(
                dash::find_if(&ctx, &a, |&x| x >= base + wanted)?,
                (wanted < len).then_some(wanted)
            );
            dawdle();
        }
        Ok(())
    })?;
    Ok(())
}
