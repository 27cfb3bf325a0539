//! Prints and counts results.

use std::process::ExitCode;
use std::time::Duration;

#[derive(Default)]
pub struct Tally {
    passed: usize,
    failed: Vec<String>,
    skipped_lanes: Vec<String>,
}

impl Tally {
    pub fn pass(&mut self, label: &str, took: Duration) {
        println!("ok      {label} {:.2}s", took.as_secs_f64());
        self.passed += 1;
    }

    pub fn fail(&mut self, label: &str, details: impl std::fmt::Display) {
        println!("FAILED  {label}\n{details}");
        self.failed.push(label.into());
    }

    /// CI must run every lane, so there a missing one is a failure.
    pub fn lane_cannot_run(&mut self, lane: &str, why: &str) {
        if std::env::var("CI").is_ok_and(|ci| ci == "true") {
            self.fail(&format!("lane {lane}"), why);
        } else {
            self.skipped_lanes.push(format!("{lane}: {why}"));
        }
    }

    pub fn close(self) -> ExitCode {
        self.skipped_lanes
            .iter()
            .for_each(|lane| println!("*** NOT RUN: lane {lane}"));
        self.failed
            .iter()
            .for_each(|label| println!("failed: {label}"));
        println!("{} passed, {} failed", self.passed, self.failed.len());
        ExitCode::from(u8::from(!self.failed.is_empty()))
    }
}
