//! The `heat` example gives the same bytes however its run was divided.

use std::fs;
use std::path::Path;
use std::process::Command;

use dash_system_tests::{Job, Lane, Running, Scratch, Signal};

use super::python::{numpy, python, python_with};
use super::support::names_in;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    job!(stopped_on_4_and_resumed_on_3),
    job!(killed_and_restarted_on_2),
    #[cfg(feature = "hdf5")]
    job!(a_series_goes_on_after_a_kill, needs = super::python::vtk),
    job!(goes_on_without_a_rank, when = Lane::survives_failures),
    job!(
        agrees_with_numpy_and_refuses_bad_input,
        on = [Alone],
        needs = numpy
    ),
    // A rank that srun started is the child of a daemon, and cannot see the user's terminal.
    job!(
        a_terminal_gets_a_bar,
        on = [Alone, OneHost],
        when = |lane| !lane.is_under_slurm()
    ),
];

const SIZE: usize = 101;

fn heat<'a>(lane: &'a Lane, ranks: usize, steps: u64, output: &Path) -> Job<'a> {
    let job = lane.example("heat").ranks(ranks).args([
        "--size",
        &SIZE.to_string(),
        "--steps",
        &steps.to_string(),
    ]);
    job.arg("--output").arg(output)
}

fn saving<'a>(job: Job<'a>, dir: &Path) -> Job<'a> {
    job.arg("--checkpoint")
        .arg(dir.join("saves"))
        .args(["--every", "10"])
}

#[track_caller]
fn assert_as_unbroken(lane: &Lane, steps: u64, output: &Path) {
    let reference = output.with_file_name("unbroken.npy");
    heat(lane, 1, steps, &reference).run().assert_success();
    assert!(
        fs::read(output).unwrap() == fs::read(reference).unwrap(),
        "the outputs differ"
    );
}

fn stopped_on_4_and_resumed_on_3(lane: &Lane) {
    let dir = Scratch::new();
    let output = dir.join("out.npy");
    assert!(
        !saving(heat(lane, 4, 45, &output), &dir)
            .run()
            .assert_success()
            .stdout
            .contains("resumed_at")
    );
    saving(heat(lane, 3, 120, &output), &dir)
        .run()
        .assert_success()
        .assert_stdout("resumed_at 40\n");
    assert_as_unbroken(lane, 120, &output);
}

/// Kills a rank once another checkpoint has been published, and returns the number of the newest.
#[track_caller]
fn kill_after_a_save(job: &mut Running, dir: &Path, rank: usize) -> u64 {
    let saves = dir.join("saves");
    let number = |name: String| name.strip_prefix("checkpoint-")?.parse().ok();
    let newest = || {
        if saves.exists() {
            names_in(&saves)
                .into_iter()
                .filter_map(number)
                .max()
                .unwrap_or(0)
        } else {
            0
        }
    };
    let before: u64 = newest();
    assert!(
        job.wait_until(|_| newest() > before) && job.signal(rank, Signal::Kill),
        "{}",
        job.outcome()
    );
    newest()
}

fn killed_and_restarted_on_2(lane: &Lane) {
    let dir = Scratch::new();
    let output = dir.join("out.npy");
    let mut job = saving(heat(lane, 3, u64::MAX, &output), &dir).spawn();
    let steps = 10 * kill_after_a_save(&mut job, &dir, 1) + 105;
    job.finish().assert_failure();
    saving(heat(lane, 2, steps, &output), &dir)
        .run()
        .assert_success()
        .assert_stdout("resumed_at");
    assert_as_unbroken(lane, steps, &output);
}

#[cfg(feature = "hdf5")]
fn a_series_goes_on_after_a_kill(lane: &Lane) {
    const AS_UNBROKEN: &str = "
import h5py, numpy as np, sys
ours, unbroken = (h5py.File(name)['frames'] for name in ('run.h5', 'unbroken.h5'))
assert [frame.attrs['step'] for frame in ours.values()] == list(range(10, int(sys.argv[1]) + 1, \
                               10))
assert all(np.array_equal(ours[name]['temperature'], frame['temperature']) for name, frame in \
                               unbroken.items())
assert np.array_equal(list(ours.values())[-1]['temperature'], np.load('out.npy'))
";
    let dir = Scratch::new();
    let run = |ranks, steps, name| {
        heat(lane, ranks, steps, &dir.join("out.npy"))
            .arg("--series")
            .arg(dir.join(name))
    };
    let mut job = saving(run(3, u64::MAX, "run.h5"), &dir).spawn();
    kill_after_a_save(&mut job, &dir, 1);
    job.finish().assert_failure();
    let frames = dash::run_in_process(1, |ctx| {
        dash::io::Series::repair(dir.join("run.h5"))?;
        dash::io::Series::new(dir.join("run.h5")).frames(ctx)
    });
    let steps = frames.unwrap()[0].last().unwrap().0 + 30;
    // The newest checkpoint is lost, so steps are repeated.
    let saves = names_in(&dir.join("saves"))
        .into_iter()
        .filter(|name| name.starts_with("checkpoint"));
    fs::remove_dir_all(dir.join("saves").join(saves.max().unwrap())).unwrap();
    run(1, steps, "unbroken.h5")
        .args(["--every", "10"])
        .run()
        .assert_success();
    saving(run(2, steps, "run.h5"), &dir).run().assert_success();
    python("h5py", AS_UNBROKEN, &dir, &[&steps.to_string()]).unwrap();
    super::series::viewers::in_vtk(&dir, &["counting", "run.h5"]).unwrap();
}

fn goes_on_without_a_rank(lane: &Lane) {
    const STEPS: u64 = 1500;
    let dir = Scratch::new();
    let output = dir.join("out.npy");
    let mut job = saving(heat(lane, 4, STEPS, &output), &dir)
        .fault_tolerant()
        .spawn();
    kill_after_a_save(&mut job, &dir, 0);
    job.wait_for("resumed_at");
    kill_after_a_save(&mut job, &dir, 3);
    job.finish().assert_success().assert_stdout("units 2\n");
    assert_as_unbroken(lane, STEPS, &output);
}

const IN_NUMPY: &str = "
import numpy as np
n = 101
i, j = np.indices((n, n))
plate = np.where((3 * i - 2 * n) ** 2 + (3 * j - n) ** 2 < (n // 2) ** 2, 100.0, 0.0)
for _ in range(30):
    p = np.pad(plate, 1)
    p[0] = 100.0
    plate = plate + 0.2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4.0 * plate)
assert np.array_equal(np.load('out.npy'), plate)
";

fn agrees_with_numpy_and_refuses_bad_input(lane: &Lane) {
    let dir = Scratch::new();
    let (output, picture) = (dir.join("out.npy"), dir.join("out.png"));
    saving(heat(lane, 1, 30, &output), &dir)
        .arg("--png")
        .arg(&picture)
        .run()
        .assert_success();
    python("numpy", IN_NUMPY, &dir, &[]).unwrap();
    assert_eq!(
        fs::read(picture).unwrap()[12..24],
        *b"IHDR\0\0\0\x65\0\0\0\x65"
    );

    saving(heat(lane, 1, 20, &output), &dir)
        .run()
        .assert_failure()
        .assert_stderr("already at step 30");
    let smaller = lane.example("heat").args(["--size", "50", "--steps", "40"]);
    saving(smaller, &dir)
        .run()
        .assert_failure()
        .assert_stderr("[101, 101]");
    heat(lane, 1, 20, &output)
        .args(["--every", "5"])
        .run()
        .assert_failure()
        .assert_stderr("--checkpoint");
}

fn a_terminal_gets_a_bar(lane: &Lane) {
    const ON_A_TERMINAL: &str =
        "import pty, sys; pty.spawn(['timeout', '--foreground', '60'] + sys.argv[1:])";
    let dir = Scratch::new();
    let job = heat(lane, 2, 10, &dir.join("out.npy"));
    assert!(!job.run().assert_success().stderr.contains('%'));

    let plain = job.command();
    let mut wrapped = Command::new(python_with("pty").unwrap());
    wrapped
        .args(["-c", ON_A_TERMINAL])
        .arg(plain.get_program())
        .args(plain.get_args());
    let output = wrapped
        .envs(
            plain
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        )
        .output()
        .unwrap();
    let screen = String::from_utf8_lossy(&output.stdout);
    assert!(
        screen.contains("solving [#")
            && screen.contains("writing [#")
            && screen.contains("#] 100%"),
        "{output:?}"
    );
}
