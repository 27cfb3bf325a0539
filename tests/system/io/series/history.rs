//! One history in each series, and one XDMF file for each.

use std::fs;
use std::io::ErrorKind::AlreadyExists;
use std::path::Path;

use dash::ErrorKind::{InvalidArgument, Mismatch};
use dash::io::{Frame, Hdf5, Series};
use dash::{Array, Context, Result};

use crate::harness::Case;
use crate::io::support::*;

pub const CASES: &[Case] = &[
    case!(a_restart_ends_the_old_history, units = [2]),
    case!(another_run_changes_nothing, units = [2]),
    case!(a_long_history_is_set_aside, units = [1], on = [InProcess]),
    case!(
        a_users_xdmf_file_is_untouched,
        units = [2],
        on = [InProcess]
    ),
    case!(
        each_series_has_its_own_xdmf_file,
        units = [1],
        on = [InProcess]
    ),
];

/// The frame's one field is filled with its time.
fn append(ctx: &Context, series: &Series, step: u64, time: f64) -> Result<()> {
    let mut field = Array::<f64>::new(ctx.team(), "field", 3)?;
    dash::fill(ctx, &mut field, time)?;
    series.append(ctx, Frame::new(step, time).field("u", &field))
}

fn first_run(ctx: &Context, path: &Path) -> Result<()> {
    let series = Series::new(path).attribute("title", "first");
    for step in [20, 30, 40] {
        append(ctx, &series, step, step as f64 / 10.0)?;
    }
    Ok(())
}

fn value_in(ctx: &Context, path: &Path, dataset: &str) -> Result<f64> {
    let field: Array<f64> = Hdf5::new(path, dataset).read(ctx, "again")?;
    Ok(field.to_vec(ctx)?[0])
}

fn times_in_xdmf(path: &Path) -> Vec<f64> {
    let text = fs::read_to_string(path).unwrap();
    text.split("<Time Value=\"")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap().parse().unwrap())
        .collect()
}

fn a_restart_ends_the_old_history(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let path = dir.join("run.h5");
        first_run(ctx, &path)?;
        let series = Series::new(&path).attribute("title", "second");
        append(ctx, &series, 30, 2.5)?;
        assert_eq!(series.frames(ctx)?, [(20, 2.0), (30, 2.5)]);
        assert_eq!(times_in_xdmf(&dir.join("run.xdmf")), [2.0, 2.5]);
        ctx.barrier()?;
        append(ctx, &series, 35, 2.75)?;
        assert_eq!(times_in_xdmf(&dir.join("run.xdmf")), [2.0, 2.5, 2.75]);

        assert_fails(
            ctx,
            series.rewind(ctx, ctx.team().unit() as u64),
            Mismatch,
            &["step"],
        )?;
        series.rewind(ctx, 36)?;
        series.rewind(ctx, 21)?;
        assert_eq!(times_in_xdmf(&dir.join("run.xdmf")), [2.0]);
        ctx.barrier()?;
        append(ctx, &series, 25, 2.25)?;
        assert_eq!(series.frames(ctx)?, [(20, 2.0), (25, 2.25)]);

        // A job that was killed before its first checkpoint looks like a new run with the same
        // steps.
        append(ctx, &series, 20, 9.0)?;
        assert_eq!(series.frames(ctx)?, [(20, 9.0)]);

        for (group, step, time) in [
            (1, 30, 3.0),
            (1, 40, 4.0),
            (2, 30, 2.5),
            (2, 35, 2.75),
            (3, 20, 2.0),
            (3, 25, 2.25),
        ] {
            assert_eq!(
                value_in(
                    ctx,
                    &path,
                    &format!("dash_superseded/{group:04}/{step:010}/u")
                )?,
                time
            );
        }
        assert_eq!(
            Hdf5::new(&path, "dash_superseded/0001")
                .attributes(ctx)?
                .text("title")?,
            "first"
        );
        assert_eq!(
            Hdf5::new(&path, "/").attributes(ctx)?.text("title")?,
            "second"
        );
        Ok(())
    })
}

fn another_run_changes_nothing(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let path = dir.join("run.h5");
        first_run(ctx, &path)?;
        let files = || {
            [
                fs::read(&path).unwrap(),
                fs::read(dir.join("run.xdmf")).unwrap(),
            ]
        };
        let before = files();
        let series = Series::new(&path)
            .attribute("title", "second")
            .geometry([5.0], [5.0]);
        series.claim(ctx)?;
        for (step, time, words) in [
            (0, 0.0, "different runs"),
            (25, 2.5, "different runs"),
            (50, 0.5, "before the time 4.0 of step 40"),
            (30, 1.5, "before the time 2.0 of step 20"),
        ] {
            assert_fails(
                ctx,
                append(ctx, &series, step, time),
                InvalidArgument,
                &[words, "Series::rewind"],
            )?;
        }
        assert!(files() == before);

        series.rewind(ctx, 0)?;
        append(ctx, &series, 0, 0.0)?;
        assert_eq!(series.frames(ctx)?, [(0, 0.0)]);
        assert_eq!(
            value_in(ctx, &path, "dash_superseded/0001/0000000040/u")?,
            4.0
        );
        Ok(())
    })
}

/// Enough frames for the library to keep their names in a tree, which it merges and frees as they
/// leave.
fn a_long_history_is_set_aside(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let path = dir.join("run.h5");
        let series = Series::new(&path).durable(false);
        let mut next = 0;
        for (end, restart) in [(200, 150), (160, 3), (30, 0)] {
            for step in next..end {
                append(ctx, &series, step, step as f64)?;
            }
            append(ctx, &series, restart, restart as f64)?;
            next = restart + 1;
            assert!(
                series
                    .frames(ctx)?
                    .into_iter()
                    .eq((0..next).map(|step| (step, step as f64)))
            );
        }
        assert_eq!(
            value_in(ctx, &path, "dash_superseded/0001/0000000199/u")?,
            199.0
        );
        assert_eq!(
            value_in(ctx, &path, "dash_superseded/0002/0000000077/u")?,
            77.0
        );
        Ok(())
    })
}

fn a_users_xdmf_file_is_untouched(ctx: &Context) -> Result<()> {
    const USERS: &str =
        "<Xdmf><Domain><DataItem>mesh.h5:/frames/0000000001/u</DataItem></Domain></Xdmf>";
    in_scratch(ctx, |dir| {
        once(ctx, || fs::write(dir.join("mesh.xdmf"), USERS))?;
        for step in 1..=2 {
            append(ctx, &Series::new(dir.join("mesh.h5")), step, step as f64)?;
        }
        once(ctx, || {
            assert_eq!(names_in(dir), ["mesh.h5", "mesh.h5.xdmf", "mesh.xdmf"]);
            assert_eq!(times_in_xdmf(&dir.join("mesh.h5.xdmf")), [1.0, 2.0]);
            Ok(())
        })?;

        // The user takes the next name while the series runs, and then the last.
        let series = Series::new(dir.join("mesh.h5"));
        series.claim(ctx)?;
        once(ctx, || fs::write(dir.join("mesh.h5.xdmf"), USERS))?;
        append(ctx, &series, 3, 3.0)?;
        assert_eq!(
            times_in_xdmf(&dir.join("mesh.h5.dash.xdmf")),
            [1.0, 2.0, 3.0]
        );
        once(ctx, || fs::write(dir.join("mesh.h5.dash.xdmf"), USERS))?;
        assert_refused(
            ctx,
            append(ctx, &series, 4, 4.0),
            AlreadyExists,
            &["frame 4 is stored", "no name is free"],
        )?;
        for name in ["mesh.xdmf", "mesh.h5.xdmf", "mesh.h5.dash.xdmf"] {
            assert_eq!(fs::read_to_string(dir.join(name))?, USERS);
        }
        Ok(())
    })
}

fn each_series_has_its_own_xdmf_file(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let names = [
            ("Re0.1", "Re0.1.xdmf"),
            ("Re0.2", "Re0.2.xdmf"),
            ("run.h5", "run.xdmf"),
            ("run.hdf5", "run.hdf5.xdmf"),
            ("run", "run.dash.xdmf"),
        ];
        for step in 0..2 {
            for (number, (series, _)) in names.iter().enumerate() {
                append(
                    ctx,
                    &Series::new(dir.join(series)),
                    step,
                    (10 * number as u64 + step) as f64,
                )?;
            }
        }
        for (number, (_, xdmf)) in names.iter().enumerate() {
            assert_eq!(
                times_in_xdmf(&dir.join(xdmf)),
                [0, 1].map(|step| (10 * number + step) as f64),
                "{xdmf}"
            );
        }
        assert_eq!(names_in(dir).len(), 2 * names.len());
        Ok(())
    })
}
