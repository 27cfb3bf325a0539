//! Long data within a node is read from its sender's memory, where the system allows that and the
//! sender still waits.

use dash::{Error, Result};
use dash_system_tests::Lane;

use super::{Spy, count};
use crate::collective::calls::every_collective;
use crate::harness::Case;
use crate::support::pause;

pub const CASES: &[Case] = &[
    job!(a_system_that_forbids_it_gets_blocks, on = [OneHost]),
    program!(use_every_collective),
    job!(a_late_reader_never_takes_changed_bytes, on = [OneHost]),
    program!(give_up_before_the_reader_reads),
];

fn a_system_that_forbids_it_gets_blocks(lane: &Lane) {
    let spy = Spy::build();
    let outcome = spy
        .watch(lane, "transport::spy::peeks::use_every_collective")
        .env("SPY_PEEK", "forbid")
        .run();
    assert_eq!(count(&outcome, "peeks"), 1, "{outcome}");
    assert_eq!(
        outcome.stderr.matches("ptrace_scope").count(),
        1,
        "{outcome}"
    );
}

fn use_every_collective() -> Result<()> {
    dash::run(every_collective)
}

fn a_late_reader_never_takes_changed_bytes(lane: &Lane) {
    let spy = Spy::build();
    let job = spy
        .watch(
            lane,
            "transport::spy::peeks::give_up_before_the_reader_reads",
        )
        .ranks(3)
        .env("SPY_PEEK", "dawdle");
    job.run()
        .assert_failure()
        .assert_stdout("the sender gave up")
        .assert_stdout("the reader got an error");
}

fn give_up_before_the_reader_reads() -> Result<()> {
    dash::run(|ctx| {
        let mut parts = [vec![], vec![1u8; 1 << 20], vec![]];
        let outcome = ctx.scatter_varying(0, &parts);
        match (ctx.team().unit(), &outcome) {
            (0, Err(_)) => {
                parts[1].fill(2);
                println!("the sender gave up");
                pause(1500);
                std::hint::black_box(&parts);
            }
            (1, Err(_)) => println!("the reader got an error"),
            (2, Ok(_)) => {
                pause(100);
                return Err(Error::other("the third unit fails"));
            }
            _ => (),
        }
        outcome.map(drop)
    })
}
