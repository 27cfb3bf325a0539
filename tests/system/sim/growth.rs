//! Nothing that a unit sends grows with the job faster than it must, and what large teams do
//! differently is right.

use std::time::Duration;

use dash::{
    Array, Builder, Context, Counters, Distribution, Error, ErrorKind, List, Result, Simulation,
    thread,
};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::fails;

pub const CASES: &[Case] = &[
    job!(arrays_teams_and_commits_cost_a_logarithm, on = [InProcess]),
    job!(parts_are_found_on_any_placement, on = [InProcess]),
    job!(a_large_team_sorts_through_two_levels, on = [InProcess]),
    job!(a_large_all_to_all_has_few_partners, on = [InProcess]),
    job!(news_of_failures_floods, on = [InProcess]),
    job!(a_large_team_shrinks_by_a_tree, on = [InProcess]),
    job!(a_crowd_runs_on_the_threads_of_the_system, on = [InProcess]),
];

fn model(units: usize, nodes: usize) -> Simulation {
    Simulation::new(units)
        .nodes(nodes)
        .network(Duration::from_micros(2), 1e10)
        .deterministic(5)
}

/// What `call` adds to a counter of this unit.
fn added<R>(ctx: &Context, counter: fn(Counters) -> u64, call: impl FnOnce() -> R) -> (u64, R) {
    let before = counter(ctx.team().counters());
    let value = call();
    (counter(ctx.team().counters()) - before, value)
}

/// Eight times the nodes take twice the rounds here, and so may take twice the bytes.
fn arrays_teams_and_commits_cost_a_logarithm(_: &Lane) {
    let main = |ctx: &Context| {
        let team = ctx.team();
        let me = team.unit();
        let bytes = |counters: Counters| counters.bytes_sent;
        let mut list = List::<u8>::new(team, "list")?;
        list.local_mut().resize(me % 3, 0);
        let (allocation, array) = added(ctx, bytes, || {
            Array::<u8>::with_distribution(team, "a", 1001, Distribution::Balanced)
        });
        let (halves, half) = added(ctx, bytes, || ctx.split(me % 2, me));
        let (grid, lines) = added(ctx, bytes, || ctx.split_grid(team.size() / 4, 4));
        let (by_node, _) = added(ctx, bytes, || ctx.split_by_node());
        let (commit, _) = added(ctx, bytes, || list.commit(ctx));
        assert_eq!(half?.unit(), me / 2);
        assert_eq!(lines?.1.unit(), me / 4);
        assert_eq!(list.len(), (0..team.size()).map(|unit| unit % 3).sum());
        ctx.barrier()?;
        drop(array?);
        Ok([allocation, halves, grid, by_node, commit])
    };
    for per_node in [1, 4] {
        let [small, large] = [8, 64].map(|nodes| {
            let sent = model(nodes * per_node, nodes).run(main).unwrap();
            [0, 1, 2, 3, 4].map(|call| sent.iter().map(|unit| unit[call]).max().unwrap())
        });
        assert!(
            small
                .iter()
                .zip(large)
                .all(|(small, large)| large <= 2 * small),
            "{small:?} {large:?}"
        );
    }
}

/// In blocks, dealt out, and without a rule.
fn parts_are_found_on_any_placement(_: &Lane) {
    let orders: [fn(usize) -> usize; 3] = [
        |unit| unit,
        |unit| unit % 4 * 3 + unit / 4,
        |unit| unit * 5 % 13,
    ];
    for key in orders {
        let main = |world: &Context| {
            let team = world.split(0, key(world.team().unit()))?;
            let ctx = &team.context("placed")?;
            let me = team.unit();
            let mut a =
                Array::<[usize; 3]>::with_distribution(&team, "a", 30, Distribution::Balanced)?;
            a.share(ctx, |all| {
                (me..30).step_by(12).try_for_each(|i| all.put(i, [i; 3]))
            })?;
            assert!(
                a.gather(ctx, 0..30)?
                    .into_iter()
                    .eq((0..30).map(|i| [i; 3]))
            );
            let below = ctx.exclusive_scan([me, me + 1], |lower, upper| {
                assert_eq!(lower[1], upper[0]);
                [lower[0], upper[1]]
            })?;
            assert_eq!(below, (me > 0).then_some([0, me]));
            Ok(())
        };
        model(12, 4).run(main).unwrap();
    }
}

fn a_large_team_sorts_through_two_levels(_: &Lane) {
    const UNITS: usize = 100;
    let len_of = |unit: usize| [300, 0, 41, 900][unit % 4];
    let pair = |unit: usize, n: usize| {
        [
            fastrand::Rng::with_seed((unit * 1000 + n) as u64)
                .u64(..)
                .min(1 << 63)
                >> 50,
            (unit * 1000 + n) as u64,
        ]
    };
    let mut expected =
        Vec::from_iter((0..UNITS).flat_map(|unit| (0..len_of(unit)).map(move |n| pair(unit, n))));
    expected.sort_by_key(|pair| pair[0]);
    let main = |ctx: &Context| {
        let me = ctx.team().unit();
        let mut pairs = Array::from_local(
            ctx,
            "pairs",
            Vec::from_iter((0..len_of(me)).map(|n| pair(me, n))),
        )?;
        let (partners, sorted) = added(
            ctx,
            |counters| counters.far_partners,
            || dash::stable_sort_by_key(ctx, &mut pairs, |pair| pair[0]),
        );
        sorted?;
        assert!(partners <= 5 * UNITS.isqrt() as u64, "{partners}");
        let sorted = pairs.local().to_vec();

        let faulty = dash::sort_by(
            ctx,
            &mut pairs,
            |a, b| if me == 71 { b.cmp(a) } else { a.cmp(b) },
        );
        fails(faulty, ErrorKind::InvalidArgument, &["total order"]);
        Ok((sorted, pairs.local().to_vec()))
    };
    let (sorted, kept): (Vec<_>, Vec<_>) =
        model(UNITS, UNITS).run(main).unwrap().into_iter().unzip();
    assert!(sorted.concat() == expected);
    let mut kept = kept.concat();
    kept.sort_unstable();
    assert!(kept == expected);
}

fn a_large_all_to_all_has_few_partners(_: &Lane) {
    const UNITS: usize = 70;
    let main = |ctx: &Context| {
        let me = ctx.team().unit();
        let part = |from: usize, to: usize| vec![(from * UNITS + to) as u32; (from + to) % 3 * 200];
        let parts = Vec::from_iter((0..UNITS).map(|to| part(me, to)));
        let expected = Vec::from_iter((0..UNITS).map(|from| part(from, me)));
        assert!(ctx.all_to_all_varying(&parts)? == expected);
        let mut received = Vec::new();
        let counts = ctx.all_to_all_varying_into(
            &parts.concat(),
            &Vec::from_iter(parts.iter().map(Vec::len)),
            &mut received,
        )?;
        assert!(
            received == expected.concat() && counts.into_iter().eq(expected.iter().map(Vec::len))
        );
        let equal = ctx.all_to_all(&Vec::from_iter((0..UNITS).map(|to| [me * UNITS + to; 128])))?;
        assert!(
            equal
                .into_iter()
                .eq((0..UNITS).map(|from| [from * UNITS + me; 128]))
        );
        fails(
            ctx.all_to_all_varying(&parts[usize::from(me == 9)..]),
            ErrorKind::InvalidArgument,
            &["unit 9"],
        );
        Ok(ctx.team().counters().far_partners)
    };
    let partners = model(UNITS, UNITS).run(main).unwrap();
    assert!(
        partners
            .iter()
            .all(|&partners| partners <= 4 * UNITS.isqrt() as u64),
        "{partners:?}"
    );
}

/// One unit fails, or all do, in each of the ways that the whole team must hear of.
fn news_of_failures_floods(_: &Lane) {
    const UNITS: usize = 96;
    let failures: [fn(&Context, bool) -> Result<()>; 3] = [
        |ctx, fails| {
            let mut flags = Array::<u64>::new(ctx.team(), "flags", UNITS)?;
            flags.share(ctx, |all| match fails {
                true => Err(Error::other("no luck")),
                false => all
                    .wait_until(ctx.team().unit(), |flag| flag == 1)
                    .map(drop),
            })
        },
        |ctx, fails| {
            ctx.team().with_context("inner", |inner| {
                inner.barrier()?;
                if fails {
                    Err(Error::other("no luck"))
                } else {
                    inner.barrier()
                }
            })
        },
        |ctx, fails| {
            dash::mailbox(
                ctx,
                |_: &u8, _| Ok(()),
                |_| {
                    if fails {
                        Err(Error::other("no luck"))
                    } else {
                        Ok(())
                    }
                },
            )
        },
    ];
    for (number, failure) in failures.into_iter().enumerate() {
        for all_fail in [false, true] {
            let main = |ctx: &Context| {
                let fails = all_fail || ctx.team().unit() == 50;
                let (sent, outcome) = added(
                    ctx,
                    |counters| counters.messages_sent,
                    || failure(ctx, fails),
                );
                assert!(outcome.unwrap_err().to_string().contains("no luck"));
                ctx.barrier().map(|()| sent)
            };
            let most = model(UNITS, UNITS)
                .run(main)
                .unwrap()
                .into_iter()
                .max()
                .unwrap();
            assert!(most < UNITS as u64, "way {number}: {most} messages");
        }
    }

    // These wait for no message, so only the rumour reaches them.
    let main = |ctx: &Context| {
        let flags = dash::SharedArray::<u64>::new(ctx.team(), "flags", UNITS)?;
        if ctx.team().unit() == 50 {
            return Err(Error::other("no luck"));
        }
        fails(
            flags.wait_until(ctx.team().unit(), |flag| flag == 1),
            ErrorKind::PeerFailed,
            &["unit 50", "no luck"],
        );
        Ok(())
    };
    assert_eq!(
        model(UNITS, UNITS).run(main).unwrap_err().to_string(),
        "no luck"
    );
}

fn a_large_team_shrinks_by_a_tree(_: &Lane) {
    const UNITS: usize = 96;
    let main = |ctx: &Context| {
        let me = ctx.team().unit();
        if me == 40 {
            return Ok(0);
        }
        assert!(ctx.barrier().is_err());
        if [0, 1, 5].contains(&me) {
            return Ok(0);
        }
        let (sent, survivors) = added(
            ctx,
            |counters| counters.messages_sent,
            || ctx.team().shrink(),
        );
        let sum = survivors?.context("again")?.all_reduce(me, |a, b| a + b)?;
        assert_eq!(sum, UNITS * (UNITS - 1) / 2 - 46);
        Ok(sent)
    };
    let sent = model(UNITS, UNITS)
        .kill(0, 0)
        .kill(1, 0)
        .kill(5, 0)
        .run(main)
        .unwrap();
    assert!(
        sent.iter()
            .all(|&sent| sent <= 5 * u64::from(UNITS.ilog2())),
        "{sent:?}"
    );

    // Without deaths, only a unit's few partners hear that it has left.
    let main = |ctx: &Context| match ctx.team().unit() {
        7 => Ok(7),
        _ => Ok(ctx.team().shrink()?.size()),
    };
    assert_eq!(model(8, 8).run(main).unwrap(), [7; 8]);
}

fn a_crowd_runs_on_the_threads_of_the_system(_: &Lane) {
    let main = |ctx: &Context| {
        let mut a = Array::<usize>::new(ctx.team(), "a", 300)?;
        a.share(ctx, |all| {
            // Its service thread must answer meanwhile.
            if ctx.team().unit() == 0 {
                thread::sleep(Duration::from_millis(50));
            }
            all.fetch_add(0, 1)
        })?;
        dash::sum(ctx, &a)
    };
    let sums = Simulation::new(300)
        .nodes(30)
        .settings(Builder::new().threads(1))
        .run(main);
    assert_eq!(sums.unwrap(), [300; 300]);
}
