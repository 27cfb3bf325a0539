//! The end of a mailbox phase, its credit and its failures, and exchanges of ghosts, under many
//! schedules.

use dash::{Builder, Context, Error, ErrorKind, Result, Simulation};
use dash_system_tests::Lane;

use super::schedules;
use crate::containers::grids::exchange_and_add_back;
use crate::containers::meshes::exchange_ghosts;
use crate::harness::Case;
use crate::work::mailboxes::{ask_and_wait, fail_midway, grow_trees, send_from_threads};

pub const CASES: &[Case] = &[
    job!(a_phase_ends_when_all_is_handled, on = [InProcess]),
    job!(a_failure_ends_it_on_all_units, on = [InProcess]),
    job!(a_death_ends_its_waits, on = [InProcess]),
];

/// One message makes a batch.
fn simulation(units: usize, nodes: usize) -> Simulation {
    Simulation::new(units)
        .nodes(nodes)
        .settings(Builder::new().block_bytes(8))
}

#[track_caller]
fn explore(share: u64, main: impl Fn(&Context) -> Result<()> + Sync) {
    for (units, nodes) in [(3, 1), (4, 4), (5, 2)] {
        simulation(units, nodes)
            .explore(schedules() * share / 4, &main)
            .unwrap();
    }
}

fn a_phase_ends_when_all_is_handled(_: &Lane) {
    explore(8, |ctx| grow_trees(ctx, 1, 4));
    explore(1, |ctx| grow_trees(ctx, 12, 2));
    explore(1, |ctx| grow_trees(ctx, 1, 8));
    explore(1, |ctx| ask_and_wait(ctx, 2, 12));
    explore(1, |ctx| send_from_threads(ctx, 2, 6));
    explore(1, |ctx| {
        exchange_and_add_back::<2>(ctx, &mut fastrand::Rng::with_seed(1), 6)
    });
    explore(2, |ctx| {
        exchange_ghosts(ctx, &mut fastrand::Rng::with_seed(1), 20)
    });
}

fn a_failure_ends_it_on_all_units(_: &Lane) {
    explore(1, |ctx| {
        [false, true]
            .into_iter()
            .try_for_each(|place| fail_midway(ctx, place, || Err(Error::other("boom"))))
    });
}

fn a_death_ends_its_waits(_: &Lane) {
    let recover = |ctx: &Context| {
        let mut team = ctx.team().clone();
        let program = |ctx: &Context| {
            grow_trees(ctx, 5, 2)
                .and_then(|()| exchange_ghosts(ctx, &mut fastrand::Rng::with_seed(1), 20))
        };
        loop {
            match team.with_context("attempt", program) {
                Err(error) if error.kind() == ErrorKind::PeerDied => team = team.shrink()?,
                outcome => return outcome,
            }
        }
    };
    simulation(4, 2)
        .deaths(2)
        .explore(2 * schedules(), recover)
        .unwrap();
}
