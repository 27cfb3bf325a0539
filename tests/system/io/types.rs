//! Every element type, to and from NumPy and h5py, and conversions.

use std::fmt::Debug;
use std::fs;

use dash::ErrorKind::{Format, InvalidArgument};
use dash::bytemuck::{Pod, Zeroable};
use dash::io::{Checkpoints, Npy, Snapshot};
use dash::{Array, Bool, Complex, Context, Distribution, Element, List, Matrix, Result, f16};

use super::python::{numpy, python};
use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(agree_with_numpy, units = [3], needs = numpy),
    #[cfg(feature = "hdf5")]
    case!(agree_with_h5py, units = [3], needs = super::python::h5py),
    case!(opaque_bytes_still_read, units = [2]),
    case!(an_array_is_a_last_axis_in_numpy, units = [3], needs = numpy),
    #[cfg(feature = "hdf5")]
    case!(
        an_array_is_a_last_axis_in_h5py,
        units = [3],
        needs = super::python::h5py
    ),
    case!(a_checkpoint_knows_its_types, units = [2]),
    case!(a_list_takes_the_saved_length, units = [1, 3]),
];

const SCRIPT: &str = include_str!("with_types.py");

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[bytemuck(crate = "dash::bytemuck")]
#[repr(C)]
struct Cell {
    open: Bool,
    r#type: i8,
}
dash::record!(Cell { open, r#type });

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[bytemuck(crate = "dash::bytemuck")]
#[repr(C)]
struct Particle {
    position: [f64; 3],
    stress: [[f32; 2]; 2],
    wave: Complex<f32>,
    cell: Cell,
    name: [u8; 4],
    μ: f16,
    _padding: u64,
}
dash::record!(Particle {
    position,
    stress,
    wave,
    cell,
    name,
    μ,
    _padding
});

fn particle(i: usize) -> Particle {
    let x = i as f32;
    Particle {
        position: [0.0, 0.25, 0.5].map(|offset| i as f64 + offset),
        stress: [[x, 2.0 * x], [3.0 * x, 4.0 * x]],
        wave: Complex::new(x, 0.0 - x),
        cell: Cell {
            open: (i % 2 == 1).into(),
            r#type: -(i as i8),
        },
        name: *b"dash",
        μ: f16::from_f32(x / 2.0),
        _padding: 0,
    }
}

fn wave(i: usize) -> Complex<f64> {
    Complex::new(i as f64, 0.0 - 2.0 * i as f64)
}

fn holding<T: Element + Debug>(
    ctx: &Context,
    value: fn(usize) -> T,
    read: impl Fn(&mut Matrix<T>) -> Result<()>,
) -> Result<Matrix<T>> {
    let mut array = zeroed(ctx, "a", [6, 7], Distribution::Cyclic)?;
    read(&mut array)?;
    assert_numbered(&array, value);
    Ok(array)
}

/// `$file` gives an array of the script's by its name, in any format.
macro_rules! read_theirs {
    ($ctx:expr, $file:expr, $then:expr) => {{
        let (ctx, file) = ($ctx, $file);
        macro_rules! exact {
            ($name:literal, $value:expr) => {
                $then(
                    $name,
                    &holding(ctx, $value, |array| {
                        file($name).buffer_bytes(200).read_into(ctx, array)
                    })?,
                )?
            };
        }
        exact!("big-f2", |i| f16::from_f32(i as f32 / 4.0));
        exact!("big-c16", wave);
        exact!("shuffled", particle);
        exact!("bool", |i| Bool::from(i % 3 == 0));
        exact!("f2", |i| f16::from_f32(i as f32 / 4.0));
        exact!("c8", |i| Complex::new(wave(i).re as f32, wave(i).im as f32));
        exact!("c16", wave);
        exact!("particles", particle);
        assert!(
            file("shuffled").info(ctx)?.holds::<Particle>()
                && !file("wider").info(ctx)?.holds::<Particle>()
        );

        holding(ctx, particle, |array| {
            file("wider").converted().read_into(ctx, array)
        })?;
        holding(ctx, wave, |array| {
            file("c8").converted().read_into(ctx, array)
        })?;
        holding(
            ctx,
            |i| i as f64,
            |array| file("f4").converted().read_into(ctx, array),
        )?;
        holding(
            ctx,
            |i| i as f64,
            |array| file("i4").converted().read_into(ctx, array),
        )?;
        let mut bytes = holding(
            ctx,
            |i| i as u8,
            |array| file("f4").converted().read_into(ctx, array),
        )?;
        dash::fill(ctx, &mut bytes, 7)?;
        let mut refuse = |source: &str, is_converted, words: &[&str]| {
            let source = if is_converted {
                file(source).converted()
            } else {
                file(source)
            };
            assert_fails(
                ctx,
                source.buffer_bytes(16).read_into(ctx, &mut bytes),
                Format,
                words,
            )
        };
        refuse("late", true, &["index [5, 5]", "300.0 does not fit u8"])?;
        refuse("c16", true, &["1.0-2.0i does not fit u8"])?;
        refuse("f4", false, &["f32", "u8", "`converted()`"])?;
        refuse("particles", true, &["position: [f64; 3]", "dash::record!"])?;
        refuse("long", true, &["astype"])?;
        refuse("words", true, &["string", "astype"])?;
        assert_numbered(&bytes, |_| 7);
        assert_fails(
            ctx,
            file("wider").read::<Particle, 2, [usize; 2]>(ctx, "b"),
            Format,
            &["note", "`converted()`"],
        )?;
        assert_fails(
            ctx,
            file("wider")
                .converted()
                .read::<Cell, 2, [usize; 2]>(ctx, "b"),
            Format,
            &["no field `open`"],
        )?;
    }};
}

/// `$file` gives a place for an array of ours by its name.
macro_rules! round_trip {
    ($ctx:expr, $file:expr) => {{
        let (ctx, file) = ($ctx, $file);
        read_theirs!(ctx, file, |name: &str, array| file(&format!("ours-{name}"))
            .write(ctx, array));
        let mut wide = zeroed(ctx, "wide", [6, 7], Distribution::Blocked)?;
        number(&mut wide, |i| i as f64);
        file("ours-narrow").stored_as::<f16>().write(ctx, &wide)?;
        number(&mut wide, |i| if i == 30 { 1e5 } else { 0.0 });
        let words = ["\"wide\"", "index [4, 2]", "100000.0 does not fit f16"];
        assert_fails(
            ctx,
            file("ours-narrow").stored_as::<f16>().write(ctx, &wide),
            InvalidArgument,
            &words,
        )?;
        assert_fails(
            ctx,
            file("ours-narrow").stored_as::<Cell>().write(ctx, &wide),
            InvalidArgument,
            &["Cell"],
        )?;
    }};
}

fn agree_with_numpy(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let file = |name: &str| Npy::new(dir.join(format!("{name}.npy")));
        once(ctx, || python("numpy", SCRIPT, dir, &["write", "npy"]))?;
        round_trip!(ctx, file);
        holding(
            ctx,
            |i| i as i64,
            |array| file("python2").read_into(ctx, array),
        )?;
        assert_fails(
            ctx,
            file("objects").read::<u8, 1, usize>(ctx, "a"),
            Format,
            &["pickled", "astype"],
        )?;
        #[cfg(feature = "npz")]
        for archive in ["plain.npz", "packed.npz"].map(|name| dir.join(name)) {
            read_theirs!(ctx, |name: &str| Npy::new(&archive).member(name), |_, _| {
                Result::Ok(())
            });
            let whole = Npy::new(&archive);
            assert_eq!(whole.list(ctx)?[..2], ["bool", "f2"]);
            assert_fails(ctx, whole.info(ctx), Format, &["Npy::member"])?;
            assert_fails(
                ctx,
                whole.clone().member("none").info(ctx),
                Format,
                &["no member \"none\"", "\"c16\""],
            )?;
            assert_fails(
                ctx,
                file("f4").member("a").info(ctx),
                Format,
                &["not a .npz file: it is a .npy file"],
            )?;
            let mask: Matrix<Bool> = whole.clone().member("bool.npy").read(ctx, "mask")?;
            assert_fails(
                ctx,
                whole.clone().member("bool").write(ctx, &mask),
                InvalidArgument,
                &[".npy"],
            )?;

            // The first member ends just before the second one's signature.
            let mut bytes = fs::read(&archive)?;
            let end = 1 + bytes[1..]
                .windows(4)
                .position(|window| window == b"PK\x03\x04")
                .unwrap();
            bytes[end - 4] ^= 1;
            once(ctx, || fs::write(&archive, &bytes))?;
            assert_fails(
                ctx,
                whole
                    .clone()
                    .member("bool")
                    .read::<Bool, 2, [usize; 2]>(ctx, "a"),
                Format,
                &["damaged"],
            )?;
            once(ctx, || fs::write(&archive, &bytes[..bytes.len() / 2]))?;
            assert_fails(ctx, whole.list(ctx), Format, &["truncated"])?;
        }
        once(ctx, || python("numpy", SCRIPT, dir, &["check", "npy"]))
    })
}

#[cfg(feature = "hdf5")]
fn agree_with_h5py(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let file = |name: &str| dash::io::Hdf5::new(dir.join("a.h5"), name);
        once(ctx, || python("h5py", SCRIPT, dir, &["write", "hdf5"]))?;
        round_trip!(ctx, file);
        once(ctx, || python("h5py", SCRIPT, dir, &["check", "hdf5"]))?;
        round_trip!(ctx, |name: &str| file(name).compressed(1).chunks([4, 4]));
        once(ctx, || python("h5py", SCRIPT, dir, &["check", "hdf5"]))
    })
}

fn opaque_bytes_still_read(ctx: &Context) -> Result<()> {
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/checkpoint-format-1"
    );
    let saved = Checkpoints::new(fixture).latest(ctx)?.unwrap();
    let pairs = saved.read::<[u8; 2], 1, usize>(ctx, "pairs", "pairs")?;
    let (cells, halves) = (
        saved.read::<Cell, 1, usize>(ctx, "pairs", "c")?,
        saved.read::<f16, 1, usize>(ctx, "pairs", "h")?,
    );
    for bytes in [
        dash::bytemuck::cast_slice(cells.local()),
        dash::bytemuck::cast_slice::<_, [u8; 2]>(halves.local()),
    ] {
        assert_eq!(bytes, pairs.local());
    }
    assert_fails(
        ctx,
        saved.read::<u16, 1, usize>(ctx, "pairs", "a"),
        Format,
        &["2 opaque bytes", "type that was written"],
    )?;

    // The first release wrote complex numbers as opaque bytes, and read NumPy's as pairs of floats.
    in_scratch(ctx, |dir| {
        let path = dir.join("a.npy");
        let file = Npy::new(&path);
        let mut waves = zeroed(ctx, "waves", [6, 7], Distribution::Blocked)?;
        number(&mut waves, wave);
        file.write(ctx, &waves)?;
        holding(
            ctx,
            |i| [wave(i).re, wave(i).im],
            |array| file.read_into(ctx, array),
        )?;
        once(ctx, || {
            let mut bytes = fs::read(&path)?;
            assert_eq!(&bytes[20..26], b"'<c16'");
            bytes[20..26].copy_from_slice(b"'|V16'");
            fs::write(&path, bytes)
        })?;
        holding(ctx, wave, |array| file.read_into(ctx, array)).map(drop)
    })
}

fn row(i: usize) -> [f64; 3] {
    [0, 1, 2].map(|k| (3 * i + k) as f64)
}

/// `$file` gives a place in any format by its name.
macro_rules! check_last_axes {
    ($ctx:expr, $file:expr) => {{
        let (ctx, file) = ($ctx, $file);
        for (buffer, distribution) in [1 << 20, 100, 16].into_iter().zip(DISTRIBUTIONS) {
            let mut rows = zeroed(ctx, "rows", [8], distribution)?;
            file("theirs")
                .buffer_bytes(buffer)
                .read_into(ctx, &mut rows)?;
            assert_numbered(&rows, row);
            file("ours").buffer_bytes(buffer).write(ctx, &rows)?;
            let plain: Matrix<f64> = file("ours").read(ctx, "plain")?;
            assert_eq!(plain.shape(), [8, 3]);
            assert_numbered(&plain, |i| i as f64);

            file("narrow")
                .stored_as::<u8>()
                .write_range(ctx, &rows.slice(2..5))?;
            let narrow: Array<[f64; 3]> = file("narrow").converted().read(ctx, "narrow")?;
            assert_eq!(narrow.to_vec(ctx)?, [2, 3, 4].map(row));
            assert_fails(
                ctx,
                file("narrow").stored_as::<[u8; 2]>().write(ctx, &rows),
                InvalidArgument,
                &["[u8; 2]"],
            )?;
        }
        let some: Array<[f64; 3]> = file("theirs").part(5..7).read(ctx, "some")?;
        assert_eq!(some.to_vec(ctx)?, [5, 6].map(row));
        let all: Array<[f64; 3]> = file("theirs").read(ctx, "all")?;
        file("thinned").write_range(ctx, &all.slice(2..7).step_by(2))?;
        assert_eq!(
            file("thinned")
                .read::<[f64; 3], 1, usize>(ctx, "thinned")?
                .to_vec(ctx)?,
            [2, 4, 6].map(row)
        );
        let columns: Array<[f64; 2]> = file("theirs").part((6.., 1..)).read(ctx, "columns")?;
        assert_eq!(columns.to_vec(ctx)?, [[19.0, 20.0], [22.0, 23.0]]);
        let info = file("theirs").info(ctx)?;
        assert!(info.holds::<[f64; 3]>() && info.holds::<f64>() && !info.holds::<[f64; 2]>());
        let pairs = file("theirs").read::<[f64; 2], 1, usize>(ctx, "pairs");
        assert_fails(
            ctx,
            pairs,
            Format,
            &["shape [8, 3]", "[f64; 2]", "end in [2]"],
        )?;

        let mut tensors = zeroed(ctx, "tensors", [6, 7], Distribution::Cyclic)?;
        number(&mut tensors, |i| [row(2 * i), row(2 * i + 1)]);
        file("tensors").write(ctx, &tensors)?;
        assert_eq!(file("tensors").info(ctx)?.shape(), [6, 7, 2, 3]);
        assert_numbered(
            &file("tensors").read::<f64, 4, [usize; 4]>(ctx, "plain")?,
            |i| i as f64,
        );
    }};
}

const ROWS: &str = "import numpy as np; rows = np.arange(24.0).reshape(8, 3)\n";

fn an_array_is_a_last_axis_in_numpy(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        for order in ["C", "F"] {
            let save = format!("{ROWS}np.save('theirs', np.array(rows, order='{order}'))");
            once(ctx, || python("numpy", &save, dir, &[]))?;
            check_last_axes!(ctx, |name: &str| Npy::new(dir.join(format!("{name}.npy"))));
        }
        once(ctx, || {
            python(
                "numpy",
                &format!("{ROWS}assert np.array_equal(np.load('ours.npy'), rows)"),
                dir,
                &[],
            )
        })
    })
}

#[cfg(feature = "hdf5")]
fn an_array_is_a_last_axis_in_h5py(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let run = |code: &str| {
            let script = format!("{ROWS}import h5py\nwith h5py.File('a.h5', 'a') as file: {code}");
            once(ctx, || python("h5py", &script, dir, &[]))
        };
        let file = |name: &str| dash::io::Hdf5::new(dir.join("a.h5"), name).durable(false);
        run(
            "file.create_dataset('theirs', data=rows, chunks=(3, 2)).attrs['corner'] = rows[1]; \
             file.create_dataset('typed', (8,), '(3,)f8')[...] = rows",
        )?;
        check_last_axes!(ctx, file);
        check_last_axes!(ctx, |name: &str| file(name).compressed(1));
        assert_eq!(
            file("theirs")
                .attributes(ctx)?
                .value::<[f64; 3]>("corner")?,
            row(1)
        );
        let rows: Array<[f64; 3]> = file("typed").read(ctx, "rows")?;
        file("cut").chunks([5]).write(ctx, &rows)?;
        run(
            "assert np.array_equal(file['ours'], rows) and np.array_equal(file['cut'], rows); \
             assert file['cut'].chunks == (5, 3)",
        )
    })
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[bytemuck(crate = "dash::bytemuck")]
#[repr(C)]
struct Turned {
    r#type: i8,
    open: Bool,
}
dash::record!(Turned { r#type, open });

fn a_checkpoint_knows_its_types(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let mut cells = Array::new(ctx.team(), "cells", 9)?;
        number(&mut cells, |i| particle(i).cell);
        let mut wide = Array::new(ctx.team(), "wide", 9)?;
        number(&mut wide, |i| (-3i128 << 90) + i as i128);
        let store = Checkpoints::new(dir);
        store.save(
            ctx,
            Snapshot::new().array("cells", &cells).array("wide", &wide),
        )?;

        let saved = store.latest(ctx)?.unwrap();
        let turned: Array<Turned> = saved.read(ctx, "cells", "turned")?;
        assert_numbered(&turned, |i| Turned {
            r#type: -(i as i8),
            open: (i % 2 == 1).into(),
        });
        assert_numbered(&saved.read::<i128, 1, usize>(ctx, "wide", "again")?, |i| {
            (-3i128 << 90) + i as i128
        });
        assert_fails(
            ctx,
            saved.read::<u128, 1, usize>(ctx, "wide", "unsigned"),
            Format,
            &["high: i64", "u128"],
        )?;
        assert_fails(
            ctx,
            saved.read::<[u8; 2], 1, usize>(ctx, "cells", "bytes"),
            Format,
            &["open: Bool"],
        )
    })
}

fn a_list_takes_the_saved_length(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let all = Vec::from_iter((0..11).map(row));
        let mut old = List::<[f64; 3]>::new(ctx.team(), "old")?;
        if ctx.team().unit() == 0 {
            old.local_mut().extend(&all);
        }
        old.commit(ctx)?;
        let store = Checkpoints::new(dir);
        let bytes = Array::<u8>::new(ctx.team(), "bytes", 4)?;
        let empty = List::<[f64; 3]>::new(ctx.team(), "empty")?;
        store.save(
            ctx,
            Snapshot::new()
                .range("rows", &old)
                .array("bytes", &bytes)
                .range("empty", &empty),
        )?;

        let saved = store.latest(ctx)?.unwrap();
        let mut new = List::<[f64; 3]>::new(ctx.team(), "new")?;
        saved.read_into_range(ctx, "rows", &mut new)?;
        assert!(new.len() == 11 && new.local().len().abs_diff(11 / ctx.team().size()) <= 1);
        assert_fails(
            ctx,
            saved.read_into_range(ctx, "bytes", &mut new),
            Format,
            &["u8"],
        )?;
        assert_eq!(ctx.all_gather_varying(new.local())?.concat(), all);

        // One of the right length keeps its distribution.
        saved.read_into_range(ctx, "rows", &mut old)?;
        assert_eq!(
            old.local(),
            if ctx.team().unit() == 0 {
                &all[..]
            } else {
                &[]
            }
        );
        saved.read_into_range(ctx, "empty", &mut old)?;
        assert!(old.is_empty() && old.local().is_empty());
        Ok(())
    })
}
