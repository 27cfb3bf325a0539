//! DASH as a user gets it: from a crate outside the checkout, whose sources are in `tests/outside`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;

use dash_system_tests::{Lane, Scratch};

use super::workloads::value;
use crate::harness::Case;
use crate::runtime::settings::is_open_mpi;

pub const CASES: &[Case] = &[
    job!(
        the_first_program_and_an_extension_run,
        on = [Alone, OneHost, TwoHosts]
    ),
    job!(a_change_of_mpi_stops_the_build, on = [Alone]),
    job!(an_hdf5_of_another_mpi_stops_the_build, on = [Alone]),
    {
        let mut case = job!(
            petsc_preconditions_our_solver,
            on = [OneHost],
            needs = petsc
        );
        case.when = suits_petsc;
        case
    },
    job!(the_first_program_needs_no_mpi, on = [InProcess]),
    job!(misuse_does_not_compile, on = [InProcess]),
];

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

struct UserCrate {
    dir: Scratch,
    /// Kept between runs, and shared by all MPIs so that the dependencies are built once.
    target: PathBuf,
    mpi: bool,
    /// Takes the place of the lane's.
    mpicc: Option<PathBuf>,
    _turn: File,
}

impl UserCrate {
    fn new(mpi: bool) -> Self {
        let dir = Scratch::new();
        let manifest = format!(
            "[package]\nname = 'outside'\nedition = '2024'\n[dependencies]\ndash-pgas = {{ path = \
             '{CHECKOUT}/dash', default-features = {mpi} }}\ndash-dart = {{ path = \
             '{CHECKOUT}/dart', default-features = false }}\n[[bin]]\nname = 'extension'\npath = \
             'src/extension.rs'\n[[bin]]\nname = 'multigrid'\npath = \
             '{CHECKOUT}/dash/examples/petsc/multigrid.rs'\n[profile.dev]\ndebug = false\n"
        );
        std::fs::write(dir.join("Cargo.toml"), manifest).unwrap();
        std::fs::copy(
            Path::new(CHECKOUT).join("Cargo.lock"),
            dir.join("Cargo.lock"),
        )
        .unwrap();
        std::os::unix::fs::symlink(
            Path::new(CHECKOUT).join("tests/outside/src"),
            dir.join("src"),
        )
        .unwrap();
        let target = Path::new(CHECKOUT).join("target/outside");
        std::fs::create_dir_all(target.parent().unwrap()).unwrap();
        let turn = File::create(target.with_extension("lock")).unwrap();
        turn.lock().unwrap();
        Self {
            dir,
            target,
            mpi,
            mpicc: None,
            _turn: turn,
        }
    }

    fn cargo(&self, args: &[&str]) -> Output {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(&*self.dir).args(args).arg("--offline");
        cargo
            .env("CARGO_TARGET_DIR", &self.target)
            .env_remove("LD_LIBRARY_PATH");
        cargo.envs(self.mpicc.iter().map(|mpicc| ("MPICC", mpicc)));
        if !self.mpi {
            // With this, any search for an MPI fails.
            cargo.env("MPI_PKG_CONFIG", "no-such-mpi");
        }
        cargo.output().unwrap()
    }

    fn build(&self, binary: &str) -> Output {
        self.cargo(&["build", "--message-format=short", "--bin", binary])
    }

    /// Builds the first program and the extension, and copies them to where no build for another
    /// MPI replaces them.
    fn programs(self) -> [PathBuf; 2] {
        let mut name = String::from("without-mpi");
        if self.mpi {
            name = std::env::var("MPICC").unwrap_or_default().replace('/', "-");
            // The cure for a change of MPI.
            self.cargo(&["clean", "--package", "mpi-sys"]);
        }
        ["outside", "extension"].map(|binary| {
            let (output, program) = (
                self.build(binary),
                self.target.join(format!("{binary}-{name}")),
            );
            assert!(
                output.status.success(),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            std::fs::copy(self.target.join("debug").join(binary), &program).unwrap();
            program
        })
    }
}

fn programs_with_mpi() -> &'static [PathBuf; 2] {
    static PROGRAMS: OnceLock<[PathBuf; 2]> = OnceLock::new();
    PROGRAMS.get_or_init(|| UserCrate::new(true).programs())
}

fn the_first_program_and_an_extension_run(lane: &Lane) {
    for (program, counts) in programs_with_mpi().iter().zip([&[1, 2, 3, 4][..], &[1, 3]]) {
        let jobs = counts
            .iter()
            .filter(|&&n| lane.place().fits(n))
            .map(|&n| lane.job(program).ranks(n).spawn());
        for job in Vec::from_iter(jobs) {
            job.finish().assert_success();
        }
    }
}

/// Debian builds PETSc for its own Open MPI alone.
fn suits_petsc(lane: &Lane) -> bool {
    lane.mpi()
        .is_some_and(|mpi| mpi.mpirun().ends_with("mpirun.openmpi"))
}

fn petsc(_: &Lane) -> Result<(), String> {
    let status = Command::new("pkg-config")
        .args(["--exists", "petsc"])
        .status();
    match status.is_ok_and(|status| status.success()) {
        true => Ok(()),
        false => Err("PETSc is missing; on Debian or Ubuntu, install libpetsc-real-dev".into()),
    }
}

fn petsc_preconditions_our_solver(lane: &Lane) {
    let user = UserCrate::new(true);
    let mut output = user.build("multigrid");
    if !output.status.success() {
        // The last build may have been for another MPI.
        user.cargo(&["clean", "--package", "mpi-sys"]);
        output = user.build("multigrid");
    }
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let outcome = lane.job(user.target.join("debug/multigrid")).ranks(3).run();
    outcome.assert_success();
    let number = |name| value(&outcome, name).parse::<f64>().unwrap();
    assert!(4.0 * number("iterations") < number("jacobi_iterations") && number("max_error") < 1e-8);
}

/// Runs a line of shell in `dir`.
fn shell(dir: &Path, line: &str) -> String {
    let output = Command::new("sh")
        .args(["-ec", line])
        .current_dir(dir)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn a_change_of_mpi_stops_the_build(_: &Lane) {
    programs_with_mpi();
    let other = Scratch::new();
    std::fs::write(other.join("mpi.h"), "#define MPICH_NUMVERSION 90100300\n").unwrap();
    shell(
        &other,
        r"printf '#!/bin/sh\necho cc -I%s -lmpi\n' $PWD >mpicc; chmod +x mpicc",
    );
    let user = UserCrate {
        mpicc: Some(other.join("mpicc")),
        ..UserCrate::new(true)
    };
    let output = user.build("outside");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && stderr.contains("MPICH 9.1"),
        "{stderr}"
    );
    assert!(
        stderr.contains("`cargo clean --package mpi-sys`"),
        "{stderr}"
    );
}

/// Installing a parallel HDF5 would change every other build on the machine. So the build script is
/// run by itself, on a library that makes the call in which the real one aborts.
fn an_hdf5_of_another_mpi_stops_the_build(lane: &Lane) {
    let prefix = Scratch::new();
    let source =
        "#include <mpi.h>\nint H5open(void) { return MPI_Comm_set_attr(MPI_COMM_SELF, 0, 0); }\n";
    std::fs::write(prefix.join("hdf5.c"), source).unwrap();
    shell(
        &prefix,
        "mkdir include lib; ${MPICC:-mpicc} -shared -fPIC hdf5.c -o lib/libhdf5.so",
    );
    shell(
        &prefix,
        &format!("env -u LD_LIBRARY_PATH rustc --edition 2024 '{CHECKOUT}/dash/build.rs'"),
    );
    let verdict = |family: &str, kind: &str| {
        shell(
            &prefix,
            &format!(
                "DEP_DASH_DART_FAMILY='{family}' DEP_HDF5_INCLUDE=$PWD/include {kind} ./build"
            ),
        )
    };
    let [same, other] = if is_open_mpi(lane) {
        ["Open MPI", "MPICH"]
    } else {
        ["MPICH", "Open MPI"]
    };
    let refusal = verdict(other, "DEP_HDF5_HAVE_PARALLEL=1");
    assert!(
        refusal.contains("cargo::error=") && refusal.contains("HDF5_DIR"),
        "{refusal}"
    );
    assert!(
        refusal.contains(&format!("is built for {same}, but DASH for {other}")),
        "{refusal}"
    );
    assert!(!verdict(same, "DEP_HDF5_HAVE_PARALLEL=1").contains("cargo::error="));
    assert!(!verdict(other, "").contains("cargo::error="));
}

fn the_first_program_needs_no_mpi(lane: &Lane) {
    for program in UserCrate::new(false).programs() {
        lane.job(&program).run().assert_success();
        let launched = lane
            .job(&program)
            .env("PMI_SIZE", "2")
            .env("PMI_RANK", "1")
            .run();
        launched
            .assert_failure()
            .assert_stderr("rank 1 would run the program alone")
            .assert_stderr("`mpi` feature");
    }
}

/// Each file of `src/bin` must fail with the error that its comment names, on that line, and with
/// no other.
fn misuse_does_not_compile(_: &Lane) {
    let user = UserCrate::new(false);
    for file in std::fs::read_dir(user.dir.join("src/bin")).unwrap() {
        let path = file.unwrap().path();
        let (name, source) = (
            path.file_stem().unwrap().to_str().unwrap(),
            std::fs::read_to_string(&path).unwrap(),
        );
        let marked = source
            .lines()
            .zip(1..)
            .find_map(|(text, line)| Some((line, text.split_once("// ")?.1)));
        let (line, code) = marked.expect("a line that names its error");
        let stderr = String::from_utf8(user.build(name).stderr).unwrap();
        let errors: Vec<_> = stderr
            .lines()
            .filter(|text| text.contains(": error"))
            .collect();
        let expected = |text: &&str| {
            text.starts_with(&format!("src/bin/{name}.rs:{line}:")) && text.contains(code)
        };
        assert!(
            !errors.is_empty() && errors.iter().all(expected),
            "{name} should fail with {code}:\n{stderr}"
        );
    }
}
