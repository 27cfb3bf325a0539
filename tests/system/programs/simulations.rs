//! The simulation examples as whole jobs, judged by published values and closed forms.

use dash_system_tests::{Lane, Outcome, Scratch};

use super::workloads::{alone_and_together, assert_close, value};
use crate::harness::Case;

pub const CASES: &[Case] = &[
    job!(all_three_agree_with_one_rank, on = [OneHost, ManyHosts]),
    job!(all_three_agree_on_one_to_six_units, on = [InProcess]),
    job!(molecules_has_the_published_values, on = [InProcess]),
    job!(molecules_resumes_on_other_units, on = [InProcess]),
    job!(bad_arguments_are_explained, on = [InProcess]),
    #[cfg(feature = "hdf5")]
    job!(
        vtk_shows_the_results,
        on = [InProcess],
        needs = crate::io::python::vtk
    ),
];

const SMALL_RUNS: [(&str, &[&str]); 3] = [
    ("molecules", &["7", "40", "--drops"]),
    ("finite_elements", &["8"]),
    ("channel", &["4"]),
];

fn run(lane: &Lane, example: &str, ranks: usize, args: &[&str]) -> Outcome {
    let outcome = lane.example(example).ranks(ranks).args(args).run();
    outcome.assert_success();
    outcome
}

/// Forces are added up in another order on other units.
fn assert_same_liquid(outcome: &Outcome, reference: &Outcome) {
    for name in ["temperature", "energy", "pressure"] {
        assert_close(outcome, name, value(reference, name).parse().unwrap(), 1e-9);
    }
}

fn judge(example: &str, alone: &Outcome, together: &Outcome) {
    match example {
        "molecules" => {
            assert_close(together, "imbalance", 1.0, 0.1);
            return assert_same_liquid(together, alone);
        }
        "finite_elements" => {
            assert_close(together, "centre", 1.0 / 6.0, 1e-10);
            assert_close(together, "probe", 0.466756140037, 1e-10);
        }
        _ => assert_close(together, "peak_over_mean", 1.5 * 16.0 / 18.0, 1e-5),
    }
    assert_eq!(together.stdout, alone.stdout);
}

fn all_three_agree_with_one_rank(lane: &Lane) {
    for ((example, args), ranks) in SMALL_RUNS.into_iter().zip([5, 3, 2]) {
        let [alone, together] = alone_and_together(lane, example, ranks, args);
        judge(example, &alone, &together);
    }
}

fn all_three_agree_on_one_to_six_units(lane: &Lane) {
    for (example, args) in SMALL_RUNS {
        let alone = run(lane, example, 1, args);
        for units in 2..=6 {
            judge(example, &alone, &run(lane, example, units, args));
        }
    }
    // The reach is longer than this cube's side.
    let [alone, together] = [1, 6].map(|units| run(lane, "molecules", units, &["1", "40"]));
    assert_same_liquid(&together, &alone);
}

fn molecules_has_the_published_values(lane: &Lane) {
    let published = [
        ("0", [1.44, -6.773368, -5.019973]),
        ("100", [0.7208599, -5.701261, 0.5236926]),
    ];
    for (steps, values) in published {
        let outcome = run(lane, "molecules", 3, &["10", steps]);
        for (name, published) in ["temperature", "energy", "pressure"]
            .into_iter()
            .zip(values)
        {
            assert_close(&outcome, name, published, 2e-7);
        }
    }
}

fn molecules_resumes_on_other_units(lane: &Lane) {
    let scratch = Scratch::new();
    let saves = scratch.join("saves");
    let args = |steps| {
        [
            "3",
            steps,
            "--every",
            "20",
            "--checkpoint",
            saves.to_str().unwrap(),
        ]
    };
    run(lane, "molecules", 2, &args("30"));
    let resumed = run(lane, "molecules", 3, &args("50"));
    assert_eq!(value(&resumed, "resumed_at"), "20");
    assert_same_liquid(&resumed, &run(lane, "molecules", 1, &["3", "50"]));
}

fn bad_arguments_are_explained(lane: &Lane) {
    let refusals: [(&str, &[&str], &str); 5] = [
        ("molecules", &["2", "1", "--every", "7"], "a multiple of 20"),
        ("molecules", &["2", "1", "--checkpoint"], "needs a value"),
        ("molecules", &["2", "1", "--fast"], "unknown argument"),
        ("finite_elements", &["6"], "a multiple of 4"),
        ("channel", &["3"], "an even number"),
    ];
    for (example, args, says) in refusals {
        lane.example(example)
            .args(args)
            .run()
            .assert_failure()
            .assert_stderr(says);
    }
}

#[cfg(feature = "hdf5")]
fn vtk_shows_the_results(lane: &Lane) {
    let scratch = Scratch::new();
    let runs: [(&str, &[&str]); 3] = [
        ("molecules", &["3", "40", "--every", "20"]),
        ("finite_elements", &["4"]),
        ("channel", &["4"]),
    ];
    for (example, args) in runs {
        let path = scratch.join(format!("{example}.h5"));
        run(
            lane,
            example,
            3,
            &[args, &["--series", path.to_str().unwrap()]].concat(),
        );
    }
    crate::io::python::python("vtkmodules", include_str!("simulations.py"), &scratch, &[]).unwrap();
}
