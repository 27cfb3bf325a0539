//! Which MPI the feature `any-mpi` loads, and what it says when it cannot.

use std::process::Command;

use dash::{ErrorKind, Result};
use dash_system_tests::{Job, Lane, Mpi, Outcome, Scratch};

use super::start_up::{through_shell, user_namespaces};
use crate::harness::Case;

/// With both features the MPI is linked, and nothing is loaded.
pub const CASES: &[Case] = if cfg!(feature = "mpi") { &[] } else { LOADING };

const LOADING: &[Case] = &[
    job!(the_launchers_mpi_is_found),
    job!(without_a_launcher_the_paths_decide, on = [Alone]),
    job!(the_setting_names_the_library, on = [Alone]),
    job!(a_loaded_mpi_comes_first, on = [OneHost]),
    job!(
        a_missing_mpi_is_an_error,
        on = [Alone],
        needs = user_namespaces
    ),
    job!(a_wrong_file_is_an_error, on = [Alone]),
    job!(an_unknown_mpi_is_an_error, on = [Alone]),
    {
        let mut case = job!(another_mpi_than_the_launchers_is_an_error, on = [OneHost]);
        case.when = Lane::has_mpirun;
        case
    },
    program!(tell_the_library),
];

/// What the program prints for an `ErrorKind::Setting`.
const REFUSED: &str = "refused because of a setting";
const SETTING: &str = "DASH_MPI_LIBRARY";

fn tell_the_library() -> Result<()> {
    let outcome = dash::run(|ctx| {
        let units = ctx.all_reduce(1, |a, b| a + b)?;
        let maps = std::fs::read_to_string("/proc/self/maps")?;
        let is_standard = maps.contains("/libmpi_abi.so");
        let library = ctx.team().info().library;
        println!("{units} units on {library}, standard interface: {is_standard}");
        Result::Ok(())
    });
    outcome.inspect_err(|error| {
        if error.kind() == ErrorKind::Setting {
            println!("{REFUSED}");
        }
    })
}

fn mpi(lane: &Lane) -> &Mpi {
    lane.mpi().expect("an MPI lane")
}

/// Runs `tell_the_library` below a shell, which first runs `preparation`.
fn job_after<'a>(lane: &'a Lane, preparation: &str) -> Job<'a> {
    let script = format!("{preparation}; $0; exit");
    through_shell(lane, &script, "runtime::loading::tell_the_library")
}

#[track_caller]
fn assert_runs_on_lanes_mpi(lane: &Lane, outcome: &Outcome, units: usize) {
    let name = mpi(lane)
        .to_string()
        .replace("Open MPI ", "Open MPI v")
        .replace("MPICH ", "MPICH Version: ")
        .replace("Intel MPI ", "Intel(R) MPI Library ");
    outcome
        .assert_success()
        .assert_stdout(&format!("{units} units on {name}."));
}

#[track_caller]
fn assert_refused(outcome: &Outcome, cause: &str) {
    outcome
        .assert_failure()
        .assert_stdout(REFUSED)
        .assert_stderr(cause)
        .assert_stderr(SETTING);
}

/// The system has both families, and may have another version of the lane's.
fn the_launchers_mpi_is_found(lane: &Lane) {
    // srun belongs to no MPI, so there the path of a module must tell.
    let preparation = match lane.is_under_slurm() {
        true => format!("unset {SETTING}"),
        false => format!("unset {SETTING} LD_LIBRARY_PATH"),
    };
    assert_runs_on_lanes_mpi(lane, &job_after(lane, &preparation).ranks(3).run(), 3);
}

/// The lane's library, as the system's loader finds it.
fn library_file(lane: &Lane) -> String {
    let output = Command::new("ldd")
        .arg("/bin/true")
        .env("LD_PRELOAD", mpi(lane).library())
        .output()
        .expect("ldd");
    let text = String::from_utf8_lossy(&output.stdout);
    let is_library = |word: &&str| word.starts_with('/') && word.contains("/libmpi");
    let file = text.split_whitespace().find(is_library);
    file.expect("the lane's library").to_owned()
}

fn without_a_launcher_the_paths_decide(lane: &Lane) {
    let module = Scratch::new();
    let file = library_file(lane);
    let installation = format!(
        "cd {:?}; mkdir -p bin lib; touch bin/mpiexec; ln -sf {file:?} lib; unset {SETTING}",
        &*module
    );
    let by_libraries = format!("{installation}; export LD_LIBRARY_PATH=$PWD/lib:$LD_LIBRARY_PATH");
    assert_runs_on_lanes_mpi(lane, &job_after(lane, &by_libraries).run(), 1);
    let by_programs = format!("{installation}; PATH=$PWD/bin:$PATH");
    assert_runs_on_lanes_mpi(lane, &job_after(lane, &by_programs).run(), 1);
}

fn the_setting_names_the_library(lane: &Lane) {
    let file = library_file(lane);
    let outcome = job_after(lane, &format!("export {SETTING}={file:?}")).run();
    assert_runs_on_lanes_mpi(lane, &outcome, 1);
    let is_standard = file.contains("libmpi_abi");
    outcome.assert_stdout(&format!("standard interface: {is_standard}"));
}

fn a_loaded_mpi_comes_first(lane: &Lane) {
    let file = library_file(lane);
    let preparation = format!("export LD_PRELOAD={file:?} {SETTING}=/no/such/libmpi.so");
    assert_runs_on_lanes_mpi(lane, &job_after(lane, &preparation).ranks(2).run(), 2);
}

/// In a mount namespace of its own, each of the system's MPI libraries is an empty file.
fn a_missing_mpi_is_an_error(lane: &Lane) {
    let script = format!(
        "unset {SETTING} LD_LIBRARY_PATH; PATH=/usr/bin:/bin:/sbin; unshare --map-root-user --mount \
         sh -ec 'for file in $(ldconfig -p | grep -o \"/.*/libmpi.*\"); do mount --bind /dev/null \
         $file; done; exec $0' $0"
    );
    let outcome = through_shell(lane, &script, "runtime::loading::tell_the_library").run();
    assert_refused(&outcome, "no MPI library could be loaded");
}

fn a_wrong_file_is_an_error(lane: &Lane) {
    for (file, cause) in [
        ("/no/such/libmpi.so", "cannot be loaded"),
        ("libm.so.6", "lacks MPI_Init_thread"),
        ("openmpi", "must be the path or the file name"),
    ] {
        let outcome = job_after(lane, &format!("export {SETTING}={file}")).run();
        assert_refused(&outcome, cause);
    }
}

/// The library has each function of `mpi.h`, with an empty body. It is of no family, or else of a
/// later version of the standard's interface.
fn an_unknown_mpi_is_an_error(lane: &Lane) {
    let dir = Scratch::new();
    for version in [-1, 2] {
        let preparation = format!(
            r"cd {:?}
            echo '#include <mpi.h>' >header.c
            ${{MPICC:-mpicc}} -E header.c | grep -oE '\bMPI_[A-Z][a-z_]+\(' |
                grep -v MPI_Abi | sort -u | sed 's/.*/void &) {{}}/' >unknown.c
            echo 'void MPI_Abi_get_version(int *major) {{ *major = {version}; }}' >>unknown.c
            cc -shared -fPIC unknown.c -o libunknown.so
            export {SETTING}=$PWD/libunknown.so",
            &*dir
        );
        let outcome = job_after(lane, &preparation).run();
        assert_refused(&outcome, "unknown binary interface");
    }
}

fn another_mpi_than_the_launchers_is_an_error(lane: &Lane) {
    let (other, name) = match mpi(lane).is_open_mpi() {
        true => ("libmpich.so.12", "it has loaded MPICH"),
        false => ("libmpi.so.40", "it has loaded Open MPI"),
    };
    let preparation = format!("unset LD_LIBRARY_PATH; export {SETTING}={other}");
    assert_refused(&job_after(lane, &preparation).ranks(2).run(), name);
}
