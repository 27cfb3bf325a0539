//! What MPI really sees of DASH, and how DASH bears a worse MPI. `spy.c` does the watching.

pub mod endings;
pub mod peeks;

use std::process::Command;

use dash::{Array, Context, ErrorKind, Result};
use dash_system_tests::{Job, Lane, Outcome, Scratch};

use crate::engine::failures::{announce_start, assert_fails_soon};
use crate::harness::Case;
use crate::runtime::settings::exercise;
use crate::support::{fails, on_threads, pause};

pub const CASES: &[Case] = &[
    job!(
        mpi_sees_few_buffers_and_no_new_communicators,
        on = [TwoHosts]
    ),
    job!(a_lower_thread_level_is_respected, on = [TwoHosts]),
    job!(an_mpi_error_on_the_service_thread_is_returned),
    program!(idle),
    program!(use_many_arrays_and_teams),
    program!(use_threads_if_allowed),
    program!(break_mpi_while_computing),
];

pub struct Spy(Scratch);

impl Spy {
    pub fn build() -> Self {
        let dir = Scratch::new();
        let mut mpicc = Command::new(std::env::var_os("MPICC").unwrap_or("mpicc".into()));
        mpicc.args([
            "-shared",
            "-fPIC",
            concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/tests/system/transport/spy/spy.c"
            ),
            "-o",
        ]);
        assert!(
            mpicc
                .arg(dir.join("spy.so"))
                .status()
                .expect("mpicc")
                .success()
        );
        Self(dir)
    }

    /// Only the ranks get the library, not mpirun.
    pub fn watch<'a>(&self, lane: &'a Lane, program: &str) -> Job<'a> {
        let preload = format!("LD_PRELOAD={}", self.0.join("spy.so").display());
        let job = lane
            .job("env")
            .arg(preload)
            .arg(std::env::current_exe().expect("the test binary's path"));
        let job = job
            .env("OMPI_MCA_btl", "^ofi,openib")
            .env("OMPI_MCA_mtl", "^ofi,psm,psm2");
        job.env("TEST_PROGRAM", program).ranks(2)
    }
}

/// The larger of the two ranks' counts. Each must have finalized MPI exactly once.
fn count(outcome: &Outcome, name: &str) -> usize {
    let reports = outcome
        .assert_success()
        .stdout
        .lines()
        .filter(|line| line.starts_with("spy:"));
    let read = |line: &str| {
        line.split(' ')
            .skip_while(|&word| word != name)
            .nth(1)?
            .parse()
            .ok()
    };
    let counts: Vec<usize> = reports.filter_map(read).collect();
    assert_eq!(counts.len(), 2, "{outcome}");
    counts[0].max(counts[1])
}

fn mpi_sees_few_buffers_and_no_new_communicators(lane: &Lane) {
    let spy = Spy::build();
    let jobs = [
        "transport::spy::idle",
        "transport::spy::use_many_arrays_and_teams",
    ]
    .map(|program| spy.watch(lane, program).spawn());
    let [idle, busy] = jobs.map(|job| job.finish());
    assert!(
        (2..=32).contains(&count(&busy, "buffers")) && count(&busy, "attachments") <= 32,
        "{busy}"
    );
    assert_eq!(count(&busy, "setups"), count(&idle, "setups"));
}

fn idle() -> Result<()> {
    dash::run(Context::barrier)
}

fn use_many_arrays_and_teams() -> Result<()> {
    dash::run(|ctx| {
        let teams = (0..10)
            .map(|_| ctx.split(0, 0))
            .collect::<Result<Vec<_>>>()?;
        let arrays = (0..3000)
            .map(|i| Array::<u64>::new(&teams[i % 10], i, 4000))
            .collect::<Result<Vec<_>>>()?;
        for array in arrays.iter().step_by(37) {
            assert_eq!(
                array.read(&array.team().context("reader")?, |h| h.get_range(..))?,
                [0; 4000]
            );
        }
        ctx.all_reduce_slice(&mut vec![1u64; 4_000_000], |a, b| a + b)
    })
}

fn a_lower_thread_level_is_respected(lane: &Lane) {
    let spy = Spy::build();
    let start = |level| {
        spy.watch(lane, "transport::spy::use_threads_if_allowed")
            .env(level, "1")
            .spawn()
    };
    let [serialized, funneled] = ["SPY_SERIALIZED", "SPY_FUNNELED"]
        .map(start)
        .map(|job| job.finish());
    assert!(
        count(&serialized, "off_main") > 0 && count(&serialized, "overlaps") == 0,
        "{serialized}"
    );
    assert_eq!(count(funneled.assert_stderr("thread"), "off_main"), 0);
}

fn use_threads_if_allowed() -> Result<()> {
    dash::run(|ctx| {
        let team = ctx.team();
        if dash::is_threaded() {
            on_threads(4, |t| exercise(&team.context(t)?, t))?;
        }
        exercise(ctx, 4)
    })
}

fn an_mpi_error_on_the_service_thread_is_returned(lane: &Lane) {
    let spy = Spy::build();
    // With shared memory, one host would never call MPI.
    let job = spy
        .watch(lane, "transport::spy::break_mpi_while_computing")
        .env("DASH_SHARED_MEMORY", "off");
    let outcome = assert_fails_soon(
        job.env("SPY_BREAK", spy.0.join("trigger"))
            .env("DASH_GRACE", "2s")
            .spawn(),
    );
    outcome
        .assert_stdout("unit 0 got the error twice")
        .assert_stdout("unit 1 got the error twice");
}

fn break_mpi_while_computing() -> Result<()> {
    dash::run(|ctx| {
        announce_start(ctx)?;
        pause(100);
        std::fs::write(std::env::var("SPY_BREAK").expect("the trigger's path"), "")?;
        pause(400);
        fails(ctx.barrier(), ErrorKind::Transport, &["MPI_Iprobe"]);
        let error = fails(
            Array::<u8>::new(ctx.team(), "later", 1),
            ErrorKind::Transport,
            &["MPI_Iprobe"],
        );
        println!("unit {} got the error twice", ctx.team().unit());
        Err(error)
    })
}
