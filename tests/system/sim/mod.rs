//! Deterministic simulations, as a program's own tests use them.

pub mod digest;
pub mod growth;
pub mod letters;
pub mod mailboxes;
pub mod network;
pub mod planted;
pub mod rules;
pub mod threads;
pub mod work;

use dash::{Error, Result};

/// `TEST_SCHEDULES` raises it.
fn schedules() -> u64 {
    std::env::var("TEST_SCHEDULES")
        .map_or(60, |text| text.parse().expect("TEST_SCHEDULES is a number"))
}

/// An assertion that prints no backtrace.
fn ensure(condition: bool, complaint: &str) -> Result<()> {
    if condition {
        Ok(())
    } else {
        Err(Error::other(complaint))
    }
}

/// The seed that a failed exploration names.
fn seed_in(report: &str) -> u64 {
    let (_, rest) = report
        .split_once("DASH_SEED=")
        .unwrap_or_else(|| panic!("no seed in: {report}"));
    rest.split(' ')
        .next()
        .and_then(|seed| seed.parse().ok())
        .expect("a number")
}
