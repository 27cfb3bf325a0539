//! What NFS and Lustre demand: cached look-ups, whole pages for each host, and no `flock`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use dash::io::{Checkpoints, Npy, Snapshot, Storable};
use dash::{Array, Context, Distribution, ErrorKind, Result};
use dash_system_tests::{Job, Lane, Scratch};

use super::support::*;
use super::views::{CachingMount, bindfs, working_in};
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(what_was_written_reads_at_once, units = [2], needs = bindfs),
    case!(
        elements_may_straddle_pages,
        units = [3],
        hosts = ["3,2,2:round-robin"]
    ),
    job!(no_page_has_two_writing_hosts, on = [TwoHosts]),
    program!(write_every_layout),
];

fn what_was_written_reads_at_once(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let mount = CachingMount::of(dir).unwrap();
        working_in(&mount.point, || {
            let (file, link, store) = (
                Npy::new("out/a.npy"),
                Npy::new("link.npy"),
                Checkpoints::new("out/saves"),
            );
            assert_fails(ctx, file.info(ctx), ErrorKind::Io, &["No such file"])?;
            assert!(store.latest(ctx)?.is_none());
            once(ctx, || {
                fs::create_dir("out")
                    .and_then(|()| std::os::unix::fs::symlink("out/a.npy", "link.npy"))
            })?;
            assert_eq!(
                Path::new("out").exists(),
                ctx.team().unit() == 0,
                "the mount should remember the failure"
            );
            assert_fails(ctx, link.info(ctx), ErrorKind::Io, &["No such file"])?;

            // Each round's files are longer than those that the units remember.
            for round in 1..=3 {
                let mut array = Array::new(ctx.team(), "a", 20_000 * round)?;
                number(&mut array, |i| i as u64);
                let check = |again: Array<u64>| assert_eq!(again.local(), array.local());
                file.write(ctx, &array)?;
                check(link.read(ctx, "again")?);
                check(file.read(ctx, "again")?);

                assert!(!Path::new(&format!("out/saves/checkpoint-{round:08}")).exists());
                store.save(ctx, Snapshot::new().array("a", &array))?;
                check(store.latest(ctx)?.unwrap().read(ctx, "a", "again")?);
                #[cfg(feature = "hdf5")]
                {
                    let dataset = dash::io::Hdf5::new("out/a.h5", round.to_string());
                    assert!(dataset.info(ctx).is_err());
                    dataset.write(ctx, &array)?;
                    check(dataset.read(ctx, "again")?);
                    let series = dash::io::Series::new("out/run.h5");
                    series.append(
                        ctx,
                        dash::io::Frame::new(round as u64, 0.0).field("a", &array),
                    )?;
                    check(series.field(round as u64, "a").read(ctx, "again")?);
                }
            }
            Ok(())
        })
    })
}

const LAYOUTS: [Distribution; 4] = [
    Distribution::Blocked,
    Distribution::Cyclic,
    Distribution::BlockCyclic(5001),
    Distribution::Whole,
];

/// Writes arrays of every layout, and compares the files with a serial loop's bytes.
fn write_as_npy<T: Storable, const N: usize>(
    ctx: &Context,
    dir: &Path,
    shape: [usize; N],
    value: fn(usize) -> T,
) -> Result<()> {
    let serial: Vec<T> = (0..shape.iter().product()).map(value).collect();
    for (layout, buffer) in LAYOUTS.into_iter().zip([10_000, 1 << 20, 77_777, 1 << 16]) {
        let mut array = zeroed(ctx, "a", shape, layout)?;
        number(&mut array, value);
        // Writing only borrows the array, so it may be in a phase.
        array.read(ctx, |_| {
            Npy::new(dir.join("a.npy"))
                .buffer_bytes(buffer)
                .write(ctx, &array)
        })?;
        assert!(
            fs::read(dir.join("a.npy"))?[128..] == *dash::bytemuck::cast_slice::<T, u8>(&serial),
            "{}",
            array.pattern()
        );
        let store = Checkpoints::new(dir).buffer_bytes(buffer);
        let number = store.save(ctx, Snapshot::new().array("a", &array))?;
        assert_eq!(store.latest(ctx)?.unwrap().number(), number);
    }
    Ok(())
}

fn elements_may_straddle_pages(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        write_as_npy(ctx, dir, [30_011], |i| [i as u16, 7, !i as u16, 9, 1])?;
        write_as_npy(ctx, dir, [7], |i| {
            std::array::from_fn::<u8, 70_001, _>(|j| (i + j) as u8)
        })
    })
}

fn write_every_layout() -> Result<()> {
    dash::run(|ctx| {
        in_scratch(ctx, |dir| {
            write_as_npy(ctx, dir, [60_013], |i| [i as u16, 7, !i as u16])?;
            write_as_npy(ctx, dir, [9, 9001], |i| i as u64)?;
            #[cfg(feature = "hdf5")]
            for layout in LAYOUTS {
                let (mut array, dataset) = (
                    zeroed(ctx, "a", [50_021], layout)?,
                    dash::io::Hdf5::new(dir.join("a.h5"), format!("{layout:?}")),
                );
                number(&mut array, |i| i as f64);
                dataset.write(ctx, &array)?;
                assert_numbered(&dataset.read::<f64, 1, usize>(ctx, "again")?, |i| i as f64);
            }
            Ok(())
        })
    })
}

/// `lockless.c`, which takes `flock` away and logs every write.
pub struct Lockless;

impl Lockless {
    pub fn build() -> Preloaded {
        Preloaded::build("lockless.c")
    }
}

/// A library that stands between the ranks and the system, and logs their calls.
pub struct Preloaded(Scratch);

impl Preloaded {
    pub fn build(source: &str) -> Self {
        let dir = Scratch::new();
        let source = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/system/io")
            .join(source);
        let log = format!("-DLOG={:?}", dir.join("log"));
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", &log])
            .arg(source)
            .arg("-o")
            .arg(dir.join("preloaded.so"));
        assert!(cc.status().unwrap().success());
        Self(dir)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.0.join("log")).unwrap()
    }

    /// Only the ranks get the library, not mpirun.
    pub fn program<'a>(&self, lane: &'a Lane, name: &str) -> Job<'a> {
        let preload = format!("LD_PRELOAD={}", self.0.join("preloaded.so").display());
        lane.job("env")
            .arg(preload)
            .arg(std::env::current_exe().unwrap())
            .env("TEST_PROGRAM", name)
    }
}

fn no_page_has_two_writing_hosts(lane: &Lane) {
    const PAGE: u64 = 64 << 10;
    let library = Lockless::build();
    library
        .program(lane, "io::network::write_every_layout")
        .ranks(4)
        .run()
        .assert_success();
    let (log, mut writers) = (library.log(), BTreeMap::new());
    for line in log.lines().filter(|line| line.contains("partial")) {
        let [host, start, end, file] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        for page in start.parse::<u64>().unwrap() / PAGE..end.parse::<u64>().unwrap().div_ceil(PAGE)
        {
            assert_eq!(
                *writers.entry((file, page)).or_insert(host),
                host,
                "page {page} of {file}"
            );
        }
    }
    let mut hosts = BTreeMap::<_, std::collections::BTreeSet<_>>::new();
    for ((file, _), host) in writers {
        hosts.entry(file).or_default().insert(host);
    }
    assert!(
        hosts.len() >= 16 && hosts.values().all(|hosts| hosts.len() == 2),
        "both should write each: {hosts:?}"
    );
}
