//! What start-up refuses or notices in the way a job was started, and the cures that it offers.

use std::path::Path;
use std::process::Command;

use dash::{Builder, Result};
use dash_system_tests::{Job, Lane, Outcome, Scratch};

use crate::harness::Case;
use crate::runtime::settings::{exercise, is_open_mpi};

pub const CASES: &[Case] = &[
    job!(
        another_mpis_launcher_is_an_error_on_each_rank,
        on = [Alone],
        needs = another_mpirun
    ),
    job!(lone_ranks_under_srun_are_told_the_flag, on = [Alone]),
    job!(a_single_process_in_a_slurm_job_is_not_lone, on = [Alone]),
    job!(a_child_of_a_rank_is_not_lone, on = [Alone]),
    job!(
        one_rank_of_mpirun_inside_a_slurm_step_is_not_lone,
        on = [OneHost],
        when = Lane::has_mpirun
    ),
    job!(
        separate_user_namespaces_are_named,
        on = [OneHost],
        needs = user_namespaces
    ),
    job!(another_build_is_an_error_and_a_copy_is_not),
    job!(without_build_ids_code_and_data_are_compared, on = [OneHost]),
    #[cfg(feature = "mpi")]
    job!(
        run_on_judges_the_world_and_compares_its_own_ranks,
        on = [OneHost]
    ),
    program!(use_an_array),
    program!(say_how_many),
    program!(start_a_child),
    #[cfg(feature = "mpi")]
    program!(run_on_own_rank),
];

const LONE: &str = "would run the program alone";
const TWO_BUILDS: &str = "different executables";
/// The first task of three, as `srun --mpi=none` starts it.
const IN_A_STEP: &str = "export SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=0";

/// A job whose ranks each run `script` in a shell, with their rank in `$RANK` and this test binary
/// in `$0`.
pub fn through_shell<'a>(lane: &'a Lane, script: &str, program: &str) -> Job<'a> {
    let script = format!("RANK=${{OMPI_COMM_WORLD_RANK:-${{PMI_RANK:-$SLURM_PROCID}}}}; {script}");
    let job = lane
        .job("bash")
        .args(["-c", &script])
        .arg(std::env::current_exe().expect("the test binary's path"));
    job.env("TEST_PROGRAM", program)
        .env("OMPI_MCA_btl", "^ofi,openib")
        .env("OMPI_MCA_mtl", "^ofi,psm,psm2")
}

fn use_an_array() -> Result<()> {
    dash::run(|ctx| exercise(ctx, 0))
}

fn say_how_many() -> Result<()> {
    println!(
        "{} units ran",
        dash::run(|ctx| Result::Ok(ctx.team().size()))?
    );
    Ok(())
}

/// Debian's name for the launcher of the other family.
fn other_mpirun(lane: &Lane) -> &'static str {
    if is_open_mpi(lane) {
        "mpirun.mpich"
    } else {
        "mpirun.openmpi"
    }
}

fn another_mpirun(lane: &Lane) -> std::result::Result<(), String> {
    let found = Command::new(other_mpirun(lane))
        .arg("--version")
        .env_remove("LD_LIBRARY_PATH")
        .output();
    found
        .map(drop)
        .map_err(|_| format!("it needs {}", other_mpirun(lane)))
}

fn another_mpis_launcher_is_an_error_on_each_rank(lane: &Lane) {
    let flags: &[&str] = match is_open_mpi(lane) {
        true => &["-iface lo", "-iface lo -pmi-port"],
        false => &["--allow-run-as-root --oversubscribe"],
    };
    // Only the ranks are to find the libraries of the lane's MPI.
    let libraries = format!(
        "LD_LIBRARY_PATH={}",
        std::env::var("LD_LIBRARY_PATH").unwrap_or_default()
    );
    let start = |flags: &str, ranks: usize, script: &str| {
        let launcher = format!(
            "env -u LD_LIBRARY_PATH {} {flags} -n {ranks} env",
            other_mpirun(lane)
        );
        through_shell(lane, script, "runtime::start_up::say_how_many")
            .through(launcher.split(' ').chain([&*libraries]))
            .run()
    };
    // MPICH 5 tries to speak to Open MPI's launcher, and stops by itself. `any-mpi` does not let it
    // get that far.
    if cfg!(feature = "mpi") && lane.mpi().is_some_and(|mpi| mpi.to_string() == "MPICH 5") {
        assert_eq!(start(flags[0], 2, "exec $0").assert_failure().stdout, "");
        return;
    }
    for flags in flags {
        // The shell hides the status, so that the launcher lets every rank have its say.
        let refused = start(flags, 2, "$0; echo status $?");
        assert_eq!(refused.stdout, "status 1\nstatus 1\n", "{refused}");
        for rank in 0..2 {
            refused
                .assert_stderr(&format!("rank {rank} {LONE}"))
                .assert_stderr("Use that MPI's mpirun");
        }
    }
    if lane.mpi().is_some_and(|mpi| mpi.to_string() == "MPICH 5") {
        return;
    }
    let meant = start(flags[0], 2, "DASH_ALLOW_LONE_RANKS=on exec $0");
    assert_eq!(
        meant.assert_success().stdout,
        "1 units ran\n1 units ran\n",
        "{meant}"
    );
    start(flags[0], 1, "exec $0").assert_success();
}

fn lone_ranks_under_srun_are_told_the_flag(lane: &Lane) {
    let flag = if is_open_mpi(lane) {
        "`--mpi=pmix`"
    } else {
        "`--mpi=pmi2`"
    };
    // With `--pty` the program is itself the task that has the terminal.
    for line in [
        "exec $0",
        "SLURM_PROCID=1 $0; exit",
        "SLURM_PTY_PORT=1 SLURM_TASK_PID=$$ exec $0",
    ] {
        let outcome = through_shell(
            lane,
            &format!("{IN_A_STEP}; {line}"),
            "runtime::start_up::say_how_many",
        )
        .run();
        outcome
            .assert_failure()
            .assert_stderr("3 ranks were started")
            .assert_stderr(LONE)
            .assert_stderr(flag);
        assert_eq!(outcome.stdout, "");
    }
}

/// `clusters.rs` does the same under a real Slurm.
fn a_single_process_in_a_slurm_job_is_not_lone(lane: &Lane) {
    let files = Scratch::new();
    let batch_script = files.join("slurm_script");
    std::fs::write(&batch_script, "$1; exit").unwrap();
    let in_an_allocation = "SLURM_NTASKS=3 SLURM_PROCID=0 exec $0".to_owned();
    let in_the_shell_of_a_step =
        format!("{IN_A_STEP}; SLURM_PTY_PORT=1 SLURM_TASK_PID=$$ $0; exit");
    let submitted_from_a_step = format!("{IN_A_STEP}; exec bash {batch_script:?} $0");
    for script in [
        in_an_allocation,
        in_the_shell_of_a_step,
        submitted_from_a_step,
    ] {
        through_shell(lane, &script, "runtime::start_up::say_how_many")
            .run()
            .assert_success()
            .assert_stdout("1 units ran");
    }
}

fn a_child_of_a_rank_is_not_lone(lane: &Lane) {
    let outcome = through_shell(
        lane,
        &format!("{IN_A_STEP}; exec $0"),
        "runtime::start_up::start_a_child",
    )
    .run();
    outcome.assert_success().assert_stdout("1 units ran");
}

/// The child has all of this rank's variables, but not its leave to run alone.
fn start_a_child() -> Result<()> {
    let variables: Vec<_> = std::env::vars_os().collect();
    Builder::new().allow_lone_ranks(true).run(|_| {
        let mut child = Command::new("sh");
        child.args(["-c", "$0; exit"]).arg(std::env::current_exe()?);
        // Open MPI has since added those by which the child would take this rank's place.
        child
            .env_clear()
            .envs(variables)
            .env("TEST_PROGRAM", "runtime::start_up::say_how_many");
        assert!(child.status()?.success());
        Ok(())
    })
}

fn one_rank_of_mpirun_inside_a_slurm_step_is_not_lone(lane: &Lane) {
    through_shell(
        lane,
        &format!("{IN_A_STEP}; exec $0"),
        "runtime::start_up::say_how_many",
    )
    .run()
    .assert_success();
}

pub fn user_namespaces(_: &Lane) -> std::result::Result<(), String> {
    let status = Command::new("unshare")
        .args(["--map-current-user", "true"])
        .status();
    status
        .is_ok_and(|status| status.success())
        .then_some(())
        .ok_or("it needs user namespaces".into())
}

fn separate_user_namespaces_are_named(lane: &Lane) {
    let job = through_shell(
        lane,
        "exec unshare --map-current-user $0",
        "runtime::start_up::use_an_array",
    )
    .ranks(2);
    // The MPIs' own shared memory does not cross user namespaces either.
    let outcome = job
        .env("OMPI_MCA_btl", "tcp,self")
        .env("UCX_TLS", "tcp,self")
        .env("MPIR_CVAR_CH4_CMA_ENABLE", "0")
        .run();
    outcome
        .assert_success()
        .assert_stderr("unit 1 runs in another user namespace")
        .assert_stderr("one container");
}

/// Copies an executable, with changes.
fn copy_with(from: &Path, to: &Path, edit: impl FnOnce(&mut [u8])) {
    let mut bytes = std::fs::read(from).expect("the executable");
    edit(&mut bytes);
    // A file that this process had open for writing could still be open in a child that another
    // test is starting.
    std::fs::write(to.with_extension("draft"), bytes).expect("a copy");
    assert!(
        Command::new("install")
            .arg(to.with_extension("draft"))
            .arg(to)
            .status()
            .expect("install")
            .success()
    );
}

/// The bytes from the first `text` on.
fn from_text<'a>(bytes: &'a mut [u8], text: &[u8]) -> &'a mut [u8] {
    let start = bytes
        .windows(text.len())
        .position(|window| window == text)
        .expect("the text is in the executable");
    &mut bytes[start..]
}

/// The build ID's note from the type on: 4 bytes of type, 4 of name, then the ID.
fn note(bytes: &mut [u8]) -> &mut [u8] {
    from_text(&mut bytes[..4096], b"\x03\0\0\0GNU\0")
}

fn stripped_copy(from: &Path, to: &Path) {
    assert!(
        Command::new("strip")
            .arg(from)
            .arg("-o")
            .arg(to)
            .status()
            .expect("strip")
            .success()
    );
}

fn dash_info() -> std::path::PathBuf {
    let tests = std::env::current_exe().expect("the test binary's path");
    tests
        .ancestors()
        .nth(2)
        .expect("PROFILE/deps")
        .join("dash-info")
}

/// Three ranks, of which the last runs `last` with these variables.
fn run_two_files(lane: &Lane, others: &Path, last: &Path, variables: &str) -> Outcome {
    let script =
        format!("if [ $RANK = 2 ]; then {variables} exec {last:?}; else exec {others:?}; fi");
    through_shell(lane, &script, "").ranks(3).run()
}

fn another_build_is_an_error_and_a_copy_is_not(lane: &Lane) {
    let files = Scratch::new();
    let [copy, rebuilt] = ["copy", "rebuilt"].map(|name| files.join(name));
    stripped_copy(&dash_info(), &copy);
    copy_with(&copy, &rebuilt, |bytes| note(bytes)[8] ^= 1);
    run_two_files(lane, &dash_info(), &copy, "").assert_success();
    let refused = run_two_files(lane, &dash_info(), &rebuilt, "");
    refused
        .assert_failure()
        .assert_stderr("units 0 and 2 run different executables");
    assert!(
        refused.stderr.matches(TWO_BUILDS).count() == 1 && !refused.stdout.contains("units"),
        "{refused}"
    );
    run_two_files(
        lane,
        &dash_info(),
        &rebuilt,
        "DASH_ALLOW_DIFFERENT_EXECUTABLES=on",
    )
    .assert_success();
}

fn without_build_ids_code_and_data_are_compared(lane: &Lane) {
    let files = Scratch::new();
    let [first, copy, other] = ["first", "copy", "other"].map(|name| files.join(name));
    copy_with(&dash_info(), &first, |bytes| note(bytes)[0] = 0);
    stripped_copy(&first, &copy);
    copy_with(&copy, &other, |bytes| {
        from_text(bytes, b"usage: mpirun")[0] = b'U'
    });
    run_two_files(lane, &first, &copy, "").assert_success();
    run_two_files(lane, &first, &other, "")
        .assert_failure()
        .assert_stderr(TWO_BUILDS);
}

#[cfg(feature = "mpi")]
fn run_on_judges_the_world_and_compares_its_own_ranks(lane: &Lane) {
    let files = Scratch::new();
    let rebuilt = files.join("rebuilt");
    copy_with(&std::env::current_exe().unwrap(), &rebuilt, |bytes| {
        note(bytes)[8] ^= 1
    });
    let script = format!("if [ $RANK = 1 ]; then exec {rebuilt:?}; else exec $0; fi");
    let outcome = through_shell(lane, &script, "runtime::start_up::run_on_own_rank")
        .ranks(2)
        .run();
    assert_eq!(
        outcome.assert_success().stdout,
        "alone: Ok(()), together: Err(Mismatch)\n".repeat(2),
        "{outcome}"
    );

    let without_launcher = Lane::open(dash_system_tests::Place::Alone).expect("the lane's MPI");
    let outcome = through_shell(
        &without_launcher,
        &format!("{IN_A_STEP}; exec $0"),
        "runtime::start_up::run_on_own_rank",
    )
    .run();
    outcome.assert_stdout("alone: Err(Setting), together: Err(Setting)");
}

#[cfg(feature = "mpi")]
fn run_on_own_rank() -> Result<()> {
    use dash::mpi::{self, topology::SimpleCommunicator};
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Multiple).expect("the first start of MPI");
    let run_on = |communicator| {
        Builder::new()
            .run_on(&communicator, |ctx| ctx.barrier())
            .map_err(|error| error.kind())
    };
    println!(
        "alone: {:?}, together: {:?}",
        run_on(SimpleCommunicator::self_comm()),
        run_on(universe.world())
    );
    Ok(())
}
