//! One program that uses most of DASH at once, from several threads, on hosts with uneven numbers
//! of ranks.

use dash::{Array, Border, Context, Distribution, GlobalMutex, Matrix, Op, Result, Stencil};

use crate::harness::Case;
use crate::support::on_threads;

pub const CASES: &[Case] = &[case!(
    agrees_with_serial_results,
    units = [5],
    hosts = ["1,3,2", "3,2,2:round-robin"],
    on = [InProcess, InProcessNodes]
)];

const PARTS: [fn(&Context) -> Result<()>; 7] = [
    small_collectives,
    long_collectives,
    phases,
    atomics_and_a_mutex,
    halos,
    sort,
    teams,
];

fn agrees_with_serial_results(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    // Each unit starts the parts in another order.
    on_threads(PARTS.len(), |thread| {
        let part = (thread + team.unit()) % PARTS.len();
        team.with_context(("mixed", part), PARTS[part])
    })?;
    Ok(())
}

/// Element `index` of the data of `unit`.
fn value(unit: usize, index: usize) -> u64 {
    fastrand::Rng::with_seed((unit << 32 | index) as u64).u64(..1 << 40)
}

fn values(unit: usize, len: usize) -> Vec<u64> {
    (0..len).map(|index| value(unit, index)).collect()
}

/// Composes two maps `x -> ax + b`. It does not commute, so it shows operands that were taken host
/// by host.
fn compose([a, b]: [u64; 2], [c, d]: [u64; 2]) -> [u64; 2] {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn map_of(unit: usize, index: usize) -> [u64; 2] {
    [value(unit, index) | 1, unit as u64 + 1]
}

fn composed(units: usize, index: usize) -> Option<[u64; 2]> {
    (0..units).map(|unit| map_of(unit, index)).reduce(compose)
}

fn small_collectives(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    for root in 0..units {
        let (mine, all) = (map_of(me, root), composed(units, root));
        assert_eq!(Some(ctx.all_reduce(mine, compose)?), all);
        assert_eq!(ctx.reduce(root, mine, compose)?, all.filter(|_| me == root));
        assert_eq!(ctx.exclusive_scan(mine, compose)?, composed(me, root));
        assert_eq!(ctx.broadcast(root, mine)?, map_of(root, root));
        assert_eq!(
            ctx.gather(root, value(root, me))?,
            (me == root).then(|| values(root, units))
        );
        assert_eq!(ctx.scatter(root, &values(me, units))?, value(root, me));
    }
    assert_eq!(
        ctx.all_to_all(&values(me, units))?,
        Vec::from_iter((0..units).map(|unit| value(unit, me)))
    );
    Ok(())
}

fn long_collectives(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    // The longest takes more than one block of a transfer.
    for (round, len) in [300, 2049, 70_001].into_iter().enumerate() {
        let root = (units - 1 + 2 * round) % units;
        let mut maps = Vec::from_iter((0..len).map(|index| map_of(me, index)));
        ctx.all_reduce_slice(&mut maps, compose)?;
        assert!(
            (0..len).all(|index| Some(maps[index]) == composed(units, index)),
            "all_reduce of {len}"
        );
        let mut news = values(me, 2 * len);
        ctx.broadcast_slice(root, &mut news)?;
        assert!(news == values(root, 2 * len), "broadcast of {len}");

        // Unit 0 has nothing to give.
        let part = |from: usize, to: usize| values(from * units + to, from * len / units / 4);
        let from_all = |to| Vec::from_iter((0..units).map(|from| part(from, to)));
        let to_all = Vec::from_iter((0..units).map(|to| part(me, to)));
        assert!(
            ctx.all_gather_varying(&to_all[0])? == from_all(0),
            "all_gather of {len}"
        );
        assert!(
            ctx.gather_varying(root, &to_all[0])? == (me == root).then(|| from_all(0)),
            "gather of {len}"
        );
        assert!(
            ctx.scatter_varying(root, &to_all)? == part(root, me),
            "scatter of {len}"
        );
        assert!(
            ctx.all_to_all_varying(&to_all)? == from_all(me),
            "all_to_all of {len}"
        );
    }
    Ok(())
}

/// Each unit writes a range that lies on all units, and then reads everything.
fn phases(ctx: &Context) -> Result<()> {
    const EACH: usize = 5000;
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let mut array = Array::<u64>::with_distribution(
        ctx.team(),
        "phases",
        units * EACH,
        Distribution::BlockCyclic(700),
    )?;
    for round in 0..3 {
        array.share(ctx, |h| {
            h.put_range(me * EACH..(me + 1) * EACH, &values(me + round, EACH))
        })?;
        let serial = Vec::from_iter((0..units).flat_map(|unit| values(unit + round, EACH)));
        assert!(
            array.read(ctx, |h| h.get_range(..))? == serial,
            "round {round}"
        );
        assert_eq!(dash::sum(ctx, &array)?, serial.iter().sum());
    }
    Ok(())
}

fn atomics_and_a_mutex(ctx: &Context) -> Result<()> {
    const TURNS: usize = 8;
    let (team, units) = (ctx.team(), ctx.team().size());
    let (tickets, guarded, turns) = (units, 2 * units - 1, (2 * TURNS * units) as u64);
    let mutex = GlobalMutex::new(team, "mutex")?;
    let mut counters =
        Array::<u64>::with_distribution(team, "counters", 2 * units, Distribution::Cyclic)?;
    let one_on_each_unit = Vec::from_iter((0..units).map(|unit| (unit, 1)));
    let drawn = counters.share(ctx, |h| {
        let turn = |_| {
            h.update(Op::Add, &one_on_each_unit)?;
            mutex.lock(|| h.put(guarded, h.get(guarded)? + 1))?;
            h.fetch_add(tickets, 1)
        };
        on_threads(2, |_| (0..TURNS).map(turn).collect::<Result<Vec<_>>>())
    })?;
    let mut drawn = ctx.all_gather_varying(&drawn.concat())?.concat();
    drawn.sort_unstable();
    assert_eq!(drawn, Vec::from_iter(0..turns));
    let serial = (0..2 * units).map(|index| {
        if index <= tickets || index == guarded {
            turns
        } else {
            0
        }
    });
    assert_eq!(counters.to_vec(ctx)?, Vec::from_iter(serial));
    Ok(())
}

fn halos(ctx: &Context) -> Result<()> {
    const TAPS: [[isize; 2]; 4] = [[-1, 0], [1, 1], [0, -2], [2, -1]];
    let (rows, columns) = (23, 17);
    let update = |[a, b, c, d]: [u64; 4]| (a + 2 * b + 3 * c + 5 * d) % 1_000_003;
    let mut now = Matrix::<u64>::new(ctx.team(), "now", [rows, columns])?;
    let mut next = Matrix::<u64>::new(ctx.team(), "next", [rows, columns])?;
    dash::generate(ctx, &mut now, |[i, j]| value(0, i * columns + j))?;
    let mut stencil = Stencil::new(ctx, &now, TAPS, Border::Periodic)?;
    let mut serial = values(0, rows * columns);
    for _ in 0..10 {
        stencil.apply(ctx, &now, &mut next, |taps, out| *out = update(taps))?;
        std::mem::swap(&mut now, &mut next);
        let wrap = |at: usize, step: isize, extent: usize| {
            (at + extent).wrapping_add_signed(step) % extent
        };
        let tap = |at: usize, [i, j]: [isize; 2]| {
            serial[wrap(at / columns, i, rows) * columns + wrap(at % columns, j, columns)]
        };
        serial = (0..rows * columns)
            .map(|at| update(TAPS.map(|offset| tap(at, offset))))
            .collect();
    }
    assert_eq!(dash::collect(ctx, &now)?, serial);
    Ok(())
}

fn sort(ctx: &Context) -> Result<()> {
    let key = |index| value(1, index) % 5000;
    let mut keys = Array::<u64>::new(ctx.team(), "keys", 20_011)?;
    dash::generate(ctx, &mut keys, key)?;
    dash::sort(ctx, &mut keys)?;
    let mut serial = Vec::from_iter((0..keys.len()).map(key));
    serial.sort_unstable();
    assert!(keys.to_vec(ctx)? == serial);
    Ok(())
}

/// One team stays within a host. The other crosses hosts, in the reverse of the world's order.
fn teams(ctx: &Context) -> Result<()> {
    let (world, me) = (ctx.team(), ctx.team().unit());
    let alike = Vec::from_iter((0..world.size()).rev().filter(|unit| unit % 2 == me % 2));
    for (team, members) in [
        (ctx.split_by_node()?, world.node_units()),
        (ctx.split(me % 2, world.size() - me)?, alike),
    ] {
        let ctx = team.context("members")?;
        assert_eq!(ctx.all_gather(me)?, members);
        let mut maps = vec![map_of(me, 0); 3000];
        ctx.all_reduce_slice(&mut maps, compose)?;
        let serial = members.iter().map(|&unit| map_of(unit, 0)).reduce(compose);
        assert!(maps.iter().all(|&map| Some(map) == serial));
        let array = Array::from_local(&ctx, "parts", values(me, me))?;
        let serial = Vec::from_iter(members.iter().flat_map(|&unit| values(unit, unit)));
        assert_eq!(array.read(&ctx, |h| h.get_range(..))?, serial);
    }
    Ok(())
}
