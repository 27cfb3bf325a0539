//! DASH as a user gets it: from a crate outside the checkout, whose sources are in `tests/outside`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;

use dash_system_tests::{Lane, Scratch};

use crate::harness::Case;

pub const CASES: &[Case] = &[
    job!(the_first_program_and_an_extension_run, on = [Alone, OneHost, TwoHosts]),
    job!(the_first_program_needs_no_mpi, on = [InProcess]),
    job!(misuse_does_not_compile, on = [InProcess]),
];

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

struct UserCrate {
    dir: Scratch,
    /// Kept between runs, and shared by all MPIs so that the dependencies are built once.
    target: PathBuf,
    mpi: bool,
    _turn: File,
}

impl UserCrate {
    fn new(mpi: bool) -> Self {
        let dir = Scratch::new();
        let manifest = format!(
            "[package]\nname = 'outside'\nedition = '2024'\n\
             [dependencies]\ndash-pgas = {{ path = '{CHECKOUT}/dash', default-features = {mpi} }}\n\
             dash-dart = {{ path = '{CHECKOUT}/dart', default-features = false }}\n\
             [[bin]]\nname = 'extension'\npath = 'src/extension.rs'\n\
             [profile.dev]\ndebug = false\n"
        );
        std::fs::write(dir.join("Cargo.toml"), manifest).unwrap();
        std::fs::copy(Path::new(CHECKOUT).join("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
        std::os::unix::fs::symlink(Path::new(CHECKOUT).join("tests/outside/src"), dir.join("src")).unwrap();
        let target = Path::new(CHECKOUT).join("target/outside");
        std::fs::create_dir_all(target.parent().unwrap()).unwrap();
        let turn = File::create(target.with_extension("lock")).unwrap();
        turn.lock().unwrap();
        Self { dir, target, mpi, _turn: turn }
    }

    fn cargo(&self, args: &[&str]) -> Output {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(&*self.dir).args(args).arg("--offline");
        cargo.env("CARGO_TARGET_DIR", &self.target).env_remove("LD_LIBRARY_PATH");
        if !self.mpi {
            // With this, any search for an MPI fails.
            cargo.env("MPI_PKG_CONFIG", "no-such-mpi");
        }
        cargo.output().unwrap()
    }

    fn build(&self, binary: &str) -> Output {
        self.cargo(&["build", "--message-format=short", "--bin", binary])
    }

    /// Builds the first program and the extension, and copies them to where no build for another MPI replaces them.
    fn programs(self) -> [PathBuf; 2] {
        let mut name = String::from("without-mpi");
        if self.mpi {
            name = std::env::var("MPICC").unwrap_or_default().replace('/', "-");
            // mpi-sys does not notice a change of MPI.
            self.cargo(&["clean", "--package", "mpi-sys"]);
        }
        ["outside", "extension"].map(|binary| {
            let (output, program) = (self.build(binary), self.target.join(format!("{binary}-{name}")));
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            std::fs::copy(self.target.join("debug").join(binary), &program).unwrap();
            program
        })
    }
}

fn the_first_program_and_an_extension_run(lane: &Lane) {
    static PROGRAMS: OnceLock<[PathBuf; 2]> = OnceLock::new();
    for (program, counts) in
        PROGRAMS.get_or_init(|| UserCrate::new(true).programs()).iter().zip([&[1, 2, 3, 4][..], &[1, 3]])
    {
        let jobs = counts.iter().filter(|&&n| lane.place().fits(n)).map(|&n| lane.job(program).ranks(n).spawn());
        for job in Vec::from_iter(jobs) {
            job.finish().assert_success();
        }
    }
}

fn the_first_program_needs_no_mpi(lane: &Lane) {
    for program in UserCrate::new(false).programs() {
        lane.job(program).run().assert_success();
    }
}

/// Each file of `src/bin` must fail with the error that its comment names, on that line, and with no other.
fn misuse_does_not_compile(_: &Lane) {
    let user = UserCrate::new(false);
    for file in std::fs::read_dir(user.dir.join("src/bin")).unwrap() {
        let path = file.unwrap().path();
        let (name, source) = (path.file_stem().unwrap().to_str().unwrap(), std::fs::read_to_string(&path).unwrap());
        let marked = source.lines().zip(1..).find_map(|(text, line)| Some((line, text.split_once("// ")?.1)));
        let (line, code) = marked.expect("a line that names its error");
        let stderr = String::from_utf8(user.build(name).stderr).unwrap();
        let errors: Vec<_> = stderr.lines().filter(|text| text.contains(": error")).collect();
        let expected = |text: &&str| text.starts_with(&format!("src/bin/{name}.rs:{line}:")) && text.contains(code);
        assert!(!errors.is_empty() && errors.iter().all(expected), "{name} should fail with {code}:\n{stderr}");
    }
}
