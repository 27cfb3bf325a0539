//! Collectives cost O(log P) messages, and few of them cross the network. `scripts/bench --counts`
//! prints the whole table.

use dash::{Array, Builder, Context, Counters, Result, Simulation};
use dash_system_tests::Lane;

use crate::harness::Case;

pub const CASES: &[Case] = &[
    job!(messages_grow_with_the_logarithm, on = [InProcess]),
    job!(a_node_has_few_partners_at_any_size, on = [InProcess]),
    job!(
        a_short_reduction_crosses_the_network_seldom,
        on = [InProcess]
    ),
    job!(
        gather_and_scatter_send_only_what_is_needed,
        on = [InProcess]
    ),
    job!(a_sparse_exchange_sends_few_messages, on = [InProcess]),
];

fn messages_grow_with_the_logarithm(_: &Lane) {
    for units in [2usize, 13, 64, 256] {
        let doublings = u64::from(units.next_power_of_two().ilog2());
        let sent = Simulation::new(units)
            .nodes(units)
            .settings(Builder::new().threads(1))
            .run(count)
            .unwrap();
        let most =
            [0, 1, 2].map(|operation| sent.iter().map(|unit| unit[operation]).max().unwrap_or(0));
        let limits = [2, 2, 4].map(|each| each * doublings);
        assert!(
            most.iter()
                .zip(limits)
                .all(|(sent, limit)| (1..=limit).contains(sent)),
            "{most:?} on {units} units"
        );
    }
}

/// The messages of a barrier, an all-reduce, and an allocation with its release.
fn count(ctx: &Context) -> Result<[u64; 3]> {
    let messages = |operation: &dyn Fn() -> Result<()>| {
        ctx.barrier()?;
        let before = ctx.team().counters().messages_sent;
        operation().map(|()| ctx.team().counters().messages_sent - before)
    };
    let sent = [
        messages(&|| ctx.barrier())?,
        messages(&|| ctx.all_reduce(1u64, |a, b| a + b).map(drop))?,
        messages(&|| Array::<u64>::new(ctx.team(), "scratch", 1024).map(drop))?,
    ];
    ctx.barrier().map(|()| sent)
}

/// What `operation` adds to a counter on each unit, in the order of the nodes. Setting up the team
/// is not counted.
fn added(
    [nodes, per_node]: [usize; 2],
    is_round_robin: bool,
    counter: fn(Counters) -> u64,
    operation: impl Fn(&Context) -> Result<()> + Sync,
) -> Vec<u64> {
    let place = |unit| {
        if is_round_robin {
            unit % nodes * per_node + unit / nodes
        } else {
            unit
        }
    };
    let order = Vec::from_iter((0..nodes * per_node).map(place));
    let counts = Simulation::new(order.len())
        .nodes(nodes)
        .settings(Builder::new().threads(1))
        .run(|world| {
            let ctx = world
                .split_by_list(&order)?
                .expect("every unit is listed")
                .context("counted")?;
            let before = counter(ctx.team().counters());
            operation(&ctx).map(|()| counter(ctx.team().counters()) - before)
        });
    counts.unwrap()
}

fn a_node_has_few_partners_at_any_size(_: &Lane) {
    for (shape @ [nodes, per_node], is_round_robin) in
        [([50, 1], false), ([13, 4], false), ([13, 4], true)]
    {
        let all = added(
            shape,
            is_round_robin,
            |counters| counters.far_partners,
            |ctx| {
                [1, 2049, 40_000].into_iter().try_for_each(|len| {
                    let mut values = vec![1u64; len];
                    ctx.all_reduce_slice(&mut values, |a, b| a + b)?;
                    ctx.broadcast_slice(5, &mut values)
                })
            },
        );
        let most = all
            .chunks(per_node)
            .map(|node| node.iter().sum::<u64>())
            .max()
            .unwrap();
        let limit = u64::from(nodes.next_power_of_two().ilog2()) + 4;
        assert!(
            (1..=limit).contains(&most),
            "{most} further partners on {shape:?}"
        );
    }
}

fn a_short_reduction_crosses_the_network_seldom(_: &Lane) {
    for is_round_robin in [false, true] {
        let reduce = |ctx: &Context| ctx.all_reduce_slice(&mut [1u64; 2049], |a, b| a + b);
        let sent: u64 = added(
            [4, 4],
            is_round_robin,
            |counters| counters.far_messages,
            reduce,
        )
        .iter()
        .sum();
        assert!(
            (1..32).contains(&sent),
            "{sent} messages; round-robin: {is_round_robin}"
        );
    }
}

fn gather_and_scatter_send_only_what_is_needed(_: &Lane) {
    const UNITS: usize = 32;
    for len in [1000, 100_000] {
        let bytes = added(
            [UNITS, 1],
            false,
            |counters| counters.bytes_sent,
            |ctx| {
                let parts = ctx.gather_varying(3, &vec![0u8; len])?;
                ctx.scatter_varying(3, &parts.unwrap_or_default()).map(drop)
            },
        );
        // A short part takes up to five hops, and half as many on average. A long one goes
        // straight.
        let (total, hops) = (
            bytes.iter().sum::<u64>() as usize,
            if len > 1000 { 1.1 } else { 3.5 },
        );
        assert!(
            total as f64 <= hops * (2 * UNITS * len) as f64,
            "{total} bytes for parts of {len}"
        );
    }
}

fn a_sparse_exchange_sends_few_messages(_: &Lane) {
    let sent = added(
        [128, 1],
        false,
        |counters| counters.messages_sent,
        |ctx| {
            let neighbour = |step| ((ctx.team().unit() + step) % 128, vec![0u8; 10_000]);
            ctx.all_to_all_sparse(&[1, 127].map(neighbour))
                .map(|parts| assert_eq!(parts.len(), 2))
        },
    );
    assert!(sent.iter().all(|&sent| sent <= 7 + 2), "{sent:?}");
}
