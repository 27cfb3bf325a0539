//! Bad input is a clear error on every unit, and the team stays usable.

use dash::{Array, Context, Distribution, ErrorKind, Result};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::{fails, fails_everywhere};

pub const CASES: &[Case] = &[
    case!(duplicate_id, units = [1, 3]),
    case!(duplicate_id_on_one_unit, units = [2, 3]),
    case!(duplicate_context, units = [1]),
    case!(lengths_differ, units = [2, 3]),
    case!(types_differ, units = [2]),
    case!(distributions_differ, units = [2]),
    case!(block_size_of_zero, units = [1, 3]),
    case!(length_overflows, units = [1, 3]),
    case!(length_exceeds_memory, units = [1, 3]),
    case!(index_out_of_range, units = [1, 3]),
    case!(operations_differ, units = [2, 3]),
    case!(arrays_differ, units = [2, 3]),
    case!(roots_differ_or_do_not_exist, units = [2, 3]),
    case!(one_unit_passes_too_few_values, units = [2, 3]),
    job!(an_error_from_main_reads_well, on = [OneHost]),
    program!(return_a_mismatch),
];

fn is_last(ctx: &Context) -> bool {
    ctx.team().unit() + 1 == ctx.team().size()
}

/// The ID of a failed allocation must be as good as new.
fn id_still_works(ctx: &Context, id: &str) -> Result<()> {
    let mut a = Array::<u64>::new(ctx.team(), id, 10)?;
    dash::fill(ctx, &mut a, 2)?;
    assert_eq!(dash::sum(ctx, &a)?, 20);
    Ok(())
}

fn duplicate_id(ctx: &Context) -> Result<()> {
    let mut first = Array::<u64>::new(ctx.team(), "twice", 10)?;
    dash::fill(ctx, &mut first, 1)?;
    fails(
        Array::<u64>::new(ctx.team(), "twice", 10),
        ErrorKind::DuplicateId,
        &["twice"],
    );
    assert_eq!(dash::sum(ctx, &first)?, 10);
    drop(first);
    id_still_works(ctx, "twice")
}

fn duplicate_id_on_one_unit(ctx: &Context) -> Result<()> {
    let kept = is_last(ctx).then_some(Array::<u64>::new(ctx.team(), "kept", 10)?);
    let culprit = format!("unit {}", ctx.team().size() - 1);
    fails(
        Array::<u64>::new(ctx.team(), "kept", 10),
        ErrorKind::DuplicateId,
        &["kept", &culprit],
    );
    drop(kept);
    id_still_works(ctx, "kept")
}

fn duplicate_context(ctx: &Context) -> Result<()> {
    let first = ctx.team().context("stream")?;
    fails(
        ctx.team().context("stream"),
        ErrorKind::DuplicateId,
        &["stream"],
    );
    first.barrier()
}

fn lengths_differ(ctx: &Context) -> Result<()> {
    let result = Array::<u64>::new(ctx.team(), "grid", if is_last(ctx) { 1011 } else { 1010 });
    fails_everywhere(
        ctx,
        result,
        ErrorKind::Mismatch,
        &["grid", "1010", "1011", "unit 0"],
    )?;
    id_still_works(ctx, "grid")
}

fn types_differ(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let result = match team.unit() {
        0 => Array::<u64>::new(team, "grid", 10).map(drop),
        _ => Array::<f64>::new(team, "grid", 10).map(drop),
    };
    fails_everywhere(ctx, result, ErrorKind::Mismatch, &["grid", "u64", "f64"])?;
    id_still_works(ctx, "grid")
}

fn distributions_differ(ctx: &Context) -> Result<()> {
    let distribution = Distribution::BlockCyclic(if is_last(ctx) { 13 } else { 17 });
    let result = Array::<u64>::with_distribution(ctx.team(), "grid", 100, distribution);
    fails_everywhere(ctx, result, ErrorKind::Mismatch, &["grid", "13", "17"])?;
    id_still_works(ctx, "grid")
}

fn block_size_of_zero(ctx: &Context) -> Result<()> {
    let result =
        Array::<u64>::with_distribution(ctx.team(), "grid", 100, Distribution::BlockCyclic(0));
    fails_everywhere(ctx, result, ErrorKind::InvalidArgument, &["grid", "block"])?;
    // The others must hear of it even when one unit alone is wrong.
    let distribution = Distribution::BlockCyclic(if is_last(ctx) { 0 } else { 4 });
    assert!(Array::<u64>::with_distribution(ctx.team(), "grid", 100, distribution).is_err());
    id_still_works(ctx, "grid")
}

fn length_overflows(ctx: &Context) -> Result<()> {
    for len in [usize::MAX, usize::MAX / 2, usize::MAX / 8 + 1] {
        let error = Array::<u64>::new(ctx.team(), "huge", len).expect_err("it cannot fit");
        assert!(
            matches!(
                error.kind(),
                ErrorKind::InvalidArgument | ErrorKind::OutOfMemory
            ),
            "{error}"
        );
        assert!(error.to_string().contains("huge"), "{error}");
    }
    id_still_works(ctx, "huge")
}

fn length_exceeds_memory(ctx: &Context) -> Result<()> {
    let memory = ctx.team().info().memory_bytes as usize;
    let result = Array::<u8>::new(ctx.team(), "huge", 2 * memory * ctx.team().info().nodes);
    fails_everywhere(ctx, result, ErrorKind::OutOfMemory, &["huge"])?;
    id_still_works(ctx, "huge")
}

fn index_out_of_range(ctx: &Context) -> Result<()> {
    let mut a = Array::<u64>::new(ctx.team(), "short", 10)?;
    a.share(ctx, |h| {
        fails(h.put(10, 1), ErrorKind::OutOfBounds, &["short", "10"]);
        fails(
            h.fetch_add(usize::MAX, 1),
            ErrorKind::OutOfBounds,
            &["short"],
        );
        Result::Ok(())
    })?;
    let index = if is_last(ctx) { 4711 } else { 0 };
    fails(
        a.read(ctx, |h| h.get(index)),
        if is_last(ctx) {
            ErrorKind::OutOfBounds
        } else {
            ErrorKind::PeerFailed
        },
        &["short", "4711"],
    );
    assert_eq!(dash::sum(ctx, &a)?, 0);
    Ok(())
}

fn operations_differ(ctx: &Context) -> Result<()> {
    let a = Array::<u64>::new(ctx.team(), "a", 10)?;
    let result = if is_last(ctx) {
        ctx.barrier()
    } else {
        dash::sum(ctx, &a).map(drop)
    };
    fails_everywhere(
        ctx,
        result,
        ErrorKind::Mismatch,
        &["barrier", "sum", file!()],
    )
}

fn arrays_differ(ctx: &Context) -> Result<()> {
    let mut apples = Array::<u64>::new(ctx.team(), "apples", 10)?;
    let mut pears = Array::<u64>::new(ctx.team(), "pears", 10)?;
    let mine = if is_last(ctx) {
        &mut pears
    } else {
        &mut apples
    };
    fails_everywhere(
        ctx,
        dash::sum(ctx, mine),
        ErrorKind::Mismatch,
        &["apples", "pears"],
    )?;
    fails_everywhere(
        ctx,
        mine.share(ctx, |h| h.put(0, 1)),
        ErrorKind::Mismatch,
        &["apples", "pears"],
    )?;
    assert_eq!(dash::sum(ctx, &apples)? + dash::sum(ctx, &pears)?, 0);
    Ok(())
}

fn roots_differ_or_do_not_exist(ctx: &Context) -> Result<()> {
    fails_everywhere(
        ctx,
        ctx.broadcast(ctx.team().unit(), 1u8),
        ErrorKind::Mismatch,
        &["root"],
    )?;
    fails_everywhere(ctx, ctx.broadcast(99, 1u8), ErrorKind::OutOfBounds, &["99"])
}

fn one_unit_passes_too_few_values(ctx: &Context) -> Result<()> {
    let size = ctx.team().size();
    let values = vec![1u32; size - usize::from(is_last(ctx))];
    fails_everywhere(
        ctx,
        ctx.all_to_all(&values),
        ErrorKind::InvalidArgument,
        &[],
    )?;
    fails_everywhere(
        ctx,
        ctx.scatter(size - 1, &values),
        ErrorKind::InvalidArgument,
        &[],
    )?;
    let mut summed = values.clone();
    fails_everywhere(
        ctx,
        ctx.all_reduce_slice(&mut summed, |a, b| a + b),
        ErrorKind::Mismatch,
        &[],
    )?;
    assert_eq!(summed, values);
    Ok(())
}

fn an_error_from_main_reads_well(lane: &Lane) {
    let outcome = lane
        .program("collective::bad_input::return_a_mismatch")
        .ranks(2)
        .run();
    outcome
        .assert_failure()
        .assert_stderr("\"grid\"")
        .assert_stderr("1011");
    assert!(
        !outcome.stderr.contains("Error {") && !outcome.stderr.contains("\\\""),
        "{outcome}"
    );
}

fn return_a_mismatch() -> Result<()> {
    dash::run(|ctx| Array::<u64>::new(ctx.team(), "grid", 1010 + ctx.team().unit()).map(drop))
}
