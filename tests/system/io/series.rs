//! Time series: what h5py and VTK see, restarts, refusals, and the cost of a frame.

pub mod crashes;
pub mod history;
pub mod viewers;
pub mod writers;

use std::fs;
use std::io::ErrorKind::{NotFound, ResourceBusy};
use std::path::Path;

use dash::ErrorKind::{Format, InvalidArgument, Mismatch};
use dash::io::{Frame, Hdf5, Series};
use dash::{Array, Context, Distribution, Element, Matrix, NArray, Result};

use self::viewers::in_vtk;
use super::python::{h5py, python, vtk};
use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(h5py_reads_a_restarted_run, units = [1, 3], needs = h5py),
    case!(vtk_reads_a_restarted_run, units = [2], needs = vtk),
    case!(bad_frames_and_rivals_are_refused, units = [2]),
    case!(a_late_frame_costs_no_more, units = [1], on = [InProcess]),
    case!(
        a_new_geometry_leaves_old_frames_in_place,
        units = [2],
        on = [InProcess, OneHost]
    ),
    case!(format_1_reads_and_goes_on, units = [3], needs = vtk),
];

pub const SCRIPT: &str = include_str!("series.py");
const ODD_NAME: &str = "<\"ρ\" & v>";

/// An array whose element i is i plus `base`.
pub fn counting<T: Element + From<u8> + std::ops::Add<Output = T>, const N: usize>(
    ctx: &Context,
    id: &str,
    (shape, distribution): ([usize; N], Distribution),
    (value, base): (fn(usize) -> T, u8),
) -> Result<NArray<T, N>> {
    let mut array = zeroed(ctx, id, shape, distribution)?;
    number(&mut array, value);
    array
        .local_mut()
        .iter_mut()
        .for_each(|element| *element = *element + base.into());
    Ok(array)
}

fn append(ctx: &Context, series: &Series, step: u64, time: f64, base: u8) -> Result<()> {
    let u = counting(
        ctx,
        "u",
        ([5, 7], Distribution::Blocked),
        (|i| i as f64, base),
    )?;
    let v = counting(
        ctx,
        "v",
        ([5, 7], Distribution::Cyclic),
        (|i| i as f64, base),
    )?;
    let frame = Frame::new(step, time)
        .field("u", &u)
        .field_as::<f32>(ODD_NAME, &v);
    series.append(
        ctx,
        frame
            .attribute("base", base)
            .field_attribute("u", "units", "K"),
    )
}

/// The second job repeats a step.
fn run_twice(ctx: &Context, path: &Path) -> Result<()> {
    let series = Series::new(path)
        .attribute("title", "a <run> & more")
        .geometry([1.0, -2.0], [0.5, 0.25]);
    for (step, time, base) in [(5, 0.5, 3), (10, 1.0, 0), (20, 2.0, 1), (30, 3.0, 2)] {
        append(ctx, &series, step, time, base)?;
    }
    drop(series);
    append(ctx, &Series::new(path).compressed(4), 20, 2.5, 4)
}

fn check_the_run(ctx: &Context, series: &Series) -> Result<()> {
    assert_eq!(series.frames(ctx)?[..3], [(5, 0.5), (10, 1.0), (20, 2.5)]);
    for (step, base) in [(5, 3), (10, 0), (20, 4)] {
        assert_eq!(
            series.frame(step).attributes(ctx)?.value::<u32>("base")?,
            base
        );
        for name in ["u", ODD_NAME] {
            let field: Matrix<u32> = series.field(step, name).converted().read(ctx, "field")?;
            assert!(field.to_vec(ctx)?.into_iter().eq(base..base + 35));
        }
    }
    Ok(())
}

fn h5py_reads_a_restarted_run(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (path, mesh) = (dir.join("run.h5"), Hdf5::new(dir.join("run.h5"), "mesh"));
        mesh.write(ctx, &Array::<u8>::new(ctx.team(), "mesh", 3)?)?;
        run_twice(ctx, &path)?;
        check_the_run(ctx, &Series::new(&path))?;
        assert_eq!(
            (mesh.info(ctx)?.shape(), names_in(dir)),
            (&[3][..], vec!["run.h5".into(), "run.xdmf".into()])
        );
        once(ctx, || {
            python("h5py", SCRIPT, dir, &["with_h5py", "run.h5"])
        })
    })
}

fn vtk_reads_a_restarted_run(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        run_twice(ctx, &dir.join("a <run> & ü.h5"))?;
        once(ctx, || in_vtk(dir, &["counting", "a <run> & ü.h5"]))
    })
}

fn bad_frames_and_rivals_are_refused(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (path, unit) = (dir.join("run.h5"), ctx.team().unit());
        let (series, mut a) = (Series::new(&path), Array::<f64>::new(ctx.team(), "a", 10)?);
        series.append(ctx, Frame::new(1, 0.0).field("a", &a))?;
        dash::fill(ctx, &mut a, 0.5)?;
        let (before, frame) = (fs::read(&path)?, || Frame::new(1, 1.0).field("a", &a));
        for (frame, kind, words) in [
            (frame().field("a", &a), InvalidArgument, "two fields"),
            (frame().field("b/c", &a), InvalidArgument, "\"b/c\""),
            (frame().field("b:c", &a), InvalidArgument, "\"b:c\""),
            (
                frame().field_as::<u8>("b", &a),
                InvalidArgument,
                "0.5 does not fit u8",
            ),
            (frame().attribute("time", 3), InvalidArgument, "\"time\""),
            (
                frame().field_attribute("b", "units", "K"),
                InvalidArgument,
                "none of its fields",
            ),
            (Frame::new(1, f64::NAN), InvalidArgument, "NaN"),
            (Frame::new(1, unit as f64), Mismatch, "time 1.0"),
            (frame().attribute("unit", unit), Mismatch, "\"unit\": 1"),
        ] {
            assert_fails(ctx, series.append(ctx, frame), kind, &[words])?;
            assert!(fs::read(&path)? == before, "{words}");
            ctx.barrier()?;
        }
        assert_refused(
            ctx,
            Series::new(&path).claim(ctx),
            ResourceBusy,
            &["a series", "run.h5"],
        )?;
        assert_refused(
            ctx,
            Hdf5::new(&path, "b").write(ctx, &a),
            ResourceBusy,
            &["a series"],
        )?;
        assert_eq!(
            Series::repair(&path).unwrap_err().io_kind(),
            Some(ResourceBusy)
        );
        once(ctx, || fs::rename(&path, dir.join("moved.h5")))?;
        assert_refused(
            ctx,
            series.append(ctx, frame()),
            NotFound,
            &["removed or replaced"],
        )?;
        series.append(ctx, Frame::new(2, 0.0))?;
        assert_eq!(
            (
                series.frames(ctx)?,
                Series::new(dir.join("moved.h5")).frames(ctx)?
            ),
            (vec![(2, 0.0)], vec![(1, 0.0)])
        );
        drop(series);

        Hdf5::new(&path, "frames")
            .attribute("dash_series_format", 3)
            .write_attributes(ctx)?;
        assert_fails(
            ctx,
            Series::new(&path).claim(ctx),
            Format,
            &["format 3", "later release"],
        )?;
        Hdf5::new(dir.join("other.h5"), "frames/a").write(ctx, &a)?;
        assert_fails(
            ctx,
            Series::new(dir.join("other.h5")).claim(ctx),
            Format,
            &["no series"],
        )?;
        once(ctx, || fs::write(&path, "precious"))?;
        assert_fails(
            ctx,
            Series::new(&path).claim(ctx),
            Format,
            &["not an HDF5 file"],
        )?;
        assert_eq!(fs::read(&path)?, b"precious");
        assert_fails(
            ctx,
            Series::new(dir.join("12:00.h5")).claim(ctx),
            InvalidArgument,
            &["':'"],
        )?;
        assert_fails(
            ctx,
            Series::new(&path).geometry([0.0], [0.0]).claim(ctx),
            InvalidArgument,
            &["spacings"],
        )?;
        assert_refused(
            ctx,
            Series::new(dir.join("no/a.h5")).claim(ctx),
            NotFound,
            &["no/a.h5"],
        )
    })
}

fn a_late_frame_costs_no_more(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (series, a) = (
            Series::new(dir.join("run.h5")).durable(false),
            Array::<u8>::new(ctx.team(), "a", 100)?,
        );
        let bytes_of_frames = |steps: std::ops::Range<u64>| {
            let (read, written) = bytes_moved();
            steps.into_iter().try_for_each(|step| {
                series.append(ctx, Frame::new(step, step as f64).field("a", &a))
            })?;
            Result::Ok(bytes_moved().0 - read + bytes_moved().1 - written)
        };
        let late = bytes_of_frames(0..1400).and_then(|_| bytes_of_frames(1400..1500))? / 100;
        // The library reads one block of names, of up to 8 KiB, and that is then written twice. The
        // XDMF file has 1 MB.
        assert!((1000..40_000).contains(&late), "{late} bytes a frame");
        assert_eq!(series.frames(ctx)?.len(), 1500);
        Ok(())
    })
}

fn format_1_reads_and_goes_on(ctx: &Context) -> Result<()> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/series-format-1");
    check_the_run(ctx, &Series::new(fixtures.join("run.h5")))?;
    in_scratch(ctx, |dir| {
        // The job was killed halfway through the changes for its last frame.
        let path = dir.join("run.h5");
        let copy = || {
            once(ctx, || {
                fs::read(fixtures.join("killed.h5")).and_then(|bytes| fs::write(&path, bytes))
            })
        };
        copy()?;
        check_the_run(ctx, &Series::new(&path))?;
        once(ctx, || {
            fs::write(dir.join("run.xdmf"), fs::read(fixtures.join("run.xdmf"))?)?;
            assert!(Series::repair(&path).unwrap() && !Series::repair(&path).unwrap());
            assert!(fs::read(&path)? == fs::read(fixtures.join("run.h5"))?);
            assert_eq!(names_in(dir), ["run.h5", "run.xdmf"]);
            in_vtk(dir, &["counting", "run.h5"])
        })?;
        copy()?;
        let series = Series::new(&path);
        append(ctx, &series, 30, 3.0, 0)?;
        assert_eq!(series.frames(ctx)?[3], (30, 3.0));
        assert_eq!(
            Hdf5::new(&path, "frames")
                .attributes(ctx)?
                .value::<u32>("dash_series_format")?,
            2
        );
        once(ctx, || in_vtk(dir, &["counting", "run.h5"]))?;
        check_the_run(ctx, &series)
    })
}

fn a_new_geometry_leaves_old_frames_in_place(ctx: &Context) -> Result<()> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/series-format-1");
    in_scratch(ctx, |dir| {
        let path = dir.join("run.h5");
        once(ctx, || {
            fs::read(fixtures.join("run.h5")).and_then(|bytes| fs::write(&path, bytes))
        })?;
        let origin_of = |dataset: &str| {
            Hdf5::new(&path, dataset)
                .attributes(ctx)?
                .values::<f64>("dash_origin")
        };
        let u = Matrix::<f64>::new(ctx.team(), "u", [3, 4])?;
        let series = Series::new(&path).geometry([7.0, 8.0], [1.0, 1.0]);
        series.append(ctx, Frame::new(30, 3.0).field("u", &u))?;
        assert_eq!(origin_of("frames/0000000005/u")?, [1.0, -2.0]);
        assert_eq!(origin_of("frames/0000000030/u")?, [7.0, 8.0]);
        drop(series);
        ctx.barrier()?;

        // Without its two lines of ours, the XDMF file is the user's.
        let xdmf = dir.join("run.xdmf");
        let text = fs::read_to_string(&xdmf)?;
        let edited: String = text
            .split_inclusive('\n')
            .filter(|it| !it.contains("DASH") && !it.contains("dash_series"))
            .collect();
        ctx.barrier()?;
        once(ctx, || fs::write(&xdmf, &edited))?;

        let afresh = Series::new(&path);
        afresh.rewind(ctx, 0)?;
        afresh.append(ctx, Frame::new(0, 0.0).field("u", &u))?;
        assert_eq!(origin_of("frames/0000000000/u")?, [0.0, 0.0]);
        assert_eq!(origin_of("dash_superseded/0001/0000000005/u")?, [1.0, -2.0]);
        assert_eq!(fs::read_to_string(&xdmf)?, edited);
        Ok(())
    })
}
