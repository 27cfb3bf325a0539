//! A call waits only for the units whose data it needs. Counts are exact, so each unit counts its
//! messages, with one unit on each node.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use dash::{
    Array, Border, Builder, Context, Distribution, GhostPlan, Matrix, Output, Padded, Pattern,
    Result, Simulation, SparseMatrix, Stencil,
};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::pause;

pub const CASES: &[Case] = &[
    case!(local_algorithms_send_nothing, units = [2, 3, 4]),
    case!(
        a_grid_step_involves_neighbours_only,
        units = [2, 4],
        hosts = ["1,1,1,1"]
    ),
    // Within a node a step may need a second message to wake its receiver, so no count is exact.
    case!(
        a_reduction_is_one_exchange,
        units = [2],
        hosts = ["1,1,1,1"],
        on = [TwoHosts, ManyHosts]
    ),
    job!(the_counts_hold_on_many_nodes, on = [InProcess]),
    job!(a_root_and_its_leaves_do_not_wait, on = [InProcess]),
    job!(a_root_stops_when_its_credit_ends, on = [InProcess]),
    job!(a_rooted_call_crosses_each_node_once, on = [InProcess]),
];

/// How many messages this unit sends for `call`.
fn messages<R>(ctx: &Context, call: impl FnOnce() -> Result<R>) -> Result<u64> {
    ctx.barrier()?;
    let before = ctx.team().counters().messages_sent;
    let value = call()?;
    let sent = ctx.team().counters().messages_sent - before;
    // Dropping an array sends messages of its own.
    ctx.barrier()?;
    drop(value);
    Ok(sent)
}

/// The fewest of several calls. Beside a call's own messages, a unit may wake a sleeping peer, or
/// pass on the word that an earlier array is gone.
#[track_caller]
fn assert_sends<R>(ctx: &Context, most: u64, mut call: impl FnMut() -> Result<R>) -> Result<()> {
    let mut fewest = u64::MAX;
    for _ in 0..200 {
        fewest = fewest.min(messages(ctx, &mut call)?);
        if ctx.all_reduce(fewest.saturating_sub(most), u64::max)? == 0 {
            return Ok(());
        }
    }
    assert!(
        fewest <= most,
        "{fewest} messages, but at most {most} are needed"
    );
    Ok(())
}

fn local_algorithms_send_nothing(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    for distribution in [Distribution::Blocked, Distribution::Cyclic] {
        let matrix = |id| Matrix::<f64>::with_distribution(team, id, [12, 12], distribution);
        let [mut a, mut b, mut c] = [matrix("a")?, matrix("b")?, matrix("c")?];
        assert_sends(ctx, 0, || dash::fill(ctx, &mut a, 1.0))?;
        assert_sends(ctx, 0, || dash::generate(ctx, &mut b, |[i, _]| i as f64))?;
        assert_sends(ctx, 0, || dash::for_each(ctx, &mut a, |x| *x += 1.0))?;
        assert_sends(ctx, 0, || {
            dash::for_each_indexed(ctx, &mut a, |_, x| *x += 1.0)
        })?;
        assert_sends(ctx, 0, || {
            dash::zip(ctx, (&a, &b, &mut c), |(a, b, c)| *c = a + b)
        })?;
        assert_sends(ctx, 0, || dash::zip_with(ctx, &mut c, &a, |c, a| *c += a))?;
        assert_sends(ctx, 0, || dash::transform(ctx, &a, &mut c, |x| -x))?;
        assert_sends(ctx, 0, || {
            dash::transform2(ctx, &a, &b, &mut c, |x, y| x * y)
        })?;
        assert_sends(ctx, 0, || dash::copy(ctx, &a, &mut b))?;
    }

    // Other patterns, but the same owners.
    let len = 6 * team.size();
    let blocked = Array::<f64>::new(team, "blocked", len)?;
    let balanced = Pattern::balanced([len], team.size())?;
    let mut padded = Padded::new(team, "padded", balanced, [2], Border::Mirror)?;
    assert_sends(ctx, 0, || dash::copy(ctx, &blocked, &mut padded))
}

fn a_grid_step_involves_neighbours_only(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let len = 8 * team.size();
    let neighbours = u64::from(team.unit() > 0) + u64::from(team.unit() + 1 < team.size());
    let pattern = Pattern::balanced([len], team.size())?;
    let grid = |id, pattern| Padded::<f64, 1>::new(team, id, pattern, [1], Border::Fixed(0.0));
    let mut u = grid("u", pattern.clone())?;
    let mut next = grid("next", pattern.clone())?;
    let mut coarse = grid("coarse", pattern.coarsened()?)?;
    assert_sends(ctx, neighbours, || {
        let taps = u.exchange(ctx)?.taps([[-1], [1]]);
        dash::zip(ctx, (taps, Output(&mut next)), |([left, right], next)| {
            *next = left + right
        })
    })?;
    assert_sends(ctx, neighbours, || {
        dash::restrict(ctx, &mut u, &mut coarse, [0.25, 0.5, 0.25])
    })?;
    assert_sends(ctx, neighbours, || {
        dash::prolong(ctx, &mut coarse, &mut u, [0.5, 1.0, 0.5])
    })?;
    assert_sends(ctx, neighbours, || u.add_back(ctx, |_| ()))?;

    let x = Array::<f64>::new(team, "x", len)?;
    let mut y = Array::<f64>::new(team, "y", len)?;
    let mut stencil = Stencil::new(ctx, &x, [[-1], [1]], Border::None)?;
    assert_sends(ctx, neighbours, || {
        stencil.apply(ctx, &x, &mut y, |[a, b], y| *y = a + b)
    })?;
    let around = |i: usize| i.saturating_sub(1)..len.min(i + 2);
    let entries = x
        .local_indices()
        .flat_map(|i| around(i).map(move |j| (i, j, 1.0)));
    let matrix = SparseMatrix::from_triplets(ctx, "matrix", [len; 2], entries)?;
    assert_sends(ctx, neighbours, || matrix.multiply(ctx, &x, &mut y))?;
    let plan = GhostPlan::new(ctx, x.pattern(), x.local_indices().flat_map(around))?;
    let mut ghosts = vec![0.0; plan.ghost_len()];
    assert_sends(ctx, neighbours, || plan.fetch(ctx, x.local(), &mut ghosts))
}

/// One exchange is what a barrier sends.
fn a_reduction_is_one_exchange(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let mut one = u64::MAX;
    for _ in 0..50 {
        one = one.min(messages(ctx, || ctx.barrier())?);
    }
    let a = Array::<f64>::new(team, "a", 64)?;
    let mut b = Array::<f64>::new(team, "b", 64)?;
    let integers = Array::<i32>::new(team, "integers", 64)?;
    let add = |x: f64, y: f64| x + y;
    assert_sends(ctx, one, || dash::sum(ctx, &a))?;
    assert_sends(ctx, one, || dash::sum(ctx, &integers))?;
    assert_sends(ctx, one, || dash::dot(ctx, &a, &b))?;
    assert_sends(ctx, one, || dash::norm(ctx, &a))?;
    assert_sends(ctx, one, || dash::reproducible_dot(ctx, &a, &b))?;
    assert_sends(ctx, one, || dash::reduce(ctx, &a, 0.0, add))?;
    assert_sends(ctx, one, || {
        dash::transform_reduce(ctx, &a, 0.0, |x| x * x, add)
    })?;
    assert_sends(ctx, one, || {
        dash::zip_reduce(ctx, (&a, &mut b), 0.0, |(a, b)| a * *b, add)
    })?;
    assert_sends(ctx, one, || dash::count_if(ctx, &a, |&x| x > 0.0))?;
    assert_sends(ctx, one, || dash::histogram(ctx, &a, 10, |&x| x as usize))?;
    assert_sends(ctx, one, || dash::min_element(ctx, &a))?;
    assert_sends(ctx, one, || dash::find_if(ctx, &a, |&x| x > 0.0))?;
    assert_sends(ctx, one, || dash::equal(ctx, &a, &b))?;
    assert_sends(ctx, one, || {
        dash::try_for_each(ctx, &mut b, |_| Result::Ok(()))
    })?;
    assert_sends(ctx, one, || Array::<u8>::new(team, "scratch", 64))
}

fn on_nodes(units: usize, nodes: usize) -> Simulation {
    Simulation::new(units)
        .nodes(nodes)
        .settings(Builder::new().threads(1))
        .deterministic(1)
}

fn the_counts_hold_on_many_nodes(_: &Lane) {
    let all = |ctx: &Context| {
        // With a power of two, an exchange is one message in each of log2(nodes) rounds.
        assert_sends(ctx, ctx.team().size().ilog2().into(), || ctx.barrier())?;
        local_algorithms_send_nothing(ctx)?;
        a_grid_step_involves_neighbours_only(ctx)?;
        a_reduction_is_one_exchange(ctx)
    };
    on_nodes(8, 8).step_limit(u64::MAX).run(all).unwrap();
}

/// The last unit sleeps. Time is virtual, so it wakes only once no other unit can go on.
fn a_root_and_its_leaves_do_not_wait(_: &Lane) {
    let finished = AtomicUsize::new(0);
    let main = |ctx: &Context| {
        let me = ctx.team().unit();
        ctx.barrier()?;
        if me == 3 {
            pause(10);
            assert_eq!(finished.load(SeqCst), 3);
        }
        for round in 0..100 {
            assert_eq!(ctx.broadcast(0, round + me)?, round);
            let sum = ctx.reduce(3, round, |a, b| a + b)?;
            assert_eq!(sum, (me == 3).then_some(4 * round));
        }
        finished.fetch_add(1, SeqCst);
        Ok(())
    };
    on_nodes(4, 4).run(main).unwrap();
}

fn a_root_stops_when_its_credit_ends(_: &Lane) {
    for (bytes, ahead) in [(8, 200..300), (60 << 10, 50..100)] {
        let sent = AtomicUsize::new(0);
        let main = |ctx: &Context| {
            ctx.barrier()?;
            if ctx.team().unit() == 1 {
                pause(10);
                assert!(ahead.contains(&sent.load(SeqCst)), "{sent:?}");
            }
            for round in 0..700usize {
                let mut values = vec![round as u8 * (1 - ctx.team().unit() as u8); bytes];
                ctx.broadcast_slice(0, &mut values)?;
                assert_eq!(values[bytes - 1], round as u8);
                sent.fetch_add(1, SeqCst);
            }
            Ok(())
        };
        on_nodes(2, 2).step_limit(u64::MAX).run(main).unwrap();
    }
}

fn a_rooted_call_crosses_each_node_once(_: &Lane) {
    let main = |ctx: &Context| {
        for root in 0..ctx.team().size() {
            ctx.barrier()?;
            let before = ctx.team().counters().far_messages;
            ctx.broadcast(root, 1u8)?;
            ctx.reduce(root, 1u8, u8::max)?;
            let sent = ctx.team().counters().far_messages - before;
            assert_eq!(ctx.all_reduce(sent, |a, b| a + b)?, 2 * (5 - 1));
        }
        Ok(())
    };
    on_nodes(13, 5).run(main).unwrap();
}
