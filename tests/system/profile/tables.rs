//! `DASH_PROFILE`: the table, the unit that it names, and the timeline.

use std::sync::Barrier;
use std::time::Duration;

use dash::{Array, Border, Context, Padded, Pattern, Result, Simulation};
use dash_system_tests::{Job, Lane, Place, Scratch};

use crate::engine::failures::announce_start;
use crate::harness::Case;
use crate::io::python::python;

pub const CASES: &[Case] = &[
    job!(a_slow_unit_is_named, on = [InProcess, OneHost, TwoHosts]),
    job!(it_is_a_shared_setting_and_off_by_default, on = [TwoHosts]),
    job!(a_slow_timeline_file_is_no_stall, on = [OneHost, TwoHosts]),
    job!(failures_and_deaths_stay_as_they_are, on = [InProcess]),
    job!(a_full_timeline_keeps_its_outer_slices, on = [InProcess]),
    program!(with_a_slow_unit),
    program!(doing_nothing),
];

const SLOW_UNIT: usize = 3;
const STEPS: usize = 5;
const REGION: &str = "a \"region\"\\\n";

fn solve(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let dawdle = || {
        std::thread::sleep(Duration::from_millis(if team.unit() == SLOW_UNIT {
            150
        } else {
            0
        }))
    };
    let a = Array::<u64>::new(team, "a", 4000)?;
    let mut ring = Padded::<u8, 1>::new(
        team,
        "ring",
        Pattern::balanced([40], 4)?,
        [1],
        Border::Periodic,
    )?;
    for _ in 0..STEPS {
        team.region(REGION, dawdle);
        dash::sum(ctx, &a)?;
    }
    for _ in 0..STEPS {
        dawdle();
        dash::exchange_while(ctx, [&mut ring], |_| {
            dash::fill(ctx, &mut Array::<u8>::new(team, "b", 0)?, 0)
        })?
        .1?;
    }
    for _ in 0..STEPS {
        dawdle();
        ring.exchange(ctx)?;
    }
    ctx.broadcast_slice(0, &mut vec![0u8; 3_000_000])?;
    let two_threads = Barrier::new(2);
    dash::par_for_each(ctx, 0..20, |ctx, item| {
        if item < 2 {
            two_threads.wait();
        }
        dash::find_if(ctx, &a, |&x| x > 0).map(drop)
    })?;
    a.read(ctx, |all| all.get_range(..).map(drop))
}

fn with_a_slow_unit() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("in-process") => Simulation::new(4).nodes(2).run(solve).map(drop),
        _ => dash::run(solve),
    }
}

fn job(lane: &Lane) -> Job<'_> {
    lane.program("profile::tables::with_a_slow_unit")
        .ranks(4)
        .arg(lane.place().name())
        .env("DASH_THREADS", "2")
}

/// The columns of the only row whose call is `op`.
#[track_caller]
fn row<'a>(table: &'a str, op: &str) -> Vec<Vec<&'a str>> {
    let rows = Vec::from_iter(
        table
            .lines()
            .filter(|line| line.contains(&format!("| {op} at tests/system/profile/tables.rs:"))),
    );
    assert_eq!(rows.len(), 1, "{op} in\n{table}");
    rows[0]
        .split('|')
        .map(|column| column.split_whitespace().collect())
        .collect()
}

const CHECK_THE_TIMELINE: &str = r#"
import json
events = json.load(open("Run 1.json"))["traceEvents"]
assert {it["args"]["name"] for it in events if it["name"] == "process_name"} == {f"unit {n}" for n in range(4)}
calls = lambda name, unit: [it for it in events if it["name"] == name and it["pid"] == unit + 1]
assert len(calls('a "region"\\\n', 3)) == 5 and len(calls("find_if", 2)) == 20
assert {it["tid"] for it in calls("find_if", 2)} - {it["tid"] for it in calls("sum", 2)}, "no second thread"
# On one clock, no unit finishes a sum before the slow one has begun it. The clocks are set to within a message's time.
for early, slow in zip(calls("sum", 0), calls("sum", 3), strict=True):
    assert early["ts"] + early["dur"] > slow["ts"] - 30_000 and "tables.rs:" in early["args"]["at"]
"#;

fn a_slow_unit_is_named(lane: &Lane) {
    let dir = Scratch::new();
    let outcome = job(lane).env("DASH_PROFILE", dir.join("Run 1.json")).run();
    let table = &outcome.assert_success().stderr;
    assert_eq!(table.matches("profile of 4 units").count(), 1, "{table}");
    for op in ["sum", "Padded::exchange"] {
        let row = row(table, op);
        assert_eq!(
            (&row[0][..], &row[4][..2.min(row[4].len())]),
            (&["5"; 3][..], &["unit", "3"][..]),
            "{table}"
        );
        assert!(
            row[3][2].ends_with("ms") || row[3][2].ends_with('s') && row[3][2].contains('.'),
            "{table}"
        );
    }
    assert!(table.contains("the others waited for unit 3"), "{table}");
    assert_eq!(row(table, "find_if")[0], ["20"; 3]);
    assert_eq!(row(table, "fill")[0], ["5"; 3]);
    assert_eq!(row(table, &REGION.escape_debug().to_string())[0], ["5"; 3]);
    assert!(
        row(table, "broadcast_slice")[1][2].ends_with('M'),
        "{table}"
    );
    if lane.place() != Place::OneHost {
        assert!(row(table, "get")[1][0].ends_with('k'), "{table}");
    }
    assert!(
        !table.contains("src/"),
        "a line of the library is listed:\n{table}"
    );
    python("json", CHECK_THE_TIMELINE, &dir, &[]).unwrap();
}

fn it_is_a_shared_setting_and_off_by_default(lane: &Lane) {
    assert!(!job(lane).run().assert_success().stderr.contains("profile"));
    let only_on_rank_2 = r#"[ $RANK != 2 ] || export DASH_PROFILE=/dev/null/a.json; exec "$0""#;
    let job = crate::runtime::start_up::through_shell(
        lane,
        only_on_rank_2,
        "profile::tables::with_a_slow_unit",
    );
    let outcome = job.ranks(4).env("DASH_THREADS", "2").run();
    outcome
        .assert_success()
        .assert_stderr("profile of 4 units")
        .assert_stderr("cannot write the timeline \"/dev/null/a.json\"");
}

fn doing_nothing() -> Result<()> {
    dash::run(announce_start)
}

/// Opening a named pipe holds unit 0 up until somebody reads it, and the others wait for their turn
/// meanwhile.
fn a_slow_timeline_file_is_no_stall(lane: &Lane) {
    let dir = Scratch::new();
    let pipe = dir.join("slow.json");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let job = lane
        .program("profile::tables::doing_nothing")
        .ranks(2)
        .env("DASH_PROFILE", &pipe);
    let mut job = job
        .env("DASH_STALL_REPORT", "1s")
        .env("DASH_TIMEOUT", "2s")
        .spawn();
    job.wait_for("all units have started");
    let reader = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(3));
        std::fs::read_to_string(pipe).unwrap()
    });
    let outcome = job.finish();
    outcome.assert_success().assert_stderr("profile of 2 units");
    assert!(!outcome.stderr.contains("has waited"), "{}", outcome.stderr);
    assert!(reader.join().unwrap().contains("unit 1"));
}

fn failures_and_deaths_stay_as_they_are(_: &Lane) {
    let profiled = || Simulation::new(3).settings(dash::Builder::new().profile(true));
    let one_leaves = profiled().run(|ctx| {
        if ctx.team().unit() == 0 {
            Ok(())
        } else {
            ctx.barrier()
        }
    });
    assert!(one_leaves.unwrap_err().to_string().contains("unit 0"));

    let dir = Scratch::new();
    let settings = dash::Builder::new().timeline(dir.join("a.json"));
    let survivors = profiled().settings(settings).kill(0, 0).run(|ctx| {
        assert!(ctx.barrier().is_err());
        if ctx.team().unit() == 0 {
            Ok(())
        } else {
            ctx.team().shrink().map(drop)
        }
    });
    let timeline = std::fs::read_to_string(dir.join("a.json")).unwrap();
    assert!(
        survivors.unwrap().len() == 2
            && timeline.contains("unit 2")
            && !timeline.contains("unit 0"),
        "{timeline}"
    );
}

fn a_full_timeline_keeps_its_outer_slices(_: &Lane) {
    let dir = Scratch::new();
    let simulation = Simulation::new(1).settings(dash::Builder::new().timeline(dir.join("a.json")));
    let steps = |ctx: &Context| {
        (0..210_000).try_for_each(|_| ctx.team().region("inner", || Result::Ok(())))
    };
    simulation
        .run(|ctx| ctx.team().region("outer", || steps(ctx)))
        .unwrap();
    let timeline = std::fs::read_to_string(dir.join("a.json")).unwrap();
    let slices = |name: &str| {
        timeline
            .matches(&format!(r#""name":"{name}","ts""#))
            .count()
    };
    assert!((200_000..210_000).contains(&slices("inner")));
    assert_eq!([slices("outer"), slices("run")], [1, 1]);
}
