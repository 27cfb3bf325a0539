//! What docs/clusters.md and the runtime's notices say about Slurm and core binding, under the real
//! launchers.

use std::time::Duration;

use dash::{Error, Result};
use dash_system_tests::{Job, Lane, Mpi, Outcome, Scratch};

use crate::harness::Case;

pub const CASES: &[Case] = &[
    job!(
        the_manuals_batch_script_works,
        on = [TwoHosts],
        when = Lane::is_under_slurm
    ),
    job!(
        mpirun_works_in_a_batch_job,
        on = [TwoHosts],
        when = Lane::is_under_slurm
    ),
    job!(
        a_program_without_a_launcher_runs_in_a_slurm_job,
        on = [TwoHosts],
        when = Lane::is_under_slurm
    ),
    job!(
        a_wrong_plugin_is_an_error,
        on = [TwoHosts],
        when = Lane::is_under_slurm
    ),
    job!(
        cpus_per_task_sizes_the_pool,
        on = [TwoHosts],
        when = Lane::is_under_slurm
    ),
    job!(
        srun_returns_a_failure,
        on = [TwoHosts],
        when = Lane::is_under_slurm
    ),
    job!(
        the_cures_for_a_tight_binding_work,
        on = [OneHost],
        needs = two_cores
    ),
    program!(report),
];

const LONE: &str = "would run the program alone";
const BOUND: &str = "is bound to";

/// Says where it runs. An argument makes the last unit fail in that way.
fn report() -> Result<()> {
    dash::run(|ctx| {
        let (team, info) = (ctx.team(), ctx.team().info());
        let cores = ctx.all_reduce(info.cores, usize::min)?;
        if team.unit() == 0 {
            println!(
                "{} units on {} nodes, {cores} cores, {} threads",
                team.size(),
                info.nodes,
                info.threads
            );
        }
        match std::env::args()
            .nth(1)
            .filter(|_| team.unit() + 1 == team.size())
            .as_deref()
        {
            Some("error") => Err(Error::other("planned error")),
            Some("panic") => panic!("planned panic"),
            Some("abort") => std::process::abort(),
            _ => ctx.barrier(),
        }
    })
}

fn mpi(lane: &Lane) -> &Mpi {
    lane.mpi().expect("an MPI lane")
}

fn two_cores(_: &Lane) -> std::result::Result<(), String> {
    (all_cores() >= 2)
        .then_some(())
        .ok_or("it needs two cores".into())
}

fn all_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// `report` under srun with the MPI's plug-in, and no other flags than these.
fn srun<'a>(lane: &'a Lane, flags: &str) -> Job<'a> {
    let line = format!("srun --mpi={} {flags}", mpi(lane).slurm_plugin());
    lane.program("runtime::clusters::report")
        .through(line.split_whitespace())
}

/// Submits `script` with `report` as its arguments, and waits. The outcome's stdout is the job's
/// output file.
fn sbatch(lane: &Lane, script: &str, args: &[&str]) -> Outcome {
    let files = Scratch::new();
    let [path, output] = ["job.sh", "output"].map(|name| files.join(name).display().to_string());
    std::fs::write(&path, script).unwrap();
    let job = lane
        .program("runtime::clusters::report")
        .through(["sbatch", "--wait", "--output", &output, &path]);
    let outcome = job.args(args).timeout(Duration::from_secs(180)).run();
    Outcome {
        stdout: std::fs::read_to_string(output).unwrap_or_default(),
        ..outcome
    }
}

fn the_manuals_script() -> String {
    let (_, rest) = include_str!("../../../docs/clusters.md")
        .split_once("#!/bin/bash")
        .expect("a batch script");
    format!("#!/bin/bash{}", rest.split_once("```").expect("its end").0)
}

fn the_manuals_batch_script_works(lane: &Lane) {
    let script =
        the_manuals_script().replace("--mpi=pmix", &format!("--mpi={}", mpi(lane).slurm_plugin()));
    sbatch(lane, &script, &[])
        .assert_success()
        .assert_stdout("2 units on 2 nodes, 2 cores, 2 threads");
    sbatch(lane, &script, &["error"])
        .assert_failure()
        .assert_stdout("planned error");
}

fn mpirun_works_in_a_batch_job(lane: &Lane) {
    let script = the_manuals_script();
    let (preamble, _) = script.split_once("\nsrun ").expect("an srun line");
    let flags = if mpi(lane).is_open_mpi() {
        "--allow-run-as-root --bind-to none"
    } else {
        ""
    };
    let script = format!("{preamble}\n{:?} {flags} \"$@\"\n", mpi(lane).mpirun());
    let outcome = sbatch(lane, &script, &[]);
    outcome
        .assert_success()
        .assert_stdout("2 units on 2 nodes, 2 cores, 2 threads");
    assert!(!outcome.stdout.contains(LONE), "{outcome}");
}

/// In an allocation, in a batch script that a step has submitted, and in the shell of `srun --pty`.
fn a_program_without_a_launcher_runs_in_a_slurm_job(lane: &Lane) {
    // Open MPI takes a process in a step for one of its ranks, and stops by itself.
    let unless_open_mpi = if mpi(lane).is_open_mpi() {
        "env -u SLURM_NODELIST -u SLURM_JOBID"
    } else {
        ""
    };
    let files = Scratch::new();
    // Only the first task has the terminal; the shells of the others read nothing, and end.
    let first_only = "[ $SLURM_PROCID = 0 ] || exit 0";
    let script = format!(
        "#!/bin/bash\n{first_only}\necho step of $SLURM_STEP_NUM_TASKS\n{unless_open_mpi} $1\n"
    );
    std::fs::write(files.join("job.sh"), script).unwrap();
    let run = |line: String| {
        let line = format!("cd {:?}; {line}", &*files);
        let outcome = lane
            .program("runtime::clusters::report")
            .through(["bash", "-c", &line])
            .run();
        outcome.assert_success().assert_stdout("1 units on 1 nodes");
        outcome
    };
    let two = "--ntasks=2 --overcommit --nodes=1";
    let submit = "sbatch --wait --oversubscribe --output=output job.sh $0 && cat output";
    run(format!("salloc {two} $0"));
    run(format!(
        "srun --mpi=none {two} bash -c '{first_only}; {submit}' $0"
    ))
    .assert_stdout("step of 2");
    run(format!(
        "script -qec \"srun --mpi=none {two} --pty bash job.sh $0\" /dev/null"
    ))
    .assert_stdout("step of 2");
}

/// The manual's table says what each plug-in does to each MPI.
fn a_wrong_plugin_is_an_error(lane: &Lane) {
    let start = format!("| {} |", mpi(lane));
    let row = include_str!("../../../docs/clusters.md")
        .lines()
        .find_map(|line| line.strip_prefix(&start));
    let cells: Vec<_> = row
        .expect("a row for this MPI")
        .split('|')
        .map(str::trim)
        .collect();
    for (column, plugin) in ["pmix", "pmi2", "none"].into_iter().enumerate() {
        let outcome = srun(lane, &format!("--mpi={plugin} --nodes=2 --ntasks=3")).run();
        match cells[column] {
            "works" => drop(outcome.assert_success().assert_stdout("3 units on 2 nodes")),
            "fails" => assert!(
                !outcome.assert_failure().stdout.contains("units on"),
                "{outcome}"
            ),
            "refused" => {
                assert!(
                    !outcome.assert_failure().stdout.contains("units on"),
                    "{outcome}"
                );
                outcome.assert_stderr(&format!("`--mpi={}`", mpi(lane).slurm_plugin()));
            }
            other => panic!("the manual says {other:?}"),
        }
        assert_eq!(
            outcome.stderr.matches(LONE).count(),
            if cells[column] == "refused" { 3 } else { 0 },
            "{outcome}"
        );
    }
}

fn cpus_per_task_sizes_the_pool(lane: &Lane) {
    for (nodes, cpus) in [(2, 1), (2, 2), (1, 1)] {
        let outcome = srun(
            lane,
            &format!("--nodes={nodes} --ntasks=2 --cpus-per-task={cpus}"),
        )
        .run();
        outcome.assert_success().assert_stdout(&format!(
            "2 units on {nodes} nodes, {cpus} cores, {cpus} threads"
        ));
    }
}

fn srun_returns_a_failure(lane: &Lane) {
    for (failure, says) in [
        ("error", "planned error"),
        ("panic", "planned panic"),
        ("abort", "Aborted"),
    ] {
        let outcome = srun(lane, "--nodes=2 --ntasks=3 --kill-on-bad-exit")
            .arg(failure)
            .run();
        assert_eq!(
            outcome.assert_failure().assert_stderr(says).left_running,
            0,
            "{outcome}"
        );
    }
}

/// Each cure must be in the notice, and must end it. A cure is a launcher's flag or a variable.
fn the_cures_for_a_tight_binding_work(lane: &Lane) {
    let (cause, cures): (&str, &[&str]) = match mpi(lane) {
        _ if lane.is_under_slurm() => (
            "--nodes=2 --ntasks=2 --cpus-per-task=1",
            &["--cpus-per-task=N"],
        ),
        mpi if mpi.is_intel() => (
            "I_MPI_PIN_DOMAIN=1",
            &["I_MPI_PIN=off", "I_MPI_PIN_DOMAIN=N"],
        ),
        mpi if mpi.is_open_mpi() => (
            "--bind-to hwthread",
            &["--bind-to none", "--map-by slot:PE=N"],
        ),
        _ => (
            "--bind-to hwthread",
            &["--bind-to none", "--bind-to core:N"],
        ),
    };
    let run = |settings: &[&str]| {
        let (variables, flags): (Vec<&str>, _) = settings
            .iter()
            .partition(|setting| !setting.starts_with('-'));
        let job = match lane.is_under_slurm() {
            true => srun(lane, &flags.join(" ")),
            // Of two ways to bind, mpirun takes only one.
            false => lane
                .program("runtime::clusters::report")
                .launcher_args(flags.last().into_iter().flat_map(|flag| flag.split(' '))),
        };
        let variables = variables
            .iter()
            .filter_map(|variable| variable.split_once('='));
        variables
            .fold(job.env("DASH_THREADS", "2"), |job, (name, value)| {
                job.env(name, value)
            })
            .run()
    };
    let bound = run(&[cause]);
    bound
        .assert_success()
        .assert_stdout(", 1 cores")
        .assert_stderr(BOUND);
    for cure in cures {
        bound.assert_stderr(cure);
        let cured = run(&[cause, &cure.replace("=N", "=2").replace(":N", ":2")]);
        assert!(
            !cured.assert_success().stderr.contains(BOUND) && !cured.stdout.contains(", 1 cores"),
            "{cured}"
        );
    }
}
