//! Boxes of files and views of arrays.

use std::array::from_fn;
use std::ops::Range;

use dash::ErrorKind::{Format, InvalidArgument, Mismatch, OutOfBounds};
use dash::io::{Hdf5, Npy};
use dash::{Array, Context, Distribution, Matrix, NArray, Result};

use super::python::{h5py, python};
use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(agree_with_python, units = [3], needs = h5py),
    case!(any_view_makes_the_round_trip, units = [1, 4]),
];

const SHAPE: [usize; 3] = [9, 11, 700];

fn some_box(rng: &mut fastrand::Rng, shape: [usize; 3]) -> [Range<usize>; 3] {
    shape.map(|len| {
        let start = rng.usize(..len);
        [
            0..len,
            start..start + 1,
            start..rng.usize(start..=len),
            0..len,
        ][rng.usize(..4)]
        .clone()
    })
}

fn some_array(
    ctx: &Context,
    id: &str,
    shape: [usize; 3],
    rng: &mut fastrand::Rng,
) -> Result<NArray<i32, 3>> {
    use Distribution::{BlockCyclic, Blocked, Cyclic, Whole};
    let distribution = from_fn(|_| [Blocked, Cyclic, BlockCyclic(4), Whole, Whole][rng.usize(..5)]);
    NArray::with_distribution(ctx.team(), id, shape, distribution)
}

fn positions_in(part: &[Range<usize>; 3]) -> Vec<i32> {
    let rows = part[0]
        .clone()
        .flat_map(|i| part[1].clone().map(move |j| i * SHAPE[1] + j));
    rows.flat_map(|row| part[2].clone().map(move |k| (row * SHAPE[2] + k) as i32))
        .collect()
}

fn agree_with_python(ctx: &Context) -> Result<()> {
    const SCRIPT: &str = include_str!("parts.py");
    in_scratch(ctx, |dir| {
        once(ctx, || python("h5py", SCRIPT, dir, &["write"]))?;
        let (npy, hdf5) = (
            |name: &str| Npy::new(dir.join(name)),
            |name: &str| Hdf5::new(dir.join("a.h5"), name),
        );
        let mut rng = fastrand::Rng::with_seed(1);
        macro_rules! read_boxes {
            ($($file:expr),*) => {$(
                for buffer in [9000, 30_000, 1 << 20, 1 << 20] {
                    let part = some_box(&mut rng, SHAPE);
                    let mut array = some_array(ctx, "a", part.clone().map(|range| range.len()), &mut rng)?;
                    $file.part(part.clone()).buffer_bytes(buffer).read_into(ctx, &mut array)?;
                    assert!(array.to_vec(ctx)? == positions_in(&part), "{} {part:?}", stringify!($file));
                }
                let plane: Matrix<f64> = $file.part((.., 2.., 3..=3)).converted().read(ctx, stringify!($file))?;
                assert!(plane.to_vec(ctx)?.into_iter().eq(positions_in(&[0..9, 2..11, 3..4]).into_iter().map(f64::from)));
            )*};
        }
        read_boxes!(
            npy("C.npy"),
            npy("F.npy"),
            hdf5("contiguous"),
            hdf5("big-endian"),
            hdf5("chunked")
        );
        #[cfg(feature = "npz")]
        read_boxes!(
            npy("plain.npz").member("C"),
            npy("packed.npz").member("C"),
            npy("packed.npz").member("F")
        );

        macro_rules! read_one_plane {
            ($($file:expr),*) => {$(
                let before = bytes_moved().0;
                let plane: Matrix<f64> = $file.part((1_000_000..=1_000_000, .., ..)).read(ctx, stringify!($file))?;
                assert!(bytes_moved().0 - before < 8 * 8 * plane.len() as u64);
                assert_numbered(&plane, |i| i as f64);
            )*};
        }
        let vast = |name: &str| Hdf5::new(dir.join(name), "a");
        read_one_plane!(
            npy("vast.npy"),
            vast("vast-contiguous.h5"),
            vast("vast-chunked.h5")
        );

        let mut cube: NArray<i32, 3> = npy("C.npy").read(ctx, "cube")?;
        let plane = cube.slice((.., 4..=4, ..));
        npy("plane.npy").write_range(ctx, &plane)?;
        hdf5("plane").write_range(ctx, &plane)?;
        hdf5("packed plane")
            .compressed(1)
            .write_range(ctx, &plane)?;
        npy("thinned.npy").write_range(ctx, &cube.slice((1.., .., 5..600)).step_by([3, 2, 7]))?;
        let mut list = dash::List::new(ctx.team(), "list")?;
        list.local_mut()
            .extend(vec![ctx.team().unit(); ctx.team().unit()]);
        list.commit(ctx)
            .and_then(|()| npy("list.npy").write_range(ctx, &list))?;
        once(ctx, || python("h5py", SCRIPT, dir, &["check"]))?;

        let file = npy("C.npy");
        assert_fails(
            ctx,
            file.clone().part((.., .., ..701)).read_into(ctx, &mut cube),
            OutOfBounds,
            &["[9, 11, 700]"],
        )?;
        assert_fails(
            ctx,
            file.clone().part((.., ..)).read_into(ctx, &mut cube),
            OutOfBounds,
            &["one range for each"],
        )?;
        assert_fails(
            ctx,
            file.clone().part((1.., .., ..)).read_into(ctx, &mut cube),
            Format,
            &["[8, 11, 700]"],
        )?;
        let own = file.clone().part((..ctx.team().unit(), .., ..));
        assert_fails(
            ctx,
            own.read::<i32, 3, [usize; 3]>(ctx, "a"),
            Mismatch,
            &["0..1"],
        )?;
        assert_fails(
            ctx,
            hdf5("a").part((1.., .., ..)).write(ctx, &cube),
            InvalidArgument,
            &["write_range"],
        )?;
        assert_fails(
            ctx,
            file.write_range(ctx, &cube.slice((..10, .., ..))),
            OutOfBounds,
            &["\"cube\""],
        )?;
        assert_numbered(&cube, |i| i as i32);
        Ok(())
    })
}

fn any_view_makes_the_round_trip(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let mut rng = fastrand::Rng::with_seed(ctx.team().size() as u64);
        for round in 0..12 {
            let (part, buffer) = (some_box(&mut rng, SHAPE), [10_000, 1 << 20][rng.usize(..2)]);
            let (mut from, mut to) = (
                some_array(ctx, "from", SHAPE, &mut rng)?,
                some_array(ctx, "to", SHAPE, &mut rng)?,
            );
            number(&mut from, |i| i as i32);
            macro_rules! through {
                ($file:expr) => {{
                    let file = $file.buffer_bytes(buffer).converted();
                    file.write_range(ctx, &from.slice(part.clone()))?;
                    file.read_into_range(ctx, &mut to.slice_mut(part.clone()))?;
                    assert_eq!(
                        file.info(ctx)?.shape(),
                        part.clone().map(|range| range.len())
                    );
                }};
            }
            match round % 3 {
                0 => through!(Npy::new(dir.join("a.npy")).stored_as::<f64>()),
                1 => through!(Hdf5::new(dir.join("a.h5"), "a")),
                _ => through!(
                    Hdf5::new(dir.join("a.h5"), "a")
                        .compressed(1)
                        .chunks([2, 4, 99])
                ),
            }
            let (mut expected, inside) = (vec![0; from.len()], positions_in(&part));
            inside
                .iter()
                .for_each(|&position| expected[position as usize] = position);
            assert!(
                to.to_vec(ctx)? == expected,
                "round {round}: {part:?} of {}",
                to.pattern()
            );
        }
        let (file, mut matrix) = (
            Npy::new(dir.join("a.npy")),
            Matrix::<u8>::new(ctx.team(), "m", [3, 2])?,
        );
        file.write(
            ctx,
            &Array::from_local(
                ctx,
                "a",
                if ctx.team().unit() == 0 {
                    &[1u8, 2, 3][..]
                } else {
                    &[]
                },
            )?,
        )?;
        file.read_into_range(ctx, &mut matrix.column_mut(1))?;
        assert_eq!(matrix.to_vec(ctx)?, [0, 1, 0, 2, 0, 3]);
        Ok(())
    })
}
