//! The global mutex excludes threads as well as units.

use dash::{Array, Context, ErrorKind, GlobalMutex, Result};

use crate::harness::Case;
use crate::support::{fails_everywhere, on_threads, pause};

pub const CASES: &[Case] = &[
    case!(guards_a_plain_counter, units = [3]),
    case!(try_lock_never_waits_and_still_excludes, units = [3]),
    case!(
        an_unlock_is_complete_on_return,
        units = [4],
        on = [InProcessNodes]
    ),
    case!(
        lives_on_any_unit_and_queues_its_waiters,
        units = [3],
        hosts = ["1,1,1"],
        scheduled = [InProcess, InProcessNodes]
    ),
    case!(
        a_greedy_unit_starves_nobody,
        units = [3],
        scheduled = [InProcess, InProcessNodes]
    ),
];

fn guards_a_plain_counter(ctx: &Context) -> Result<()> {
    let mutex = GlobalMutex::new(ctx.team(), "lock")?;
    let mut counter = Array::<u64>::new(ctx.team(), "counter", 1)?;
    let increment = |h: &dash::ShareHandle<'_, u64>| mutex.lock(|| h.put(0, h.get(0)? + 1));
    counter.share(ctx, |h| {
        on_threads(4, |_| (0..500).try_for_each(|_| increment(h)))
    })?;
    assert_eq!(dash::sum(ctx, &counter)?, 6000);
    Ok(())
}

fn try_lock_never_waits_and_still_excludes(ctx: &Context) -> Result<()> {
    let mutex = GlobalMutex::new(ctx.team(), "lock")?;
    let attempt = || mutex.try_lock(|| Result::Ok(7));
    let while_it_is_held = || {
        ctx.barrier()?;
        assert_eq!(attempt()?, None);
        ctx.barrier()
    };
    if ctx.team().unit() == 1 {
        mutex.lock(while_it_is_held)?;
        assert_eq!(attempt()?, Some(7));
    } else {
        while_it_is_held()?;
    }

    let mut counter = Array::<u64>::new(ctx.team(), "counter", 1)?;
    let turns = counter.share(ctx, |h| {
        let increment = || h.put(0, h.get(0)? + 1);
        on_threads(2, |thread| {
            let mut turns = 0;
            for _ in 0..100 {
                turns += match thread {
                    0 => mutex.lock(increment).map(|()| 1)?,
                    _ => mutex.try_lock(increment)?.map_or(0, |()| 1),
                };
            }
            Ok(turns)
        })
    })?;
    let turns: u64 = ctx.all_reduce(turns.iter().sum(), |a, b| a + b)?;
    assert_eq!(dash::sum(ctx, &counter)?, turns);
    Ok(())
}

/// The holder has no edge to the home, so the barrier's messages can overtake its unlock.
fn an_unlock_is_complete_on_return(ctx: &Context) -> Result<()> {
    let mutex = GlobalMutex::with_home(ctx.team(), "lock", 1)?;
    for round in 0..90 {
        if ctx.team().unit() == 2 {
            // Of several threads, only the last waits for its unlock to arrive.
            on_threads(1 + round % 3, |_| mutex.lock(|| Result::Ok(())))?;
        }
        ctx.barrier()?;
        if ctx.team().unit() == 1 {
            assert_eq!(mutex.try_lock(|| Result::Ok(7))?, Some(7));
        }
        ctx.barrier()?;
    }
    Ok(())
}

/// Unit 0 takes the lock again at once. An unfair lock would serve it ahead of the units that have
/// long been waiting.
fn a_greedy_unit_starves_nobody(ctx: &Context) -> Result<()> {
    let mutex = GlobalMutex::new(ctx.team(), "lock")?;
    let mut served = Array::<u64>::new(ctx.team(), "served", 1)?;
    served.share(ctx, |h| {
        if ctx.team().unit() > 0 {
            ctx.barrier()?;
            return mutex.lock(|| h.put(0, h.get(0)? + 1));
        }
        // Nothing shows when the others have queued, so they get time, and more if that was too
        // little.
        mutex.lock(|| ctx.barrier().map(|()| pause(100)))?;
        let mut turns = 1;
        while mutex.lock(|| {
            h.get(0)
                .inspect(|&served| pause(if served < 2 { 500 } else { 0 }))
        })? < 2
        {
            turns += 1;
            assert!(
                turns < 10,
                "unit 0 has had {turns} turns, and others wait for their first"
            );
        }
        Ok(())
    })
}

fn lives_on_any_unit_and_queues_its_waiters(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    fails_everywhere(
        ctx,
        GlobalMutex::with_home(team, "nowhere", 3),
        ErrorKind::OutOfBounds,
        &["home"],
    )?;
    fails_everywhere(
        ctx,
        GlobalMutex::with_home(team, "split", team.unit()),
        ErrorKind::Mismatch,
        &["home"],
    )?;
    let mutex = GlobalMutex::with_home(team, "lock", 2)?;
    let before = team.counters().far_requests;
    let hold = || {
        pause(1);
        Result::Ok(())
    };
    on_threads(8, |_| (0..5).try_for_each(|_| mutex.lock(hold)))?;
    // A waiter asks once to be told of its turn, even a neighbour before it sleeps. One that polled
    // would ask again. A far unlock is one more request.
    let requests_per_turn = if team.counters().far_messages > 0 {
        2
    } else {
        1
    };
    assert!(
        team.counters().far_requests - before <= 8 * 5 * requests_per_turn,
        "{:?}",
        team.counters()
    );
    ctx.barrier()
}
