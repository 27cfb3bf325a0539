//! An error keeps its sources on the way to other units, and a job's first cause is found by
//! identity.

use std::error::Error as _;
use std::io;

use dash::io::Npy;
use dash::{Array, Context, Error, ErrorKind, Result};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::{argument, fails};

pub const CASES: &[Case] = &[
    case!(a_file_error_keeps_the_systems_error, units = [1, 3]),
    case!(one_units_io_error_reaches_all, units = [2, 3]),
    job!(an_old_failure_with_the_same_text_is_not_the_cause),
    job!(an_unrelated_error_is_printed_in_full, on = [OneHost]),
    job!(a_wrapped_error_is_traced_to_its_unit, on = [OneHost]),
    job!(a_mistake_that_all_find_is_printed_once, on = [OneHost]),
    job!(a_closures_error_is_printed_once, on = [OneHost]),
    program!(fail_in_a_closure),
    program!(fail_twice_alike),
    program!(fail_apart),
    program!(wrap_the_error),
    program!(disagree),
];

const TEXT: &str = "out of fuel";

/// The `io::Error` at the end of the chain of sources.
#[track_caller]
fn io_source(error: &Error) -> &io::Error {
    let last = std::iter::successors(error.source(), |&source| source.source()).last();
    last.and_then(|source| source.downcast_ref())
        .expect("an io::Error")
}

fn a_file_error_keeps_the_systems_error(ctx: &Context) -> Result<()> {
    let (a, file) = (
        Array::<u8>::new(ctx.team(), "a", 9)?,
        Npy::new("no such directory/a.npy"),
    );
    // All units open the file, but only one creates it.
    for outcome in [file.info(ctx).map(drop), file.write(ctx, &a)] {
        let error = fails(outcome, ErrorKind::Io, &["a.npy"]);
        assert_eq!(error.io_kind(), Some(io::ErrorKind::NotFound));
        assert_eq!(io_source(&error).raw_os_error(), Some(libc::ENOENT));
    }
    let error = fails(ctx.broadcast(99, 0u8), ErrorKind::OutOfBounds, &[]);
    assert!(error.source().is_none() && error.io_kind().is_none());
    Ok(())
}

fn one_units_io_error_reaches_all(ctx: &Context) -> Result<()> {
    let (team, culprit) = (ctx.team(), ctx.team().size() - 1);
    let causes: [fn() -> io::Error; 2] = [
        || io::Error::from_raw_os_error(libc::ENOSPC),
        || io::Error::new(io::ErrorKind::InvalidData, TEXT),
    ];
    let mut a = Array::<u8>::new(team, "a", 9)?;
    for (round, cause) in causes.into_iter().enumerate() {
        let strike = || {
            if team.unit() == culprit {
                Err(Error::from(cause()))
            } else {
                Ok(0)
            }
        };
        let outcomes = [
            dash::try_transform_reduce(ctx, &a, 0u8, |_| strike(), |x, y| x + y).map(drop),
            a.share(ctx, |_| strike().map(drop)),
            team.with_context(round, |ctx| strike().and_then(|_| ctx.barrier())),
        ];
        for error in outcomes.map(Result::unwrap_err) {
            let (source, cause) = (io_source(&error), cause());
            assert_eq!(error.io_kind(), Some(cause.kind()), "{error}");
            assert_eq!(
                (source.raw_os_error(), source.to_string()),
                (cause.raw_os_error(), cause.to_string())
            );
        }
    }
    Ok(())
}

fn an_old_failure_with_the_same_text_is_not_the_cause(lane: &Lane) {
    let outcome = lane
        .program("engine::causes::fail_twice_alike")
        .ranks(2)
        .run();
    outcome
        .assert_failure()
        .assert_stderr("unit 1 failed first")
        .assert_stderr("the real cause")
        .assert_stderr(TEXT);
}

/// Unit 0 recovers from one error. It makes another with the same text only because unit 1 has
/// failed.
fn fail_twice_alike() -> Result<()> {
    dash::run(|ctx| {
        let is_first = ctx.team().unit() == 0;
        let work = |ctx: &Context| {
            if is_first {
                Err(Error::other(TEXT))
            } else {
                ctx.barrier()
            }
        };
        assert!(ctx.team().with_context("handled", work).is_err());
        ctx.barrier()?;
        if is_first {
            ctx.barrier().map_err(|_| Error::other(TEXT))
        } else {
            Err(Error::other("the real cause"))
        }
    })
}

fn an_unrelated_error_is_printed_in_full(lane: &Lane) {
    let outcome = lane.program("engine::causes::fail_apart").ranks(3).run();
    outcome
        .assert_failure()
        .assert_stdout(&format!("unit 1: {TEXT} in the second tank; {TEXT}"));
    outcome.assert_stdout(&format!(
        "unit 2: stopped because unit 0 failed; that unit prints the cause; {TEXT}"
    ));
}

/// The text of unit 0's error is a part of unit 1's, and the whole of an error that each makes
/// after `run`.
fn fail_apart() -> Result<()> {
    let mut me = 0;
    let outcome = dash::run(|ctx| {
        me = ctx.team().unit();
        match me {
            0 => Err(Error::other(TEXT)),
            // Without the barrier either might fail first.
            1 => ctx
                .barrier()
                .map_err(|_| Error::other(format!("{TEXT} in the second tank"))),
            _ => ctx.barrier(),
        }
    });
    outcome.inspect_err(|error| println!("unit {me}: {error:?}; {:?}", Error::other(TEXT)))
}

fn a_wrapped_error_is_traced_to_its_unit(lane: &Lane) {
    let outcome = lane
        .program("engine::causes::wrap_the_error")
        .ranks(2)
        .run();
    assert_eq!(
        outcome
            .assert_failure()
            .assert_stderr("unit 1 failed first")
            .stderr
            .matches(TEXT)
            .count(),
        1
    );
}

fn wrap_the_error() -> Result<()> {
    dash::run(|ctx| match ctx.team().unit() {
        0 => ctx
            .barrier()
            .map_err(|error| Error::other(format_args!("while waiting: {error}"))),
        _ => Err(Error::other(TEXT)),
    })
}

fn a_closures_error_is_printed_once(lane: &Lane) {
    for is_ours in ["0", "1"] {
        let outcome = lane
            .program("engine::causes::fail_in_a_closure")
            .ranks(3)
            .arg(is_ours)
            .run();
        outcome
            .assert_failure()
            .assert_stderr("unit 1 failed first");
        assert_eq!(outcome.stderr.matches(TEXT).count(), 1, "{outcome}");
    }
}

/// The argument says whether the boxed error is a `dash::Error`.
fn fail_in_a_closure() -> Result<()> {
    type Boxed = Box<dyn std::error::Error + Send + Sync>;
    let error = || {
        if argument(0) == 1 {
            Boxed::from(Error::other(TEXT))
        } else {
            TEXT.into()
        }
    };
    let outcome = dash::run(|ctx| {
        let mut a = Array::<u8>::new(ctx.team(), "a", 3)?;
        dash::try_generate(ctx, &mut a, |i| if i == 1 { Err(error()) } else { Ok(0) })
    });
    outcome.map_err(|error| Error::other(format!("{error:?}")))
}

fn a_mistake_that_all_find_is_printed_once(lane: &Lane) {
    let outcome = lane.program("engine::causes::disagree").ranks(3).run();
    assert_eq!(
        outcome
            .assert_failure()
            .stderr
            .matches("units disagree")
            .count(),
        1,
        "{outcome}"
    );
}

fn disagree() -> Result<()> {
    dash::run(|ctx| Array::<u8>::new(ctx.team(), "a", ctx.team().unit()).map(drop))
}
