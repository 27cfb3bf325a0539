//! The examples as whole jobs at small sizes, judged here by the published values.

use dash_system_tests::{Lane, Outcome, Place, Scratch};

use crate::harness::Case;
use crate::io::python::{numpy, python};

pub const CASES: &[Case] = &[
    job!(threaded_search, on = [InProcess, OneHost, TwoHosts]),
    job!(query_server, on = [InProcess, OneHost, TwoHosts, ManyHosts]),
    job!(npb_ep),
    job!(npb_is, on = [Alone, OneHost, TwoHosts]),
    job!(npb_cg, on = [Alone, OneHost, TwoHosts]),
    job!(graph, on = [InProcess, OneHost, TwoHosts]),
    job!(sparse_cg, on = [InProcess, OneHost, TwoHosts]),
    job!(
        grid_codes_have_the_same_bits_everywhere,
        on = [OneHost, ManyHosts]
    ),
    #[cfg(feature = "fft")]
    job!(npb_ft, on = [OneHost, ManyHosts]),
    job!(random_access),
    job!(stencil, on = [Alone, OneHost, TwoHosts]),
    job!(transpose, on = [Alone, OneHost, TwoHosts]),
    job!(word_count, on = [Alone, OneHost, TwoHosts]),
    job!(word_count_knows_accents, on = [InProcess, OneHost]),
    job!(wavefront, on = [Alone, OneHost, TwoHosts]),
    job!(summary, on = [InProcess, OneHost, TwoHosts], needs = numpy),
    job!(bad_arguments_are_explained, on = [InProcess]),
];

/// Runs an example on one host, or on two, with that one's number of ranks. The counts vary from
/// example to example, as each job costs a start of MPI.
fn run(lane: &Lane, example: &str, [one_host, two_hosts]: [usize; 2], args: &[&str]) -> Outcome {
    let ranks = if lane.place() == Place::TwoHosts {
        two_hosts
    } else {
        one_host
    };
    let outcome = lane.example(example).ranks(ranks).args(args).run();
    outcome.assert_success();
    outcome
}

#[track_caller]
pub fn value<'a>(outcome: &'a Outcome, name: &str) -> &'a str {
    let value = outcome
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no line {name:?} in:\n{}", outcome.stdout))
}

#[track_caller]
pub fn assert_close(outcome: &Outcome, name: &str, published: f64, tolerance: f64) {
    let ours: f64 = value(outcome, name).parse().unwrap();
    assert!(
        (ours / published - 1.0).abs() <= tolerance,
        "{name} is {ours}, not {published}"
    );
}

fn threaded_search(lane: &Lane) {
    let outcome = run(lane, "threaded_search", [4, 3], &["100000", "4", "20"]);
    assert_eq!(
        (value(&outcome, "verified"), value(&outcome, "searches")),
        ("true", "80")
    );
}

fn query_server(lane: &Lane) {
    let three_hosts = (lane.place() == Place::ManyHosts).then(|| lane.on_hosts("1,2,1").unwrap());
    let outcome = run(
        three_hosts.as_ref().unwrap_or(lane),
        "query_server",
        [4, 3],
        &["203"],
    );
    assert_eq!(
        (value(&outcome, "answered"), value(&outcome, "wrong")),
        ("203", "0")
    );
}

fn npb_ep(lane: &Lane) {
    let outcome = run(lane, "npb_ep", [3, 2], &["S"]);
    assert_close(&outcome, "sx", -3247.83465203474, 1e-8);
    assert_close(&outcome, "sy", -6958.407078382297, 1e-8);
    assert_eq!(value(&outcome, "pairs"), "13176389");
}

fn npb_is(lane: &Lane) {
    let outcome = run(lane, "npb_is", [4, 3], &["S"]);
    assert_eq!(
        (value(&outcome, "ranks"), value(&outcome, "sorted")),
        ("10 28 356 64907 65453", "true")
    );
}

fn npb_cg(lane: &Lane) {
    assert_close(
        &run(lane, "npb_cg", [3, 2], &["S"]),
        "zeta",
        8.5971775078648,
        1e-10,
    );
}

fn graph(lane: &Lane) {
    let scratch = Scratch::new();
    let path = scratch.join("graph.mtx");
    // A path through 40 of the vertices, in scattered order; an edge with a loop; and 8 vertices
    // alone.
    let edges = (0..39)
        .map(|step| [step * 7 % 40, (step + 1) * 7 % 40])
        .chain([[45, 41], [41, 41]]);
    let lines = String::from_iter(edges.map(|[a, b]| format!("{} {} 0\n", a + 1, b + 1)));
    std::fs::write(
        &path,
        format!("%%MatrixMarket matrix coordinate integer general\n50 50 41\n{lines}"),
    )
    .unwrap();
    run(lane, "graph", [3, 4], &[path.to_str().unwrap(), "7"])
        .assert_stdout("reached 40\ndepth 38\nlevel_sum 742\ncomponents 10\n");
    if lane.place() == Place::InProcess {
        run(lane, "graph", [1, 1], &[path.to_str().unwrap(), "49"])
            .assert_stdout("reached 1\ndepth 0\nlevel_sum 0\n");
        assert_eq!(
            run(lane, "graph", [1, 1], &["rmat:9"]).stdout,
            run(lane, "graph", [5, 5], &["rmat:9"]).stdout
        );
    }
}

fn sparse_cg(lane: &Lane) {
    let scratch = Scratch::new();
    let path = scratch.join("laplacian.mtx");
    let lines = String::from_iter((2..=60).map(|i| format!("{i} {i} 2\n{i} {} -1\n", i - 1)));
    std::fs::write(
        &path,
        format!("%%MatrixMarket matrix coordinate real symmetric\n60 60 119\n1 1 2\n{lines}"),
    )
    .unwrap();
    // The right-hand side is symmetric, so it has a part in only 30 of the eigenvectors.
    let outcome = run(lane, "sparse_cg", [4, 3], &[path.to_str().unwrap()]);
    outcome.assert_stdout("rows 60\nnonzeros 178\niterations 30\n");
    assert!(value(&outcome, "max_error").parse::<f64>().unwrap() < 1e-10);
}

/// Runs an example on one rank, and then on three hosts or on some more of one, with two threads a
/// rank.
pub fn alone_and_together(lane: &Lane, example: &str, ranks: usize, args: &[&str]) -> [Outcome; 2] {
    let three_hosts = (lane.place() == Place::ManyHosts).then(|| lane.on_hosts("2,1,3").unwrap());
    let one_host = Lane::open(Place::OneHost).unwrap();
    let together = three_hosts.as_ref().map_or_else(
        || lane.example(example).ranks(ranks),
        |hosts| hosts.example(example).ranks(6),
    );
    let jobs = [
        one_host.example(example).ranks(1),
        together.env("DASH_THREADS", "2"),
    ]
    .map(|job| job.args(args).spawn());
    jobs.map(|job| job.finish()).map(|outcome| {
        outcome.assert_success();
        outcome
    })
}

fn grid_codes_have_the_same_bits_everywhere(lane: &Lane) {
    for (example, ranks, args) in [
        ("poisson", 5, &["15"][..]),
        ("shallow_water", 4, &["37", "20"]),
        ("particles", 3, &["13", "30"]),
    ] {
        let [alone, together] = alone_and_together(lane, example, ranks, args);
        assert!(
            !alone.stdout.is_empty() && alone.stdout == together.stdout,
            "{}{}",
            alone.stdout,
            together.stdout
        );
    }
}

#[cfg(feature = "fft")]
fn npb_ft(lane: &Lane) {
    for outcome in alone_and_together(lane, "npb_ft", 2, &["S"]) {
        assert_close(&outcome, "checksum_re", 554.2683411902, 1e-12);
        assert_close(&outcome, "checksum_im", 493.2597244941, 1e-12);
    }
}

fn random_access(lane: &Lane) {
    let outcome = run(lane, "random_access", [1, 3], &["10"]);
    assert_eq!(
        (
            value(&outcome, "errors"),
            value(&outcome, "checksum").parse()
        ),
        ("0", Ok(0xc619_840d_943d_e51f_u64))
    );
}

fn stencil(lane: &Lane) {
    assert_eq!(
        value(&run(lane, "stencil", [3, 4], &["101", "5"]), "errors"),
        "0"
    );
}

fn transpose(lane: &Lane) {
    assert_eq!(
        value(&run(lane, "transpose", [2, 4], &["101", "5"]), "errors"),
        "0"
    );
}

fn word_count(lane: &Lane) {
    let scratch = Scratch::new();
    let path = scratch.join("text");
    // The long word is longer than a unit's share of the file.
    let text = format!(
        "The cat, the DOG;\r\nthe Éclair—éclair {} cat 42",
        "z".repeat(60)
    );
    std::fs::write(&path, [b"\xff", text.as_bytes()].concat()).unwrap();
    run(lane, "word_count", [4, 3], &[path.to_str().unwrap(), "4"])
        .assert_stdout("words 10\ndistinct 6\ntop the 3\ntop cat 2\ntop éclair 2\ntop 42 1\n");
}

fn word_count_knows_accents(lane: &Lane) {
    let scratch = Scratch::new();
    let path = scratch.join("text");
    // After a byte-order mark: composed and decomposed twice, a word with a mark inside, and a
    // heart with a selector.
    let text = "\u{feff}caf\u{e9} CAFE\u{301} \u{d55c} \u{1112}\u{1161}\u{11ab} \
                \u{915}\u{94d}\u{92f}\u{93e} \u{2764}\u{fe0f}";
    std::fs::write(&path, text).unwrap();
    run(lane, "word_count", [2, 2], &[path.to_str().unwrap(), "2"])
        .assert_stdout("words 5\ndistinct 3\ntop caf\u{e9} 2\ntop \u{d55c} 2\n");
    if lane.place() == Place::InProcess {
        std::fs::write(&path, b"\xff\xfeh\0i\0").unwrap();
        lane.example("word_count")
            .args([path.to_str().unwrap()])
            .run()
            .assert_failure()
            .assert_stderr("UTF-16");
    }
}

fn wavefront(lane: &Lane) {
    // In the first job, the last rank has no column.
    let columns = if lane.place() == Place::TwoHosts {
        50
    } else {
        4
    };
    let outcome = run(
        lane,
        "wavefront",
        [4, 3],
        &["75", &columns.to_string(), "3"],
    );
    assert_eq!(
        value(&outcome, "corner"),
        (3 * (75 + columns - 2)).to_string()
    );
}

const SUMMARIZE: &str = "
import sys, numpy as np
kind = sys.argv[1]
a = (np.random.default_rng(5).normal(size=(53, 38)) * 40).astype(kind)
if kind == 'i8':
    a[:12, 3] += 2**60 + np.arange(12) * 2**50
if kind == 'f8':
    a[7, 9] = a[30, 2] = np.nan
np.save('data.npy', np.asfortranarray(a) if kind == 'f4' else a)
mean = lambda axis: a.astype('f8').mean(axis).argmax()
figures = np.median(a.astype('f8')), len(np.unique(a)), np.sort(a, None)[-10].item(), mean(1), mean(0)
open('expected', 'w').write(' '.join(map(str, figures)))
";

fn summary(lane: &Lane) {
    let kinds: &[&str] = match lane.place() {
        Place::InProcess => &["f2", "f4", "f8", "i1", ">u2", "i8"],
        Place::OneHost => &["f8"],
        _ => &["f4"],
    };
    let scratch = Scratch::new();
    let file = scratch.join("data.npy");
    for kind in kinds {
        python("numpy", SUMMARIZE, file.parent().unwrap(), &[kind]).unwrap();
        let outcome = run(lane, "summary", [3, 4], &[file.to_str().unwrap()]);
        let expected = std::fs::read_to_string(scratch.join("expected")).unwrap();
        let names = [
            "median",
            "distinct",
            "tenth_largest",
            "best_row",
            "best_column",
        ];
        for (name, theirs) in names.into_iter().zip(expected.split(' ')) {
            let ours = value(&outcome, name);
            let as_float = |text: &str| text.parse::<f64>().unwrap().to_string();
            assert_eq!(as_float(ours), as_float(theirs), "{name} of {kind}");
            assert!(
                theirs.parse::<i64>().is_err() || ours == theirs,
                "{name} of {kind}"
            );
        }
    }
}

fn bad_arguments_are_explained(lane: &Lane) {
    let refusals: [(&str, &[&str], &str); 8] = [
        ("graph", &["rmat:3", "8"], "a vertex as SOURCE"),
        ("sparse_cg", &[], "name a Matrix Market file"),
        ("npb_ep", &["Z"], "S, W or A"),
        ("stencil", &["4"], "at least 5"),
        ("transpose", &["8", "1", "1"], "too many arguments"),
        ("random_access", &["64"], "Usage: random_access"),
        ("word_count", &[], "name a text file"),
        ("word_count", &["no-such-file"], "cannot read no-such-file"),
    ];
    for (example, args, says) in refusals {
        lane.example(example)
            .args(args)
            .run()
            .assert_failure()
            .assert_stderr(says);
    }
}
