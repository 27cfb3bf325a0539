//! The modelled network, and the hops that calls take on it. A hop is one latency.

use std::time::Duration;

use dash::{
    Array, Border, Context, ErrorKind, List, Output, Padded, Pattern, Result, Simulation,
    SparseMatrix, thread,
};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::fails;

pub const CASES: &[Case] = &[
    job!(a_message_takes_the_latency_and_its_bytes, on = [InProcess]),
    job!(impossible_networks_are_refused, on = [InProcess]),
    job!(polling_lets_time_pass, on = [InProcess]),
    job!(calls_take_few_hops, on = [InProcess]),
    job!(jitter_costs_only_what_neighbours_force, on = [InProcess]),
    job!(the_profile_shows_virtual_time, on = [InProcess]),
    program!(profiled_model),
];

const LATENCY: Duration = Duration::from_millis(1);

/// Bytes take no time.
fn model(units: usize, nodes: usize) -> Simulation {
    Simulation::new(units)
        .nodes(nodes)
        .network(LATENCY, f64::INFINITY)
        .deterministic(3)
}

/// The time of the slowest unit, when all start at once.
fn time_of<R>(ctx: &Context, call: impl FnOnce() -> Result<R>) -> Result<Duration> {
    thread_local!(static EPOCH: std::time::Instant = thread::now());
    let now = || thread::now() - EPOCH.with(|epoch| *epoch);
    // Every unit makes its first call of this at time 0.
    let start =
        Duration::from_nanos(ctx.all_reduce(now().as_nanos() as u64, u64::max)?) + 100 * LATENCY;
    thread::sleep(start - now());
    let value = call()?;
    let nanos = (now() - start).as_nanos() as u64;
    let slowest = ctx.all_reduce(nanos, u64::max)?;
    drop(value);
    Ok(Duration::from_nanos(slowest))
}

fn hops<R>(ctx: &Context, call: impl FnOnce() -> Result<R>) -> Result<u32> {
    Ok(time_of(ctx, call)?.div_duration_f64(LATENCY).round() as u32)
}

fn a_message_takes_the_latency_and_its_bytes(_: &Lane) {
    const BYTES: usize = 40_000;
    let main = |ctx: &Context| {
        assert_eq!(time_of(ctx, || Ok(()))?, Duration::ZERO);
        let me = ctx.team().unit();
        let mut bytes = Array::<u8>::new(ctx.team(), "bytes", 4 * BYTES)?;
        let mut time_of_gets = |owner_for: fn(usize) -> Option<usize>| {
            bytes.share(ctx, |all| {
                time_of(ctx, || {
                    owner_for(me)
                        .map(|owner| all.get_range(owner * BYTES..(owner + 1) * BYTES))
                        .transpose()
                })
            })
        };
        assert_eq!(time_of_gets(|me| Some(me ^ 1))?, Duration::ZERO);
        // A get goes there and back. The two units of a node share its link, but nodes share none.
        let one = time_of_gets(|me| (me == 0).then_some(2))?;
        let two = time_of_gets(|me| (me < 2).then_some(me + 2))?;
        let opposed = time_of_gets(|me| (me % 2 == 0).then_some(me ^ 2))?;
        assert_eq!(
            [one, two, opposed].map(|time| time.as_millis()),
            [42, 82, 42]
        );
        Ok(())
    };
    Simulation::new(4)
        .nodes(2)
        .network(LATENCY, 1e6)
        .deterministic(1)
        .run(main)
        .unwrap();
}

fn impossible_networks_are_refused(_: &Lane) {
    let barrier = |simulation: Simulation| simulation.run(|ctx| ctx.barrier());
    fails(
        barrier(Simulation::new(2).network(LATENCY, 1e9)),
        ErrorKind::InvalidArgument,
        &["need a seed"],
    );
    for bytes_per_second in [0.0, -1.0, f64::NAN] {
        fails(
            barrier(model(2, 2).network(LATENCY, bytes_per_second)),
            ErrorKind::InvalidArgument,
            &["1 byte a second"],
        );
    }
    // A network that is slower than the runtime's timers is no deadlock.
    barrier(model(4, 4).network(Duration::from_secs(20), 1e9)).unwrap();
}

fn polling_lets_time_pass(_: &Lane) {
    let main = |ctx: &Context| {
        let mut flags = Array::<u64>::new(ctx.team(), "flags", 2)?;
        flags.share(ctx, |all| {
            if ctx.team().unit() == 0 {
                return all.put(1, 7);
            }
            while all.get(1)? != 7 {
                thread::yield_now();
            }
            Result::Ok(())
        })
    };
    model(2, 2).run(main).unwrap();
}

fn calls_take_few_hops(_: &Lane) {
    for [nodes, per_node] in [[2, 1], [2, 3], [5, 1], [8, 2]] {
        let rounds = usize::next_power_of_two(nodes).ilog2();
        let main = |ctx: &Context| {
            let team = ctx.team();
            let units = team.size();
            assert_eq!(hops(ctx, || ctx.barrier())?, rounds);
            let len = 16_384 * units;
            let mut keys = Array::<u64>::new(team, "keys", len)?;
            let key = |i: usize| fastrand::Rng::with_seed(i as u64).u64(..);
            assert_eq!(hops(ctx, || dash::generate(ctx, &mut keys, key))?, 0);
            assert_eq!(hops(ctx, || dash::max_element(ctx, &keys))?, rounds);
            assert_eq!(
                hops(ctx, || Array::<u8>::new(team, "scratch", 100))?,
                rounds
            );
            assert!(hops(ctx, || dash::sort(ctx, &mut keys))? <= 6 * rounds);
            let own = keys.local();
            let ends = ctx.all_gather([own[0], own[own.len() - 1]])?;
            assert!(own.is_sorted() && ends.as_flattened().is_sorted());

            let (mut u, mut next) = (line(ctx, "u")?, line(ctx, "next")?);
            assert_eq!(hops(ctx, || step(ctx, &mut u, &mut next))?, 1);
            let x = Array::<f64>::new(team, "x", units)?;
            let mut y = Array::<f64>::new(team, "y", units)?;
            let ring = [(team.unit(), (team.unit() + 1) % units, 1.0)];
            let matrix = SparseMatrix::from_triplets(ctx, "ring", [units; 2], ring)?;
            assert_eq!(hops(ctx, || matrix.multiply(ctx, &x, &mut y))?, 1);

            let mut list = List::new(team, "list")?;
            list.local_mut().push(team.unit());
            assert_eq!(hops(ctx, || list.commit(ctx))?, rounds);
            let mut pass_on = || list.migrate(ctx, |_| (team.unit() + 1) % units);
            pass_on()?;
            assert!(hops(ctx, pass_on)? <= 1 + rounds);
            assert_eq!(list.local(), [(team.unit() + 2 * units - 2) % units]);
            Ok(())
        };
        model(nodes * per_node, nodes).run(main).unwrap();
    }
}

fn line(ctx: &Context, id: &str) -> Result<Padded<f64, 1>> {
    let pattern = Pattern::balanced([4 * ctx.team().size()], ctx.team().size())?;
    Padded::new(ctx.team(), id, pattern, [1], Border::Periodic)
}

fn step(ctx: &Context, u: &mut Padded<f64, 1>, next: &mut Padded<f64, 1>) -> Result<()> {
    let taps = u.exchange(ctx)?.taps([[-1], [1]]);
    dash::zip(ctx, (taps, Output(next)), |([left, right], next)| {
        *next = left + right
    })
}

/// A unit can finish a step when it and its neighbours' messages are ready, and need wait no longer.
fn jitter_costs_only_what_neighbours_force(_: &Lane) {
    const UNITS: usize = 48;
    const STEPS: usize = 40;
    let work = |unit: usize, step: usize| {
        let is_slow = fastrand::Rng::with_seed((unit * STEPS + step) as u64)
            .fork()
            .u8(..50)
            == 0;
        if is_slow { 30 * LATENCY } else { LATENCY }
    };
    let mut done = [Duration::ZERO; UNITS];
    let mut in_lockstep = Duration::ZERO;
    for step in 0..STEPS {
        let ready: [_; UNITS] = std::array::from_fn(|unit| done[unit] + work(unit, step));
        let heard = |unit: usize| ready[unit % UNITS] + LATENCY;
        done = std::array::from_fn(|unit| {
            ready[unit]
                .max(heard(unit + 1))
                .max(heard(unit + UNITS - 1))
        });
        in_lockstep += (0..UNITS).map(|unit| work(unit, step)).max().unwrap() + LATENCY;
    }
    let forced = done.into_iter().max().unwrap();
    assert!(2 * forced < in_lockstep);

    let main = |ctx: &Context| {
        time_of(ctx, || Ok(()))?;
        let (mut u, mut next) = (line(ctx, "u")?, line(ctx, "next")?);
        time_of(ctx, || {
            for number in 0..STEPS {
                thread::sleep(work(ctx.team().unit(), number));
                step(ctx, &mut u, &mut next)?;
            }
            Ok(())
        })
    };
    assert_eq!(model(UNITS, UNITS).run(main).unwrap()[0], forced);
}

fn profiled_model() -> Result<()> {
    let main = |ctx: &Context| {
        if ctx.team().unit() == 17 {
            thread::sleep(Duration::from_secs(2));
        }
        ctx.barrier()?;
        (0..100).try_for_each(|_| ctx.all_reduce(1, u8::max).map(drop))
    };
    model(32, 32)
        .settings(dash::Builder::new().profile(true))
        .run(main)
        .map(drop)
}

fn the_profile_shows_virtual_time(lane: &Lane) {
    let outcome = lane.program("sim::network::profiled_model").run();
    outcome
        .assert_success()
        .assert_stderr("is a model")
        .assert_stderr("profile of 32 units");
    let row = |op| {
        outcome
            .stderr
            .lines()
            .find(|line| line.contains(op))
            .unwrap()
    };
    assert!(row("barrier at").contains("unit 17 (2"), "{outcome}");
    // A hundred times five hops.
    assert!(row("all_reduce at").contains(" 500ms"), "{outcome}");
}
