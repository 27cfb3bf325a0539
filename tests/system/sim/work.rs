//! Work items, services and futures under many schedules, with deaths and without.

use dash::{Context, ErrorKind, Result, Simulation};
use dash_system_tests::Lane;

use super::schedules;
use crate::harness::Case;
use crate::work::threads::{futures, isolation, items, services, table, tags};

pub const CASES: &[Case] = &[
    job!(items_are_right, on = [InProcess]),
    job!(services_are_right, on = [InProcess]),
    job!(futures_and_tags_are_right, on = [InProcess]),
    job!(errors_stay_where_they_are, on = [InProcess]),
    job!(a_death_ends_every_wait, on = [InProcess]),
];

#[track_caller]
fn explore(main: impl Fn(&Context) -> Result<()> + Sync) {
    for (units, nodes) in [(3, 1), (3, 2), (6, 3)] {
        Simulation::new(units)
            .nodes(nodes)
            .explore(schedules() * 3 / units as u64, &main)
            .unwrap();
    }
}

fn items_are_right(_: &Lane) {
    explore(items::items_allocate_and_nest);
    explore(|ctx| {
        ctx.set_workers(1 + ctx.team().unit() % 2);
        items::fail_every_other_item(
            ctx,
            &table(ctx, 20)?,
            &Vec::from_iter(0..items::LEFT_ALONE.len()),
        )
    });
}

fn services_are_right(_: &Lane) {
    explore(|ctx| services::ask_from_threads(ctx, 2, 1));
    explore(services::a_handlers_failure_goes_to_its_asker);
    explore(services::failing_clients_stop_it);
}

fn futures_and_tags_are_right(_: &Lane) {
    explore(futures::any_call_can_be_awaited);
    explore(futures::a_temporary_context_has_one_outcome);
    explore(|ctx| tags::queue_with_tags(ctx, 2, 2));
}

fn errors_stay_where_they_are(_: &Lane) {
    explore(isolation::another_context_is_left_alone);
    explore(isolation::calls_inside_a_failed_phase_end);
    explore(|ctx| {
        let mut table = table(ctx, 50)?;
        (0..8).try_for_each(|way| isolation::fail_a_query(ctx, &mut table, way))
    });
}

/// The survivors shrink the team and start again, until the program has run to its end on all.
fn a_death_ends_every_wait(_: &Lane) {
    let programs: [fn(&Context) -> Result<()>; 4] = [
        items::items_allocate_and_nest,
        |ctx| services::ask_from_threads(ctx, 2, 1),
        futures::any_call_can_be_awaited,
        |ctx| tags::queue_with_tags(ctx, 2, 2),
    ];
    for program in programs {
        let recover = |ctx: &Context| {
            let mut team = ctx.team().clone();
            loop {
                match team.with_context("attempt", program) {
                    Err(error) if error.kind() == ErrorKind::PeerDied => team = team.shrink()?,
                    outcome => return outcome,
                }
            }
        };
        Simulation::new(4)
            .nodes(2)
            .deaths(2)
            .explore(2 * schedules(), recover)
            .unwrap();
    }
}
