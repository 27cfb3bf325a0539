//! Files that are too large, too deep or too wordy are refused, in little memory and in few words.

use std::fmt::Debug;
use std::fs;

use dash::ErrorKind::{Format, OutOfMemory};
use dash::io::{Checkpoints, MatrixMarket, Npy, Snapshot};
use dash::{Complex, Context, Result, SparseMatrix};
use dash_system_tests::{Lane, Scratch};

use super::support::*;
use crate::harness::Case;
use crate::support::{leave_private_memory, lower_limit};

pub const CASES: &[Case] = &[
    case!(messages_are_short, units = [2]),
    job!(too_large_a_matrix_is_an_error, on = [InProcess]),
    program!(read_a_vast_matrix),
    program!(assemble_vast_matrices),
    #[cfg(feature = "hdf5")]
    job!(
        deep_nesting_is_refused,
        on = [InProcess],
        needs = super::python::h5py
    ),
    #[cfg(feature = "hdf5")]
    program!(walk_a_deep_file),
];

#[track_caller]
fn assert_short<T: Debug>(outcome: Result<T>, words: &str) {
    let error = outcome.unwrap_err();
    let message = error.to_string();
    assert!(
        message.len() < 1000,
        "{} bytes: {message:.1000}",
        message.len()
    );
    assert!(
        error.kind() == Format && message.contains(words),
        "{message}"
    );
}

fn messages_are_short(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let path = dir.join("a");
        let long = "é".repeat(250_000);
        for word in ["coordinate", "real", "general"] {
            let banner =
                "%%MatrixMarket matrix coordinate real general\n1 1 0\n".replace(word, &long);
            once(ctx, || fs::write(&path, banner))?;
            assert_short(MatrixMarket::new(&path).read::<f64>(ctx, "a"), "line 1");
        }

        let text =
            format!("{{'descr': [('{long}', '<f8')], 'fortran_order': False, 'shape': (1,)}}\n");
        let header = [
            b"\x93NUMPY\x03\x00",
            &(text.len() as u32).to_le_bytes()[..],
            text.as_bytes(),
        ]
        .concat();
        once(ctx, || fs::write(&path, &header))?;
        assert_short(Npy::new(&path).info(ctx), "0 bytes follow");
        once(ctx, || fs::write(&path, [&header[..], &[0; 8]].concat()))?;
        assert_short(
            Npy::new(&path).read::<f64, 1, usize>(ctx, "a"),
            "dash::record!",
        );

        let store = Checkpoints::new(dir.join("saves"));
        store.save(ctx, Snapshot::new().value("note", &long[..100_000]))?;
        assert_short(store.latest(ctx)?.unwrap().value::<u8>("note"), "is no u8");

        #[cfg(feature = "hdf5")]
        {
            let at = |name: &str| dash::io::Hdf5::new(dir.join("a.h5"), name).durable(false);
            let group = (0..20).fold(at(&long[..9000]), |group, n| {
                group.attribute(format!("{n:900}"), n)
            });
            group.write_attributes(ctx)?;
            assert_short(at("absent").info(ctx), "there is no dataset");
            assert_short(group.attributes(ctx)?.value::<u8>("absent"), "\"absent\"");
        }
        Ok(())
    })
}

fn too_large_a_matrix_is_an_error(lane: &Lane) {
    let dir = Scratch::new();
    let header = gzipped(
        &dir,
        b"%%MatrixMarket matrix coordinate real general\n9 9 60000000\n",
    );
    let million = gzipped(&dir, "1 2 3\n".repeat(1_000_000).as_bytes());
    let path = dir.join("a.mtx.gz");
    fs::write(&path, [header, million.repeat(60)].concat()).unwrap();
    lane.program("io::limits::read_a_vast_matrix")
        .arg(path)
        .run()
        .assert_success();
    lane.program("io::limits::assemble_vast_matrices")
        .run()
        .assert_success();
}

fn read_a_vast_matrix() -> Result<()> {
    lower_limit(libc::RLIMIT_AS as _, 2 << 30);
    let path = std::env::args_os().nth(1).unwrap();
    let outcomes = dash::run_in_process(1, |ctx| {
        let words = ["60000000 entries", "a.mtx.gz", "more units"];
        assert_fails(
            ctx,
            MatrixMarket::new(&path).read::<f64>(ctx, "a"),
            OutOfMemory,
            &words,
        )
    });
    outcomes.map(drop)
}

fn assemble_vast_matrices() -> Result<()> {
    leave_private_memory(120 << 20);
    let outcomes = dash::run_in_process(1, |ctx| {
        // The first can be listed but not also sorted, and the second not even listed.
        for count in [1 << 21, 1 << 23] {
            let triplets = std::iter::repeat_n((0, 0, Complex::new(1.0f64, 0.0)), count);
            let matrix = SparseMatrix::from_triplets(ctx, "a", [9, 9], triplets);
            assert_fails(ctx, matrix, OutOfMemory, &["matrix \"a\"", "more units"])?;
        }
        Ok(())
    });
    outcomes.map(drop)
}

/// Groups are linked from the innermost out, so that the library builds no long paths.
#[cfg(feature = "hdf5")]
const DEEP: &str = "
import h5py
with h5py.File('a.h5', 'w', libver=('v108', 'v108')) as file:
    for name, depth in ('deep', 30000), ('fair', 200):
        inner = file.create_group(None)
        for _ in range(depth):
            outer = file.create_group(None)
            outer['g'] = inner
            inner = outer
        file[name] = inner
    file['x'] = [1, 2]
    nested = h5py.h5t.STD_U8LE
    for _ in range(500):
        nested = h5py.h5t.array_create(nested, (1,))
    h5py.h5d.create(file.id, b'nested', nested, h5py.h5s.create_simple((1,)))
";

#[cfg(feature = "hdf5")]
fn deep_nesting_is_refused(lane: &Lane) {
    let dir = Scratch::new();
    super::python::python("h5py", DEEP, &dir, &[]).unwrap();
    lane.program("io::limits::walk_a_deep_file")
        .arg(dir.join("a.h5"))
        .run()
        .assert_success();
}

#[cfg(feature = "hdf5")]
fn walk_a_deep_file() -> Result<()> {
    leave_private_memory(248 << 20);
    let path = std::env::args_os().nth(1).unwrap();
    let outcomes = dash::run_in_process(2, |ctx| {
        let at = |name: &str| dash::io::Hdf5::new(&path, name);
        assert_eq!(at("fair").list(ctx)?.len(), 200);
        assert_short(at("/").list(ctx), "over 256 deep");
        assert_short(
            at("nested").read::<u8, 1, usize>(ctx, "nested"),
            "over 32 deep",
        );
        // Replacing a dataset looks everywhere for references to it.
        let array = dash::Array::<u8>::new(ctx.team(), "a", 3)?;
        assert_refused(
            ctx,
            at("x").write(ctx, &array),
            std::io::ErrorKind::InvalidInput,
            &["over 256 deep"],
        )?;
        at("y").write(ctx, &array)
    });
    outcomes.map(drop)
}
