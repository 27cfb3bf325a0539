//! HDF5 datasets, against h5py.

use std::fs;

use dash::ErrorKind::{Format, InvalidArgument, Io, OutOfMemory};
use dash::io::Hdf5;
use dash::{Array, Context, Distribution, Result};

use super::python::{h5py, python};
use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(agrees_with_h5py, units = [3], needs = h5py),
    case!(bad_files_are_refused_and_kept, units = [1, 3]),
    case!(other_formats_are_named, units = [2]),
    case!(many_units_compress, units = [10], on = [InProcess]),
    case!(threads_share_one_file, units = [2]),
];

fn agrees_with_h5py(ctx: &Context) -> Result<()> {
    const SCRIPT: &str = include_str!("with_h5py.py");
    in_scratch(ctx, |dir| {
        let dataset = |name: &str| Hdf5::new(dir.join("a.h5"), name);
        once(ctx, || python("h5py", SCRIPT, dir, &["write"]))?;
        for name in [
            "contiguous",
            "big-endian",
            "external",
            "chunked",
            "gzip",
            "lzf",
        ] {
            for (buffer, distribution) in [1 << 20, 600, 100].into_iter().zip(DISTRIBUTIONS) {
                let mut cube = zeroed(ctx, "cube", [5, 7, 9], distribution)?;
                dataset(&format!("run/fields/{name}"))
                    .buffer_bytes(buffer)
                    .read_into(ctx, &mut cube)?;
                assert_numbered(&cube, |i| (i % 100) as f64);
            }
        }
        assert_numbered(
            &dataset("scalar").read::<u8, 1, usize>(ctx, "scalar")?,
            |_| 9,
        );
        let line = dataset("unwritten").read::<i16, 1, usize>(ctx, "line")?;
        let empty = dataset("empty").read::<f32, 2, [usize; 2]>(ctx, "empty")?;

        assert_fails(
            ctx,
            dataset("scalar").read::<i8, 1, usize>(ctx, "a"),
            Format,
            &["u8", "i8"],
        )?;
        assert_fails(
            ctx,
            dataset("words").read::<u16, 1, usize>(ctx, "a"),
            Format,
            &["string", "u16"],
        )?;
        assert_fails(
            ctx,
            dataset("run/absent").info(ctx),
            Format,
            &["run/absent", "a.h5", "unwritten"],
        )?;
        assert_fails(
            ctx,
            dataset("damaged")
                .buffer_bytes(1)
                .read::<f64, 3, [usize; 3]>(ctx, "a"),
            Format,
            &["damaged"],
        )?;
        for name in ["zstd", "blosc"] {
            let words = [
                &format!("compressed with {name}"),
                "HDF5_PLUGIN_PATH",
                "gzip",
            ];
            assert_fails(
                ctx,
                dataset(name).read::<u8, 1, usize>(ctx, "a"),
                Format,
                &words,
            )?;
        }
        assert_fails(
            ctx,
            dataset("vast").read::<f64, 2, [usize; 2]>(ctx, "a"),
            OutOfMemory,
            &[],
        )?;
        assert_fails(ctx, dataset("run").write(ctx, &line), Io, &["run", "a.h5"])?;

        let mut cube = zeroed(ctx, "cube", [5, 7, 9], Distribution::Cyclic)?;
        number(&mut cube, |i| -((i % 100) as f64));
        dataset("ours/nested/cube").write(ctx, &cube)?;
        dataset("run/fields/chunked")
            .durable(true)
            .write(ctx, &cube)?;
        dataset("ours/empty").compressed(1).write(ctx, &empty)?;
        dataset("ours/packed").compressed(9).write(ctx, &cube)?;
        dataset("ours/cut").chunks([2, 100, 4]).write(ctx, &cube)?;
        dataset("ours/both")
            .chunks([1, 2, 3])
            .compressed(1)
            .buffer_bytes(500)
            .write(ctx, &cube)?;
        let mut large = zeroed(ctx, "large", [500, 700], Distribution::Blocked)?;
        number(&mut large, |i| i as f64);
        dataset("ours/large").compressed(2).write(ctx, &large)?;
        assert_fails(
            ctx,
            dataset("a").compressed(10).write(ctx, &cube),
            InvalidArgument,
            &["1 to 9"],
        )?;
        assert_fails(
            ctx,
            dataset("a").chunks([1, 1]).write(ctx, &cube),
            InvalidArgument,
            &["3 extents"],
        )?;
        Hdf5::new(dir.join("new.h5"), "line").write(ctx, &line)?;
        once(ctx, || python("h5py", SCRIPT, dir, &["check"]))
    })
}

fn bad_files_are_refused_and_kept(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let path = dir.join("a.h5");
        let (dataset, mut array) = (
            Hdf5::new(&path, "a"),
            Array::<u32>::new(ctx.team(), "a", 5000)?,
        );
        assert_fails(
            ctx,
            dataset.read_into(ctx, &mut array),
            Io,
            &["a.h5", "No such file"],
        )?;

        dataset.write(ctx, &array)?;
        number(&mut array, |i| i as u32);
        let whole = fs::read(&path)?;
        for bytes in [&whole[..whole.len() - 1], b"some text"] {
            once(ctx, || fs::write(&path, bytes))?;
            assert_fails(ctx, dataset.read_into(ctx, &mut array), Format, &["a.h5"])?;
            assert_fails(ctx, dataset.write(ctx, &array), Format, &["a.h5"])?;
            assert!(fs::read(&path)? == bytes && names_in(dir) == ["a.h5"]);
        }
        assert_numbered(&array, |i| i as u32);
        Ok(())
    })
}

fn other_formats_are_named(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let path = dir.join("a.h5");
        for (start, words) in [
            (&b"CDF\x01\0"[..], "nccopy"),
            (b"\x93NUMPY", "`Npy`"),
            (b"\x1f\x8b", "gunzip"),
        ] {
            once(ctx, || fs::write(&path, start))?;
            assert_fails(
                ctx,
                Hdf5::new(&path, "a").info(ctx),
                Format,
                &["not an HDF5 file", words],
            )?;
        }
        let newer = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/hdf5-2.0.h5");
        assert_fails(
            ctx,
            dash::io::Npy::new(newer).info(ctx),
            Format,
            &["an HDF5 file", "`Hdf5`"],
        )?;
        match Hdf5::new(newer, "compressed").read::<i32, 1, usize>(ctx, "a") {
            // The library is that new.
            Ok(array) => assert_numbered(&array, |i| i as i32),
            refused => assert_fails(ctx, refused, Format, &["newer", "HDF5_DIR", "libver"])?,
        }
        Ok(())
    })
}

/// More than send to unit 0 at once.
fn many_units_compress(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (file, mut array) = (
            Hdf5::new(dir.join("a.h5"), "a"),
            zeroed(ctx, "a", [50, 60], Distribution::Cyclic)?,
        );
        number(&mut array, |i| i as u16);
        file.clone()
            .compressed(1)
            .chunks([7, 8])
            .buffer_bytes(200)
            .write(ctx, &array)?;
        assert_numbered(&file.read::<u16, 2, [usize; 2]>(ctx, "again")?, |i| {
            i as u16
        });
        Ok(())
    })
}

fn threads_share_one_file(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (team, dataset) = (ctx.team(), |thread: usize| {
            Hdf5::new(dir.join("a.h5"), format!("by/{thread}"))
        });
        let work = |thread: usize| {
            let ctx = team.context(("hdf5", thread))?;
            let mut array = Array::new(team, ("own", thread), 500 + thread)?;
            number(&mut array, |i| i as u64);
            for _ in 0..3 {
                dataset(thread).write(&ctx, &array)?;
                dataset(thread).read_into(&ctx, &mut array)?;
            }
            Result::Ok(())
        };
        dash::thread::scope(|scope| {
            let threads: Vec<_> = (0..4)
                .map(|thread| scope.spawn(move || work(thread)))
                .collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap())
        })?;
        for thread in 0..4 {
            let array = dataset(thread).read::<u64, 1, usize>(ctx, "again")?;
            assert_eq!(array.len(), 500 + thread);
            assert_numbered(&array, |i| i as u64);
        }
        Ok(())
    })
}
