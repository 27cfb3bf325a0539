//! DASH inside programs in other languages, which hand it a communicator by its integer.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use dash_system_tests::{Lane, Outcome, Scratch};

use crate::harness::Case;
use crate::io::python::python_with;

pub const CASES: &[Case] = &[
    job!(a_c_program_lends_its_communicators),
    {
        let mut case = job!(
            a_fortran_program_lends_its_communicators,
            on = [OneHost],
            needs = fortran
        );
        case.when = is_debians_open_mpi;
        case
    },
    {
        let mut case = job!(mpi4py_lends_and_borrows_communicators, needs = mpi4py);
        case.when = is_debians_open_mpi;
        case
    },
];

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/system/runtime/hosts");
const FORTRAN: &str = "mpifort.openmpi";

/// Debian builds mpi4py for this MPI alone.
fn is_debians_open_mpi(lane: &Lane) -> bool {
    lane.mpi()
        .is_some_and(|mpi| mpi.mpirun().ends_with("mpirun.openmpi"))
}

fn mpi4py(_: &Lane) -> Result<(), String> {
    python_with("mpi4py").map(drop)
}

fn fortran(_: &Lane) -> Result<(), String> {
    match Command::new(FORTRAN).arg("--version").output() {
        Ok(output) if output.status.success() => Ok(()),
        _ => Err("it needs a Fortran compiler; on Debian or Ubuntu, install gfortran".into()),
    }
}

pub fn mpicc() -> Command {
    Command::new(std::env::var_os("MPICC").unwrap_or("mpicc".into()))
}

/// Compiles a file of this folder into `dir`, and returns the result's path.
pub fn compile(mut compiler: Command, source: &str, flags: &[&OsStr], dir: &Path) -> PathBuf {
    let output = dir.join("compiled");
    compiler.arg(Path::new(SOURCES).join(source)).args(flags);
    let status = compiler.arg("-o").arg(&output).status();
    assert!(status.expect("the compiler").success(), "{compiler:?}");
    output
}

fn guest() -> PathBuf {
    dash_system_tests::built("examples/libguest.so")
}

fn assert_all_are_done(outcome: &Outcome) {
    let stdout = &outcome.assert_success().stdout;
    assert_eq!(stdout.matches("the host is done").count(), 4, "{outcome}");
}

fn a_c_program_lends_its_communicators(lane: &Lane) {
    let dir = Scratch::new();
    let host = compile(mpicc(), "host.c", &[guest().as_ref()], &dir);
    let jobs = ["0", "1", "2"].map(|level| lane.quick_job(&host).ranks(4).arg(level).spawn());
    for job in jobs {
        let outcome = job.finish();
        assert_all_are_done(&outcome);
        outcome
            .assert_stderr("MPI is not running")
            .assert_stderr("is MPI_COMM_NULL")
            .assert_stderr("intercommunicator");
    }
}

fn a_fortran_program_lends_its_communicators(lane: &Lane) {
    let dir = Scratch::new();
    let host = compile(Command::new(FORTRAN), "host.f90", &[guest().as_ref()], &dir);
    assert_all_are_done(&lane.quick_job(host).ranks(4).run());
}

fn mpi4py_lends_and_borrows_communicators(lane: &Lane) {
    let python = python_with("mpi4py").expect("it was found before");
    let script = Path::new(SOURCES).join("host.py");
    let outcome = lane
        .quick_job(python)
        .arg(script)
        .arg(guest())
        .ranks(4)
        .run();
    assert_all_are_done(&outcome);
    // Its first call comes before it imports mpi4py.
    outcome.assert_stderr(if cfg!(feature = "mpi") {
        "MPI is not running"
    } else {
        "no MPI library is loaded"
    });
}
