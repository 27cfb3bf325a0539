//! The `dash-info` binary.

use dash_system_tests::{Lane, Place};

use crate::harness::Case;

pub const CASES: &[Case] = &[
    job!(describes_and_sweeps_each_path),
    job!(refuses_unknown_flags, on = [InProcess]),
];

fn describes_and_sweeps_each_path(lane: &Lane) {
    let nodes = if lane.place() == Place::TwoHosts {
        2
    } else {
        1
    };
    let outcome = lane
        .binary("dash-info")
        .ranks(3)
        .arg("--sweep")
        .env("DASH_BLOCK_BYTES", "64k")
        .run();
    outcome
        .assert_success()
        .assert_stdout("units          3")
        .assert_stdout("long transfer: 64 KiB");
    outcome.assert_stdout(&format!("unit 2: node {}", nodes - 1));
    let count = |start| {
        outcome
            .stdout
            .lines()
            .filter(|line| line.trim_start().starts_with(start))
            .count()
    };
    assert_eq!(
        count("to model this network: .network("),
        nodes - 1,
        "{outcome}"
    );
    assert_eq!(
        ["sweep from", "8 B ", "4 MiB "].map(count),
        [nodes; 3],
        "{outcome}"
    );
}

fn refuses_unknown_flags(lane: &Lane) {
    lane.binary("dash-info")
        .arg("--swep")
        .run()
        .assert_failure()
        .assert_stderr("--swep")
        .assert_stderr("usage:");
}
