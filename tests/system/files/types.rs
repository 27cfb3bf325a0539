//! Every element type, to and from NumPy and h5py, and conversions.

use std::fmt::Debug;
use std::fs;

use dash::ErrorKind::{Format, InvalidArgument};
use dash::bytemuck::{Pod, Zeroable};
use dash::io::{Checkpoints, Npy};
use dash::{Bool, Complex, Context, Distribution, Element, Matrix, Result, f16};

use super::python::{numpy, python};
use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(agree_with_numpy, units = [3], needs = numpy),
    #[cfg(feature = "hdf5")]
    case!(agree_with_h5py, units = [3], needs = super::python::h5py),
    case!(opaque_bytes_still_read, units = [2]),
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
dash::record!(Particle { position, stress, wave, cell, name, μ, _padding });

fn particle(i: usize) -> Particle {
    let x = i as f32;
    Particle {
        position: [0.0, 0.25, 0.5].map(|offset| i as f64 + offset),
        stress: [[x, 2.0 * x], [3.0 * x, 4.0 * x]],
        wave: Complex::new(x, 0.0 - x),
        cell: Cell { open: (i % 2 == 1).into(), r#type: -(i as i8) },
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
                $then($name, &holding(ctx, $value, |array| file($name).buffer_bytes(200).read_into(ctx, array))?)?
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
        assert!(file("shuffled").info(ctx)?.holds::<Particle>() && !file("wider").info(ctx)?.holds::<Particle>());

        holding(ctx, particle, |array| file("wider").converted().read_into(ctx, array))?;
        holding(ctx, wave, |array| file("c8").converted().read_into(ctx, array))?;
        holding(ctx, |i| i as f64, |array| file("f4").converted().read_into(ctx, array))?;
        holding(ctx, |i| i as f64, |array| file("i4").converted().read_into(ctx, array))?;
        let mut bytes = holding(ctx, |i| i as u8, |array| file("f4").converted().read_into(ctx, array))?;
        dash::fill(ctx, &mut bytes, 7)?;
        let mut refuse = |source: &str, is_converted, words: &[&str]| {
            let source = if is_converted { file(source).converted() } else { file(source) };
            assert_fails(ctx, source.buffer_bytes(16).read_into(ctx, &mut bytes), Format, words)
        };
        refuse("late", true, &["index [5, 5]", "300.0 does not fit u8"])?;
        refuse("c16", true, &["1.0-2.0i does not fit u8"])?;
        refuse("f4", false, &["f32", "u8", "`converted()`"])?;
        refuse("particles", true, &["position: [f64; 3]", "dash::record!"])?;
        refuse("long", true, &["astype"])?;
        refuse("words", true, &["string", "astype"])?;
        assert_numbered(&bytes, |_| 7);
        assert_fails(ctx, file("wider").read::<Particle, 2, [usize; 2]>(ctx, "b"), Format, &["note", "`converted()`"])?;
        assert_fails(
            ctx,
            file("wider").converted().read::<Cell, 2, [usize; 2]>(ctx, "b"),
            Format,
            &["no field `open`"],
        )?;
    }};
}

/// `$file` gives a place for an array of ours by its name.
macro_rules! round_trip {
    ($ctx:expr, $file:expr) => {{
        let (ctx, file) = ($ctx, $file);
        read_theirs!(ctx, file, |name: &str, array| file(&format!("ours-{name}")).write(ctx, array));
        let mut wide = zeroed(ctx, "wide", [6, 7], Distribution::Blocked)?;
        number(&mut wide, |i| i as f64);
        file("ours-narrow").stored_as::<f16>().write(ctx, &wide)?;
        number(&mut wide, |i| if i == 30 { 1e5 } else { 0.0 });
        let words = ["\"wide\"", "index [4, 2]", "100000.0 does not fit f16"];
        assert_fails(ctx, file("ours-narrow").stored_as::<f16>().write(ctx, &wide), InvalidArgument, &words)?;
        assert_fails(ctx, file("ours-narrow").stored_as::<Cell>().write(ctx, &wide), InvalidArgument, &["Cell"])?;
    }};
}

fn agree_with_numpy(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let file = |name: &str| Npy::new(dir.join(format!("{name}.npy")));
        once(ctx, || python("numpy", SCRIPT, dir, &["write", "npy"]))?;
        round_trip!(ctx, file);
        holding(ctx, |i| i as i64, |array| file("python2").read_into(ctx, array))?;
        assert_fails(ctx, file("objects").read::<u8, 1, usize>(ctx, "a"), Format, &["pickled", "astype"])?;
        #[cfg(feature = "npz")]
        for archive in ["plain.npz", "packed.npz"].map(|name| dir.join(name)) {
            read_theirs!(ctx, |name: &str| Npy::new(&archive).member(name), |_, _| Result::Ok(()));
            let whole = Npy::new(&archive);
            assert_eq!(whole.list(ctx)?[..2], ["bool", "f2"]);
            assert_fails(ctx, whole.info(ctx), Format, &["Npy::member"])?;
            assert_fails(ctx, whole.clone().member("none").info(ctx), Format, &["no member \"none\"", "\"c16\""])?;
            assert_fails(ctx, file("f4").member("a").info(ctx), Format, &["not a .npz file: it is a .npy file"])?;
            let mask: Matrix<Bool> = whole.clone().member("bool.npy").read(ctx, "mask")?;
            assert_fails(ctx, whole.clone().member("bool").write(ctx, &mask), InvalidArgument, &[".npy"])?;

            // The first member ends just before the second one's signature.
            let mut bytes = fs::read(&archive)?;
            let end = 1 + bytes[1..].windows(4).position(|window| window == b"PK\x03\x04").unwrap();
            bytes[end - 4] ^= 1;
            once(ctx, || fs::write(&archive, &bytes))?;
            assert_fails(
                ctx,
                whole.clone().member("bool").read::<Bool, 2, [usize; 2]>(ctx, "a"),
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
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpoint-format-1");
    let saved = Checkpoints::new(fixture).latest(ctx)?.unwrap();
    let pairs = saved.read::<[u8; 2], 1, usize>(ctx, "pairs", "pairs")?;
    let (cells, halves) =
        (saved.read::<Cell, 1, usize>(ctx, "pairs", "c")?, saved.read::<f16, 1, usize>(ctx, "pairs", "h")?);
    for bytes in [dash::bytemuck::cast_slice(cells.local()), dash::bytemuck::cast_slice::<_, [u8; 2]>(halves.local())] {
        assert_eq!(bytes, pairs.local());
    }
    assert_fails(
        ctx,
        saved.read::<u16, 1, usize>(ctx, "pairs", "a"),
        Format,
        &["2 opaque bytes", "type that was written"],
    )?;

    in_scratch(ctx, |dir| {
        // The first release wrote complex numbers as it still writes any type that it cannot name.
        let (file, mut old) = (Npy::new(dir.join("a.npy")), zeroed(ctx, "old", [6, 7], Distribution::Blocked)?);
        number(&mut old, |i| [wave(i).re, wave(i).im]);
        file.write(ctx, &old)?;
        assert!(fs::read(dir.join("a.npy"))?[10..].starts_with(b"{'descr': '|V16'"));
        file.write(ctx, &holding(ctx, wave, |array| file.read_into(ctx, array))?)?;
        holding(ctx, |i| [wave(i).re, wave(i).im], |array| file.read_into(ctx, array)).map(drop)
    })
}
