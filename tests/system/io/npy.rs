//! `.npy` files: against NumPy itself, and against their own bytes for any distribution.

use std::path::Path;
use std::sync::Mutex;

use dash::io::Npy;
use dash::{Context, Distribution, ErrorKind, Matrix, NArray, Result};
use dash_system_tests::{Lane, Scratch};

use super::python::{numpy, python};
use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(agrees_with_numpy, units = [3], needs = numpy),
    case!(any_distribution_gives_the_same_bytes, units = [1, 3, 4]),
    case!(
        padded_arrays_are_saved_without_their_ghosts,
        units = [1, 2, 4]
    ),
    case!(uneven_file, units = [2]),
    case!(threads_use_files_at_once, units = [3]),
    case!(progress_rises_to_the_total, units = [1, 3]),
    job!(threaded_search_takes_a_file, on = [OneHost], needs = numpy),
];

fn padded_arrays_are_saved_without_their_ghosts(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        // Long rows are read in place. With two units, a padded row of the third is as long as a
        // row of the file.
        for (shape, axis) in [([5, 7], 0), ([4, 5000], 0), ([3, 4], 1)] {
            let grid = std::array::from_fn(|n| if n == axis { ctx.team().size() } else { 1 });
            let pattern = dash::Pattern::with_grid(shape, Distribution::Balanced, grid)?;
            let new = |id| {
                dash::Padded::<u32, 2>::new(
                    ctx.team(),
                    id,
                    pattern.clone(),
                    [1, 1],
                    dash::Border::Fixed(9),
                )
            };
            let (mut a, mut b, mut c, file) =
                (new("a")?, new("b")?, new("c")?, Npy::new(dir.join("a.npy")));
            dash::generate(ctx, &mut a, |[i, j]| (i * shape[1] + j) as u32)?;
            file.write_range(ctx, &a.exchange(ctx)?)?;
            assert!(
                file.read::<u32, 2, [usize; 2]>(ctx, "plain")?
                    .to_vec(ctx)?
                    .into_iter()
                    .eq(0..pattern.len() as u32)
            );
            file.read_into_range(ctx, &mut b)?;
            let store = dash::io::Checkpoints::new(dir.join("saved"));
            store.save(ctx, dash::io::Snapshot::new().range("b", &b))?;
            store
                .latest(ctx)?
                .unwrap()
                .read_into_range(ctx, "b", &mut c)?;
            assert!(dash::equal(ctx, &a, &c)?);
            #[cfg(feature = "hdf5")]
            {
                let file = dash::io::Hdf5::new(dir.join("a.h5"), "a");
                dash::fill(ctx, &mut c, 0)?;
                file.write_range(ctx, &a)
                    .and_then(|()| file.read_into_range(ctx, &mut c))?;
                assert!(dash::equal(ctx, &a, &c)?);
            }
        }
        Ok(())
    })
}

const SCRIPT: &str = include_str!("with_numpy.py");

fn agrees_with_numpy(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let file = |name: &str| Npy::new(dir.join(format!("{name}.npy")));
        once(ctx, || python("numpy", SCRIPT, dir, &["write"]))?;

        for (version, distribution) in (1..=3).zip(DISTRIBUTIONS) {
            for form in ["little-C", "little-F", "big-C", "big-F"] {
                let mut cube = zeroed(ctx, "cube", [5, 7, 9], distribution)?;
                file(&format!("v{version}-{form}"))
                    .buffer_bytes(100 * version * version)
                    .read_into(ctx, &mut cube)?;
                assert_numbered(&cube, |i| (i % 100) as f64);
                file("ours-cube").write(ctx, &cube)?;
            }
        }
        macro_rules! copy {
            ($($name:literal $t:ty),*) => {$(
                let line = file($name).read::<$t, 1, usize>(ctx, $name)?;
                assert_numbered(&line, |i| (i % 100) as $t);
                file(concat!("ours-", $name)).write(ctx, &line)?;
            )*};
        }
        copy!("i1" i8, "i2" i16, "i4" i32, "i8" i64, "u1" u8, "u2" u16, "u4" u32, "u8" u64, "f4" f32, "f8" f64);
        assert_numbered(
            &file("wide")
                .buffer_bytes(4096)
                .read::<i32, 2, [usize; 2]>(ctx, "wide")?,
            |i| (i % 100) as i32,
        );
        for name in ["v1-big-C", "v1-big-F"] {
            for (buffer, distribution) in [1 << 20, 600, 8].into_iter().zip(DISTRIBUTIONS) {
                let mut flat = zeroed(ctx, "flat", [5 * 7 * 9], distribution)?;
                file(name)
                    .flattened()
                    .buffer_bytes(buffer)
                    .read_into(ctx, &mut flat)?;
                assert_numbered(&flat, |i| (i % 100) as f64);
            }
            let rows = file(name)
                .flattened()
                .read::<[f64; 9], 1, usize>(ctx, "rows")?;
            assert_eq!(rows.len(), 5 * 7);
            assert_numbered(&rows, |i| {
                std::array::from_fn(|k| ((9 * i + k) % 100) as f64)
            });
        }
        let part = file("v1-big-F")
            .flattened()
            .part(3..9)
            .read::<f64, 1, usize>(ctx, "part");
        assert_fails(
            ctx,
            part,
            ErrorKind::Format,
            &["Fortran order", "`flattened`"],
        )?;
        assert_numbered(
            &file("scalar").read::<f64, 1, usize>(ctx, "scalar")?,
            |_| 7.5,
        );
        let empty: Matrix<f32> = file("empty").read(ctx, "empty")?;
        assert_eq!(empty.shape(), [4, 0]);
        file("ours-empty").write(ctx, &empty)?;
        let mut triples = zeroed(ctx, "triples", [10], Distribution::Cyclic)?;
        number(&mut triples, |i| [i as u16; 3]);
        file("ours-triples").write(ctx, &triples)?;
        assert_numbered(
            &file("ours-triples").read::<[u16; 3], 1, usize>(ctx, "again")?,
            |i| [i as u16; 3],
        );

        assert_fails(
            ctx,
            file("complex").read::<f64, 1, usize>(ctx, "a"),
            ErrorKind::Format,
            &["Complex<f64>", "are f64"],
        )?;
        assert_fails(
            ctx,
            file("records").read::<f64, 1, usize>(ctx, "a"),
            ErrorKind::Format,
            &["b: i32", "are f64"],
        )?;
        assert_fails(
            ctx,
            Npy::new(dir.join("archive.npz")).info(ctx),
            ErrorKind::Format,
            &[".npz"],
        )?;
        once(ctx, || python("numpy", SCRIPT, dir, &["check"]))
    })
}

/// The same seeded choices on every unit.
struct Dice(u64);

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        choices[(self.0 >> 33) as usize % choices.len()]
    }
}

fn any_distribution_gives_the_same_bytes(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let mut dice = Dice(ctx.team().size() as u64);
        for _ in 0..6 {
            round_trip(ctx, dir, [dice.pick(&[0, 1, 2, 97, 30_000])], &mut dice)?;
            round_trip(
                ctx,
                dir,
                [
                    dice.pick(&[0, 1, 5]),
                    dice.pick(&[2, 7]),
                    dice.pick(&[1, 11, 900]),
                ],
                &mut dice,
            )?;
        }
        Ok(())
    })
}

fn round_trip<const N: usize>(
    ctx: &Context,
    dir: &Path,
    shape: [usize; N],
    dice: &mut Dice,
) -> Result<()> {
    use Distribution::{BlockCyclic, Blocked, Cyclic, Whole};
    let (path, len) = (dir.join("a.npy"), shape.iter().product::<usize>());
    let file = Npy::new(&path).buffer_bytes(dice.pick(&[len / 7, len + 5, 1 << 20]));
    let mut distribution = || {
        [(); N].map(|()| dice.pick(&[Blocked, Cyclic, BlockCyclic(4), BlockCyclic(5000), Whole]))
    };
    let value = |i: usize| (i as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);

    let mut written = NArray::with_distribution(ctx.team(), "written", shape, distribution())?;
    number(&mut written, value);
    file.write(ctx, &written)?;
    let serial: Vec<u8> = (0..len).flat_map(|i| value(i).to_ne_bytes()).collect();
    assert!(
        std::fs::read(&path)?[128..] == serial,
        "{}",
        written.pattern()
    );

    let mut read = NArray::with_distribution(ctx.team(), "read", shape, distribution())?;
    file.read_into(ctx, &mut read)?;
    assert_numbered(&read, value);
    assert_eq!(names_in(dir), ["a.npy"]);
    Ok(())
}

fn uneven_file(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let mut matrix = Matrix::new(ctx.team(), "uneven", [201, 15_000])?;
        number(&mut matrix, |i| i as u32);
        let file = Npy::new(dir.join("uneven.npy"));
        file.write(ctx, &matrix)?;
        assert!(file.read::<u32, 2, [usize; 2]>(ctx, "again")?.local() == matrix.local());
        Ok(())
    })
}

fn threads_use_files_at_once(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let team = ctx.team();
        let work = |thread: usize| {
            let ctx = team.context(("files", thread))?;
            let mut array = zeroed(
                &ctx,
                &format!("own {thread}"),
                [1000 + thread],
                DISTRIBUTIONS[thread % 3],
            )?;
            number(&mut array, |i| i as u64);
            let file = Npy::new(dir.join(format!("{thread}.npy")));
            file.write(&ctx, &array)?;
            let again = file.read::<u64, 1, usize>(&ctx, ("again", thread))?;
            assert_eq!(again.len(), 1000 + thread);
            assert_numbered(&again, |i| i as u64);
            Ok(())
        };
        dash::thread::scope(|scope| {
            let threads: Vec<_> = (0..4)
                .map(|t| scope.spawn(move || work((t + team.unit()) % 4)))
                .collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap())
        })
    })
}

fn progress_rises_to_the_total(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        for distribution in DISTRIBUTIONS {
            let mut array = zeroed::<u32, 1>(ctx, "a", [3000], distribution)?;
            let reports = Mutex::new(Vec::new());
            let file = Npy::new(dir.join("a.npy"))
                .buffer_bytes(128)
                .on_progress(|p| reports.lock().unwrap().push(p));
            let judge = |()| {
                let seen = std::mem::take(&mut *reports.lock().unwrap());
                assert!(
                    seen.is_sorted_by_key(|p| p.done) && seen.iter().all(|p| p.total == 12_000),
                    "{seen:?}"
                );
                assert!(
                    seen[0].done < 6000 && seen.last().unwrap().done == 12_000,
                    "{seen:?}"
                );
            };
            file.write(ctx, &array).map(judge)?;
            file.read_into(ctx, &mut array).map(judge)?;
        }
        Ok(())
    })
}

fn threaded_search_takes_a_file(lane: &Lane) {
    let dir = Scratch::new();
    python("numpy", SCRIPT, &dir, &["write"]).unwrap();
    let search = |name: &str| {
        lane.example("threaded_search")
            .ranks(3)
            .arg(dir.join(name))
            .args(["3", "10"])
            .run()
    };
    search("wide.npy")
        .assert_success()
        .assert_stdout("elements 20167\n")
        .assert_stdout("verified true");
    search("complex.npy")
        .assert_failure()
        .assert_stderr("Complex<f64>");
}
