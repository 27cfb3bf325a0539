//! What start-up notices about the way in which a job was started, and the cures that it offers.

use std::path::Path;
use std::process::Command;

use dash::Result;
use dash_system_tests::{Job, Lane, Scratch};

use crate::harness::Case;
use crate::settings::{exercise, is_open_mpi};

pub const CASES: &[Case] = &[
    job!(lone_ranks_under_srun_are_told_the_flag, on = [Alone]),
    job!(one_rank_of_mpirun_inside_a_slurm_step_is_not_lone, on = [OneHost], when = Lane::has_mpirun),
    job!(separate_user_namespaces_are_named, on = [OneHost], needs = user_namespaces),
    job!(another_build_is_noticed_and_a_copy_is_not),
    job!(without_build_ids_the_code_is_compared, on = [OneHost]),
    program!(use_an_array),
];

const LONE: &str = "3 ranks were started, but each runs the program alone";
const TWO_BUILDS: &str = "different executables";

/// A job whose ranks each run `script` in a shell, with their rank in `$RANK` and this test binary in `$0`.
pub fn through_shell<'a>(lane: &'a Lane, script: &str, program: &str) -> Job<'a> {
    let script = format!("RANK=${{OMPI_COMM_WORLD_RANK:-${{PMI_RANK:-$SLURM_PROCID}}}}; {script}");
    let job = lane.job("bash").args(["-c", &script]).arg(std::env::current_exe().expect("the test binary's path"));
    job.env("TEST_PROGRAM", program).env("OMPI_MCA_btl", "^ofi,openib").env("OMPI_MCA_mtl", "^ofi,psm,psm2")
}

fn use_an_array() -> Result<()> {
    dash::run(|ctx| exercise(ctx, 0))
}

fn lone_ranks_under_srun_are_told_the_flag(lane: &Lane) {
    let job = || lane.program("start_up::use_an_array").env("SLURM_STEP_NUM_TASKS", "3");
    let flag = if is_open_mpi(lane) { "`--mpi=pmix`" } else { "`--mpi=pmi2`" };
    job().env("SLURM_PROCID", "0").run().assert_success().assert_stderr(LONE).assert_stderr(flag);
    assert!(!job().env("SLURM_PROCID", "1").run().assert_success().stderr.contains(LONE));
}

fn one_rank_of_mpirun_inside_a_slurm_step_is_not_lone(lane: &Lane) {
    let script = "SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=0 exec $0";
    assert!(!through_shell(lane, script, "start_up::use_an_array").run().assert_success().stderr.contains(LONE));
}

pub fn user_namespaces(_: &Lane) -> std::result::Result<(), String> {
    let status = Command::new("unshare").args(["--map-current-user", "true"]).status();
    status.is_ok_and(|status| status.success()).then_some(()).ok_or("it needs user namespaces".into())
}

fn separate_user_namespaces_are_named(lane: &Lane) {
    let job = through_shell(lane, "exec unshare --map-current-user $0", "start_up::use_an_array").ranks(2);
    // The MPIs' own shared memory does not cross user namespaces either.
    let outcome =
        job.env("OMPI_MCA_btl", "tcp,self").env("UCX_TLS", "tcp,self").env("MPIR_CVAR_CH4_CMA_ENABLE", "0").run();
    outcome.assert_success().assert_stderr("unit 1 runs in another user namespace").assert_stderr("one container");
}

/// Copies an executable. `edit` gets its build ID's note from the type on: 4 bytes of type, 4 of name, then the ID.
fn copy_with_note(from: &Path, to: &Path, edit: fn(&mut [u8])) {
    let mut bytes = std::fs::read(from).expect("the executable");
    let start = bytes[..4096].windows(8).position(|note| note == b"\x03\0\0\0GNU\0").expect("a build ID");
    let note = &mut bytes[start..];
    edit(note);
    // A file that this process had open for writing could still be open in a child that another test is starting.
    std::fs::write(to.with_extension("draft"), bytes).expect("a copy");
    assert!(Command::new("install").arg(to.with_extension("draft")).arg(to).status().expect("install").success());
}

fn built(name: &str) -> std::path::PathBuf {
    std::env::current_exe().expect("the test binary's path").ancestors().nth(2).expect("PROFILE/deps").join(name)
}

/// The stderr of three ranks, of which the last runs `last`.
fn stderr_of(lane: &Lane, others: &Path, last: &Path) -> String {
    let script = format!("if [ $RANK = 2 ]; then exec {last:?}; else exec {others:?}; fi");
    through_shell(lane, &script, "").ranks(3).run().stderr
}

fn another_build_is_noticed_and_a_copy_is_not(lane: &Lane) {
    let (files, original) = (Scratch::new(), built("dash-info"));
    copy_with_note(&original, &files.join("copy"), |_| ());
    copy_with_note(&original, &files.join("rebuilt"), |note| note[8] ^= 1);
    assert!(!stderr_of(lane, &original, &files.join("copy")).contains(TWO_BUILDS));
    let stderr = stderr_of(lane, &original, &files.join("rebuilt"));
    assert!(stderr.matches(TWO_BUILDS).count() == 1 && stderr.contains("units 0 and 2"), "{stderr}");
}

fn without_build_ids_the_code_is_compared(lane: &Lane) {
    let files = Scratch::new();
    for (from, to) in [("dash-info", "first"), ("dash-info", "copy"), ("examples/transpose", "other")] {
        copy_with_note(&built(from), &files.join(to), |note| note[0] = 0);
    }
    assert!(!stderr_of(lane, &files.join("first"), &files.join("copy")).contains(TWO_BUILDS));
    let script = format!("cd {:?}; DASH_TIMEOUT=1 exec $([ $RANK = 0 ] && echo ./first || echo ./other)", &*files);
    through_shell(lane, &script, "").ranks(2).spawn().wait_for(TWO_BUILDS);
}
