//! One name that leads the units to different files, as when their working directories differ.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::Path;

use dash::ErrorKind::Format;
use dash::io::{Checkpoints, MatrixMarket, Npy, Snapshot};
use dash::{Array, Context, Result, SparseMatrix};

use super::support::*;
use super::views::working_in;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(different_files_are_not_mixed, units = [2, 3]),
    case!(equal_copies_are_read, units = [3]),
    case!(nothing_is_written_in_two_places, units = [2]),
];

const LEN: usize = 1000;

/// Fills `dir` with a file of every format. All elements are 1 but the `odd` one.
fn write_all(ctx: &Context, dir: &Path, odd: usize) -> Result<()> {
    once(ctx, || fs::create_dir_all(dir))?;
    let value = |i| if i == odd { 2 } else { 1 };
    let mut array = Array::<u32>::new(ctx.team(), "array", LEN)?;
    dash::generate(ctx, &mut array, value)?;
    Npy::new(dir.join("a.npy"))
        .durable(false)
        .write(ctx, &array)?;
    #[cfg(feature = "hdf5")]
    {
        let dataset = |name| dash::io::Hdf5::new(dir.join("a.h5"), name).durable(false);
        dataset("plain").write(ctx, &array)?;
        dataset("chunked").chunks([64]).write(ctx, &array)?;
    }
    let matrix = SparseMatrix::from_triplets(
        ctx,
        "matrix",
        [LEN; 2],
        array.local_indices().map(|i| (i, i, value(i))),
    )?;
    MatrixMarket::new(dir.join("a.mtx"))
        .durable(false)
        .write(ctx, &matrix)?;
    Checkpoints::new(dir.join("saves"))
        .save(ctx, Snapshot::new().array("a", &array))
        .map(drop)
}

type Read = fn(&Context, &mut Array<u32>) -> Result<()>;

const READS: &[Read] = &[
    |ctx, array| Npy::new("a.npy").buffer_bytes(300).read_into(ctx, array),
    |ctx, array| Npy::new("a.npy").read(ctx, "new").map(|new| *array = new),
    #[cfg(feature = "hdf5")]
    |ctx, array| dash::io::Hdf5::new("a.h5", "plain").read_into(ctx, array),
    #[cfg(feature = "hdf5")]
    |ctx, array| {
        dash::io::Hdf5::new("a.h5", "chunked")
            .buffer_bytes(300)
            .read_into(ctx, array)
    },
    |ctx, array| {
        let matrix = MatrixMarket::new("a.mtx").read::<u32>(ctx, "matrix")?;
        array
            .local_mut()
            .copy_from_slice(matrix.local_rows().values);
        Ok(())
    },
    |ctx, array| {
        Checkpoints::new("saves")
            .latest(ctx)?
            .unwrap()
            .read_into(ctx, "a", array)
    },
];

/// Runs `body` in `dir/here`, but in `dir/there` on unit 1.
fn apart(ctx: &Context, dir: &Path, body: impl FnOnce() -> Result<()>) -> Result<()> {
    working_in(
        &dir.join(if ctx.team().unit() == 1 {
            "there"
        } else {
            "here"
        }),
        body,
    )
}

fn different_files_are_not_mixed(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        write_all(ctx, &dir.join("here"), LEN)?;
        let mut array = Array::new(ctx.team(), "a", LEN)?;
        // They differ in one element, which the odd unit does or does not read.
        for odd in [0, LEN / 2, LEN - 1] {
            write_all(ctx, &dir.join(format!("there-{odd}")), odd)?;
            once(ctx, || {
                fs::rename(dir.join(format!("there-{odd}")), dir.join("there"))
            })?;
            for read in READS {
                apart(ctx, dir, || {
                    assert_fails(
                        ctx,
                        read(ctx, &mut array),
                        Format,
                        &["differs between units"],
                    )
                })?;
            }
            once(ctx, || fs::remove_dir_all(dir.join("there")))?;
        }
        assert_numbered(&array, |_| 0);
        Ok(())
    })
}

fn equal_copies_are_read(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        write_all(ctx, &dir.join("here"), 7)?;
        write_all(ctx, &dir.join("there"), 7)?;
        for read in READS {
            let mut array = Array::new(ctx.team(), "a", LEN)?;
            apart(ctx, dir, || read(ctx, &mut array))?;
            assert_numbered(&array, |i| if i == 7 { 2 } else { 1 });
        }
        Ok(())
    })
}

fn nothing_is_written_in_two_places(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        write_all(ctx, &dir.join("here"), 1)?;
        write_all(ctx, &dir.join("there"), 2)?;
        let array = Array::<u32>::new(ctx.team(), "a", LEN)?;
        let matrix = SparseMatrix::from_triplets(ctx, "matrix", [2, 2], [(0, 0, 1.0)])?;
        apart(ctx, dir, || {
            let files = || {
                Vec::from_iter(
                    names_in(Path::new("."))
                        .into_iter()
                        .map(|name| (fs::read(&name).ok(), name)),
                )
            };
            let before = files();
            ctx.barrier()?;
            let refuse = |outcome: Result<()>| {
                assert_refused(ctx, outcome, NotFound, &["unit 1", "working directory"])
            };
            refuse(Npy::new("a.npy").write(ctx, &array))?;
            refuse(MatrixMarket::new("a.mtx").write(ctx, &matrix))?;
            // In the rest, only unit 0 would touch the disk.
            refuse(Checkpoints::new("saves").claim(ctx))?;
            refuse(
                Checkpoints::new("saves")
                    .save(ctx, Snapshot::new().value("step", 1))
                    .map(drop),
            )?;
            #[cfg(feature = "hdf5")]
            {
                refuse(
                    dash::io::Hdf5::new("a.h5", "plain")
                        .compressed(1)
                        .write(ctx, &array),
                )?;
                refuse(
                    dash::io::Hdf5::new("a.h5", "/")
                        .attribute("title", "new")
                        .write_attributes(ctx),
                )?;
            }
            assert!(files() == before);
            Ok(())
        })
    })
}
