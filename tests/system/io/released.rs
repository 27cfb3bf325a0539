//! Files that the second release wrote. They stand for those that users have, and are never
//! regenerated.

use std::fmt::Debug;
use std::num::Wrapping;
use std::path::{Path, PathBuf};

use dash::bytemuck::{Pod, Zeroable};
use dash::io::{Checkpoints, MatrixMarket, Npy};
use dash::{Array, Bool, Complex, Context, Element, Matrix, Result, f16};

use super::support::{assert_numbered, entries_of, in_scratch, once};
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(typed_files_read_whole, units = [2]),
    case!(opaque_bytes_read_whole, units = [2]),
    case!(wrapping_integers_were_opaque_too, units = [2]),
    case!(matrices_read_whole, units = [2]),
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/files-0.1.1")
        .join(name)
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[bytemuck(crate = "dash::bytemuck")]
#[repr(C)]
struct Star {
    position: [f32; 3],
    id: u32,
    wave: Complex<f32>,
    mass: f16,
    is_lit: Bool,
    _padding: [u8; 5],
}
dash::record!(Star {
    position,
    id,
    wave,
    mass,
    is_lit,
    _padding
});

fn star(i: usize) -> Star {
    let x = i as f32;
    Star {
        position: [x, x + 0.25, x + 0.5],
        id: 100 + i as u32,
        wave: Complex::new(x, 1.0 - x),
        mass: f16::from_f32(x / 2.0),
        is_lit: (i % 2 == 1).into(),
        _padding: [0; 5],
    }
}

/// Its fields had no names when the fixtures were written.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[bytemuck(crate = "dash::bytemuck")]
#[repr(C)]
struct Marker {
    x: f64,
    id: u64,
}
dash::record!(Marker { x, id });

fn marker(i: usize) -> Marker {
    Marker {
        x: i as f64 / 3.0,
        id: (1 << 40) + i as u64,
    }
}

fn triple(i: usize) -> [f64; 3] {
    [i as f64, i as f64 / 3.0, -1.5]
}

fn wide(i: usize) -> u128 {
    (7 << 100) + i as u128
}

#[track_caller]
fn assert_whole<T: Element + Debug>(matrix: Matrix<T>, value: fn(usize) -> T) {
    assert_eq!(matrix.shape(), [2, 3]);
    assert_numbered(&matrix, value);
}

fn typed_files_read_whole(ctx: &Context) -> Result<()> {
    macro_rules! check {
        ($name:literal, $value:expr) => {
            assert_whole(
                Npy::new(fixture(concat!($name, ".npy"))).read(ctx, $name)?,
                $value,
            );
            #[cfg(feature = "hdf5")]
            assert_whole(
                dash::io::Hdf5::new(fixture("typed.h5"), $name).read(ctx, $name)?,
                $value,
            );
        };
    }
    check!("stars", star);
    check!("complex64", |i| Complex::new(i as f32, 0.5 - i as f32));
    check!("complex128", |i| Complex::new(
        i as f64 / 3.0,
        0.5 - i as f64
    ));
    check!("halves", |i| f16::from_f32(i as f32 / 4.0));
    check!("bools", |i| Bool::from(i % 3 == 0));
    Ok(())
}

fn opaque_bytes_read_whole(ctx: &Context) -> Result<()> {
    let triples = Npy::new(fixture("triples.npy"));
    assert_eq!(triples.info(ctx)?.element_type(), "24 opaque bytes");
    assert_whole(triples.read(ctx, "triples")?, triple);
    assert_whole(
        Npy::new(fixture("markers.npy")).read(ctx, "markers")?,
        marker,
    );
    assert_whole(Npy::new(fixture("wide.npy")).read(ctx, "wide")?, wide);
    let flat: Array<[f64; 3]> = triples.flattened().read(ctx, "flat")?;
    assert_eq!(flat.to_vec(ctx)?, Vec::from_iter((0..6).map(triple)));

    let saved = Checkpoints::new(fixture("checkpoints"))
        .latest(ctx)?
        .unwrap();
    assert_eq!(saved.value::<u32>("step")?, 7);
    assert_whole(saved.read(ctx, "stars", "stars")?, star);
    assert_whole(saved.read(ctx, "triples", "triples")?, triple);
    assert_whole(saved.read(ctx, "markers", "markers")?, marker);
    assert_whole(saved.read(ctx, "wide", "wide")?, wide);
    let list: Array<Marker> = saved.read(ctx, "list", "list")?;
    assert_eq!(list.len(), 5);
    assert_numbered(&list, marker);
    Ok(())
}

/// Their files differ from that of the 128-bit integers only in the size and the number of
/// elements.
fn wrapping_integers_were_opaque_too(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        once(ctx, || {
            let mut bytes = std::fs::read(fixture("wide.npy"))?;
            for (old, new) in [(&b"V16'"[..], &b"V8' "[..]), (b"(2, 3", b"(2, 6")] {
                let start = bytes
                    .windows(old.len())
                    .position(|text| text == old)
                    .expect("it is in the header");
                bytes[start..start + new.len()].copy_from_slice(new);
            }
            std::fs::write(dir.join("halves.npy"), bytes)
        })?;
        let file = Npy::new(dir.join("halves.npy"));
        let halves: Matrix<Wrapping<u64>> = file.read(ctx, "halves")?;
        assert_numbered(&halves, |i| {
            Wrapping((wide(i / 2) >> (64 * (i % 2))) as u64)
        });
        assert!(file.read::<u64, 2, [usize; 2]>(ctx, "plain").is_err());
        Ok(())
    })
}

fn matrices_read_whole(ctx: &Context) -> Result<()> {
    let file = |name: &str| MatrixMarket::new(fixture(name));
    let general = file("general.mtx").read::<f64>(ctx, "general")?;
    assert_eq!(general.shape(), [3, 4]);
    assert_eq!(
        entries_of(ctx, &general)?,
        [
            (0, 0, 0.1),
            (0, 3, -2.5e-300),
            (1, 1, 1e16),
            (2, 0, 1.0 / 3.0)
        ]
    );
    let symmetric = file("symmetric.mtx").read::<i32>(ctx, "symmetric")?;
    assert_eq!(
        entries_of(ctx, &symmetric)?,
        [(0, 0, 4), (0, 2, -7), (1, 1, 5), (2, 0, -7)]
    );
    let pattern = file("pattern.mtx").read::<u8>(ctx, "pattern")?;
    assert_eq!(
        entries_of(ctx, &pattern)?,
        [(0, 0, 1), (0, 3, 1), (1, 1, 1), (2, 0, 1)]
    );
    Ok(())
}
