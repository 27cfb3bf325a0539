//! An error and a panic at every step of every feature. All units hear the cause, nobody hangs, and
//! what the manual says works afterwards does.

mod features;
pub mod neighbours;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use dash::{Array, Context, Error, Result, Simulation};
use dash_system_tests::{Lane, Scratch};
use features::{FEATURES, Feature};

use crate::harness::Case;

pub const CASES: &[Case] = &[
    job!(any_call_may_fail, on = [InProcess]),
    program!(fail_each_call),
    job!(any_line_or_closure_may_fail, on = [InProcess]),
    program!(fail_each_line_and_closure),
    job!(a_failed_phase_or_item_leaves_all_working, on = [InProcess]),
    program!(fail_in_failure_scopes),
    case!(
        failed_exchanges_keep_their_cause_under_mpi,
        units = [3],
        on = [OneHost, TwoHosts]
    ),
];

const CAUSE: &str = "the planted fault";
const UNITS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Error,
    Panic,
}

impl Kind {
    fn strike(self) -> Error {
        match self {
            Kind::Error => Error::other(CAUSE),
            Kind::Panic => panic!("{CAUSE}"),
        }
    }
}

/// The places at which a unit's own code may fail. One of them does.
pub struct Points {
    /// How many come before that one.
    countdown: AtomicU64,
    kind: Kind,
    includes_closures: bool,
    has_struck: AtomicBool,
}

impl Points {
    fn new(point: Option<u64>, kind: Kind, includes_closures: bool) -> Self {
        Points {
            countdown: point.unwrap_or(u64::MAX).into(),
            kind,
            includes_closures,
            has_struck: false.into(),
        }
    }

    fn none() -> Self {
        Points::new(None, Kind::Error, false)
    }

    /// Between two calls.
    fn line(&self) -> Result<()> {
        if self.countdown.fetch_sub(1, SeqCst) != 0 {
            return Ok(());
        }
        self.has_struck.store(true, SeqCst);
        Err(self.kind.strike())
    }

    /// In a closure that can only panic.
    fn closure<T>(&self, value: T) -> T {
        if self.includes_closures && self.kind == Kind::Panic {
            self.line().expect("it panics");
        }
        value
    }
}

fn any_call_may_fail(lane: &Lane) {
    judge(lane, "programs::faults::fail_each_call");
}

fn any_line_or_closure_may_fail(lane: &Lane) {
    judge(lane, "programs::faults::fail_each_line_and_closure");
}

fn a_failed_phase_or_item_leaves_all_working(lane: &Lane) {
    judge(lane, "programs::faults::fail_in_failure_scopes");
}

/// The program prints a thousand panics, which are left out of a failure's report.
fn judge(lane: &Lane, program: &str) {
    let scratch = Scratch::new();
    let outcome = lane
        .program(program)
        .arg(scratch.join("files"))
        .env("RUST_BACKTRACE", "0")
        .timeout(Duration::from_secs(600))
        .run();
    assert!(
        outcome.succeeded(),
        "{}{}",
        outcome.stdout,
        outcome.stderr.lines().last().unwrap_or_default()
    );
}

/// In a directory that is empty before each run.
fn scratch_file(name: &str) -> PathBuf {
    Path::new(&std::env::args().nth(1).expect("a directory")).join(name)
}

/// Calls `attempt` for each feature, kind, failing unit and point, until it says that no such point
/// came.
fn for_each_fault(
    attempt: impl Fn(Feature, Kind, usize, u64) -> std::result::Result<bool, String>,
) -> Result<()> {
    let mut complaints = 0;
    for (name, feature) in FEATURES {
        for (kind, unit) in [(Kind::Error, 1), (Kind::Panic, 2), (Kind::Error, 0)] {
            for point in 0.. {
                std::fs::create_dir(scratch_file(""))?;
                let outcome = attempt(*feature, kind, unit, point);
                std::fs::remove_dir_all(scratch_file(""))?;
                match outcome {
                    Ok(true) => (),
                    Ok(false) if point == 0 => panic!("{name} has no point to fail at"),
                    Ok(false) => break,
                    Err(why) => {
                        println!("{name}, {kind:?} on unit {unit} at point {point}: {why}");
                        complaints += 1;
                        break;
                    }
                }
            }
        }
    }
    if complaints == 0 {
        Ok(())
    } else {
        Err(Error::other("some faults were not handled"))
    }
}

fn simulation(seed: u64) -> Simulation {
    let offset = std::env::var("TEST_SCHEDULE")
        .ok()
        .and_then(|text| text.parse().ok())
        .unwrap_or(0u64);
    Simulation::new(UNITS)
        .nodes(2)
        .deterministic(seed + (offset << 16))
        .step_limit(50_000)
}

/// Lets the failure leave `run`. Each unit that fails must know the cause, and the job must fail
/// with it.
fn run_to_the_end(
    simulation: Simulation,
    main: impl Fn(&Context) -> Result<()> + Sync,
    has_struck: impl Fn() -> bool,
) -> std::result::Result<bool, String> {
    let errors = Mutex::new(Vec::new());
    let outcome = simulation
        .run(|ctx| main(ctx).inspect_err(|error| errors.lock().unwrap().push(error.clone())));
    let mut errors = errors.into_inner().unwrap();
    match outcome {
        Ok(_) if has_struck() => return Err("the job has ended well".into()),
        Ok(_) => return Ok(false),
        Err(error) => errors.push(error),
    }
    let is_wrong = |text: &String| {
        !text.contains(CAUSE) || text.contains("deadlock") || text.contains("(at dash")
    };
    errors
        .iter()
        .map(Error::to_string)
        .find(is_wrong)
        .map_or(Ok(true), Err)
}

fn fail_each_call() -> Result<()> {
    static HAS_STRUCK: AtomicBool = AtomicBool::new(false);
    fn strike(kind: Kind) -> Error {
        HAS_STRUCK.store(true, SeqCst);
        kind.strike()
    }
    for_each_fault(|feature, kind, unit, call| {
        HAS_STRUCK.store(false, SeqCst);
        let error = if kind == Kind::Error {
            || strike(Kind::Error)
        } else {
            || strike(Kind::Panic)
        };
        let simulation = simulation(call).fail(unit, call, error);
        run_to_the_end(
            simulation,
            |ctx| feature(ctx, &Points::none()),
            || HAS_STRUCK.load(SeqCst),
        )
    })
}

fn fail_each_line_and_closure() -> Result<()> {
    for_each_fault(|feature, kind, unit, point| {
        let points = Points::new(Some(point), kind, true);
        let none = Points::none();
        let main = |ctx: &Context| {
            feature(
                ctx,
                if ctx.team().unit() == unit {
                    &points
                } else {
                    &none
                },
            )
        };
        run_to_the_end(simulation(point), main, || points.has_struck.load(SeqCst))
    })
}

/// Runs the feature in a phase or as an item, where `unit` fails at `point`, and then once more on
/// the same context. Returns whether that point came.
fn fail_and_go_on(
    ctx: &Context,
    feature: Feature,
    kind: Kind,
    unit: usize,
    point: u64,
    as_item: bool,
) -> Result<bool> {
    let is_failing = ctx.team().unit() == unit;
    let points = Points::new(is_failing.then_some(point), kind, false);
    let array = Array::<u8>::new(ctx.team(), "enclosing", UNITS)?;
    let enclosed = |points: &Points| match as_item {
        true => dash::par_for_each(ctx, [0], |ctx, _| feature(ctx, points)),
        false => array.read(ctx, |_| feature(ctx, points)),
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| enclosed(&points)))
        .unwrap_or_else(|_| Err(Error::other(CAUSE)));
    let has_struck = ctx.broadcast(unit, u8::from(points.has_struck.load(SeqCst)))? == 1;
    match outcome {
        Err(error) if !error.to_string().contains(CAUSE) => return Err(error),
        outcome if outcome.is_err() != has_struck => {
            return Err(Error::other("a unit has not heard of the failure"));
        }
        _ => enclosed(&Points::none())?,
    }
    Ok(has_struck)
}

fn fail_in_failure_scopes() -> Result<()> {
    for as_item in [false, true] {
        for_each_fault(|feature, kind, unit, point| {
            let outcome = simulation(point)
                .run(|ctx| fail_and_go_on(ctx, feature, kind, unit, point, as_item));
            outcome
                .map(|has_struck| has_struck[0])
                .map_err(|error| format!("as an item: {as_item}: {error}"))
        })?;
    }
    Ok(())
}

fn failed_exchanges_keep_their_cause_under_mpi(ctx: &Context) -> Result<()> {
    let exchanges = [
        "diagonal_products",
        "shifted_products",
        "ghost_plans",
        "padded_grids",
        "stencils",
    ];
    for (_, feature) in FEATURES.iter().filter(|(name, _)| exchanges.contains(name)) {
        let mut point = 0;
        while fail_and_go_on(ctx, *feature, Kind::Error, 1, point, point % 2 == 1)? {
            point += 1;
        }
    }
    Ok(())
}
