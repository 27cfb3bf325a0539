//! Sends and receives under many schedules, and with a death.

use dash::{Context, ErrorKind, Simulation};
use dash_system_tests::Lane;

use super::schedules;
use crate::harness::Case;
use crate::work::letters::{from_threads, pass_round};

pub const CASES: &[Case] = &[
    job!(each_arrives_once_and_in_order, on = [InProcess]),
    job!(a_death_ends_their_waits, on = [InProcess]),
];

fn each_arrives_once_and_in_order(_: &Lane) {
    for (units, nodes) in [(2, 1), (3, 3)] {
        let simulation = || Simulation::new(units).nodes(nodes);
        simulation()
            .explore(schedules(), |ctx| from_threads(ctx, 2, &[3]))
            .unwrap();
        simulation()
            .explore(schedules() / 4, |ctx| pass_round(ctx, 0, &[1, 100_000, 1]))
            .unwrap();
    }
}

fn a_death_ends_their_waits(_: &Lane) {
    let recover = |ctx: &Context| {
        let mut team = ctx.team().clone();
        loop {
            match team.with_context("attempt", |ctx| pass_round(ctx, 0, &[3])) {
                Err(error) if error.kind() == ErrorKind::PeerDied => team = team.shrink()?,
                outcome => return outcome,
            }
        }
    };
    Simulation::new(4)
        .nodes(2)
        .deaths(1)
        .explore(2 * schedules(), recover)
        .unwrap();
}
