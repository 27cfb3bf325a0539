//! Mistakes in exchanges among neighbours, of which only some units hear at once.

use dash::{
    Array, Context, Distribution, Error, ErrorKind, GhostPlan, Pattern, Result, Simulation,
};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::{fails, fails_everywhere, pause};

pub const CASES: &[Case] = &[
    case!(another_plan_is_an_error, units = [3], hosts = ["1,1,1"]),
    case!(
        a_wrong_slice_reaches_all_and_the_context_goes_on,
        units = [2, 5],
        hosts = ["1,2,1"]
    ),
    case!(a_common_mistake_leaves_no_trace, units = [1, 3]),
    case!(no_exchange_pairs_up_wrongly_after_a_failure, units = [4]),
    case!(messages_to_a_failed_unit_are_forgotten, units = [4]),
    job!(all_hold_in_any_order, on = [InProcess]),
    case!(
        exchanges_outlast_their_numbers,
        units = [2],
        on = [InProcess]
    ),
];

/// Each unit owns one element, and has ghosts of those of `others`.
fn plan(ctx: &Context, others: impl IntoIterator<Item = usize>) -> Result<GhostPlan> {
    let units = ctx.team().size();
    GhostPlan::new(
        ctx,
        &Pattern::new([units], Distribution::Blocked, units)?,
        others,
    )
}

fn chain(ctx: &Context) -> Result<GhostPlan> {
    plan(ctx, ctx.team().unit().checked_sub(1))
}

/// Every unit brings `value`, and must get it back.
fn fetch(ctx: &Context, plan: &GhostPlan, value: u32) -> Result<()> {
    let mut ghosts = vec![0; plan.ghost_len()];
    plan.fetch(ctx, &[value], &mut ghosts)?;
    assert!(
        ghosts.iter().all(|&ghost| ghost == value),
        "{ghosts:?} are from another exchange than {value}"
    );
    Ok(())
}

/// In the plan that unit 1 passes, it has no neighbours.
fn another_plan_is_an_error(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    let plans = [chain(ctx)?, plan(ctx, None)?];
    let outcome = fetch(ctx, &plans[me % 2], 1);
    if me != 1 {
        fails(
            outcome,
            ErrorKind::Mismatch,
            &["GhostPlan::fetch", "disagree on the plan", "unit 1 passed"],
        );
    }
    fails_everywhere(
        ctx,
        ctx.barrier(),
        ErrorKind::Mismatch,
        &["disagree on the plan", file!()],
    )?;
    fetch(ctx, &plans[0], 2)
}

fn a_wrong_slice_reaches_all_and_the_context_goes_on(ctx: &Context) -> Result<()> {
    let (me, plan) = (ctx.team().unit(), chain(ctx)?);
    let says = ["unit 0 passed 1 elements and 3 ghosts"];
    let mut ghosts = vec![0; if me == 0 { 3 } else { 1 }];
    let outcome = plan.fetch(ctx, &[1u32], &mut ghosts);
    if me <= 1 {
        assert_eq!(
            fails(outcome, ErrorKind::InvalidArgument, &says).unit(),
            Some(0)
        );
    } else {
        outcome?;
    }
    // With two units all have failed alike.
    if ctx.team().size() > 2 {
        fails_everywhere(ctx, ctx.barrier(), ErrorKind::InvalidArgument, &says)?;
    }
    fetch(ctx, &plan, 2)?;
    ctx.barrier()
}

fn a_common_mistake_leaves_no_trace(ctx: &Context) -> Result<()> {
    let plan = chain(ctx)?;
    fails(
        plan.fetch(ctx, &[1u32; 2], &mut []),
        ErrorKind::InvalidArgument,
        &["2 elements"],
    );
    fetch(ctx, &plan, 2)?;
    ctx.barrier()
}

/// Units 0 and 1 fail, and then leave out an exchange that units 2 and 3 make.
fn no_exchange_pairs_up_wrongly_after_a_failure(ctx: &Context) -> Result<()> {
    let plan = chain(ctx)?;
    let first = if ctx.team().unit() == 0 {
        plan.fetch(ctx, &[1u32; 2], &mut [])
    } else {
        fetch(ctx, &plan, 1)
    };
    let outcomes = [
        first.and_then(|()| fetch(ctx, &plan, 2)),
        fetch(ctx, &plan, 3),
        fetch(ctx, &plan, 4),
    ];
    for error in outcomes.into_iter().filter_map(Result::err) {
        assert!(
            error.to_string().contains("unit 0 passed 2 elements"),
            "{error}"
        );
    }
    fails_everywhere(
        ctx,
        ctx.barrier(),
        ErrorKind::InvalidArgument,
        &["unit 0 passed 2 elements"],
    )?;
    fetch(ctx, &plan, 5)
}

/// Unit 2 comes last to the end of the phase, and so does not wait there while its neighbours'
/// messages lie unread.
fn messages_to_a_failed_unit_are_forgotten(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    let ring = plan(ctx, [(me + 1) % 4])?;
    let array = Array::<u8>::new(ctx.team(), "array", 4)?;
    let outcome = array.read(ctx, |_| {
        if me % 2 == 1 {
            return fetch(ctx, &ring, 1);
        }
        pause(50 * me as u64);
        Err(Error::other("no input"))
    });
    assert!(outcome.unwrap_err().to_string().contains("no input"));
    pause(if me == 2 { 0 } else { 100 });
    ctx.barrier()?;
    fetch(ctx, &ring, 2)
}

fn all_hold_in_any_order(_: &Lane) {
    let explore = |units, main: fn(&Context) -> Result<()>| {
        Simulation::new(units).nodes(2).explore(100, main).unwrap()
    };
    explore(3, another_plan_is_an_error);
    explore(4, a_wrong_slice_reaches_all_and_the_context_goes_on);
    explore(3, a_common_mistake_leaves_no_trace);
    explore(4, no_exchange_pairs_up_wrongly_after_a_failure);
    explore(4, messages_to_a_failed_unit_are_forgotten);
}

/// There are 65,535 numbers between two collectives of all units.
fn exchanges_outlast_their_numbers(ctx: &Context) -> Result<()> {
    let plan = chain(ctx)?;
    (0..66_000).try_for_each(|step| fetch(ctx, &plan, step))?;
    ctx.barrier()
}
