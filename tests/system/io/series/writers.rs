//! One file and one writer for a series, and readers beside that writer.

use std::fs;
use std::io::ErrorKind::{NotFound, ResourceBusy};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use dash::io::{Frame, Hdf5, Series};
use dash::{Array, Context, Result};
use dash_system_tests::{Lane, Scratch};

use crate::harness::Case;
use crate::io::claims::{at_every_pause, other_job};
use crate::io::python::{h5py, python};
use crate::io::support::*;
use crate::io::views::working_in;

pub const CASES: &[Case] = &[
    case!(one_name_for_two_files_is_refused, units = [2]),
    job!(
        a_writer_that_wakes_up_anywhere_does_no_harm,
        on = [InProcess]
    ),
    job!(
        a_takeover_while_elements_are_written_costs_no_copy,
        on = [InProcess]
    ),
    job!(
        a_lost_claim_returns_only_to_an_unchanged_file,
        on = [InProcess]
    ),
    case!(a_new_reader_sees_what_an_old_one_cannot, units = [2]),
    case!(threads_read_while_one_appends, units = [2]),
    case!(
        links_to_other_files_are_followed,
        units = [1],
        on = [InProcess],
        needs = h5py
    ),
    program!(append_a_few),
];

const LEASE: &str = ".run.h5.series";
const LEN: usize = 3000;

fn append(ctx: &Context, series: &Series, step: u64, value: u64) -> Result<()> {
    let mut field = Array::<u64>::new(ctx.team(), (ctx.id(), "field"), LEN)?;
    dash::fill(ctx, &mut field, value)?;
    series.append(ctx, Frame::new(step, step as f64).field("u", &field))
}

/// The one value that fills a frame.
fn value_of(ctx: &Context, series: &Series, step: u64) -> Result<u64> {
    let field: Array<u64> = series.field(step, "u").read(ctx, (ctx.id(), "again"))?;
    let values = field.to_vec(ctx)?;
    assert!(
        values.len() == LEN && values.iter().all(|&value| value == values[0]),
        "frame {step} is a mixture"
    );
    Ok(values[0])
}

fn one_name_for_two_files_is_refused(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let homes = [dir.join("0"), dir.join("1")];
        once(ctx, || homes.iter().try_for_each(fs::create_dir))?;
        append(ctx, &Series::new(homes[1].join("run.h5")), 0, 7)?;
        let old = fs::read(homes[1].join("run.h5"))?;
        for has_a_copy in [false, true] {
            working_in(&homes[ctx.team().unit()], || {
                for series in [Series::new("run.h5"), Series::new("run.h5").compressed(1)] {
                    let words = ["run.h5", "another place"];
                    assert_refused(ctx, append(ctx, &series, 1, 8), NotFound, &words)?;
                    assert_refused(ctx, series.claim(ctx), NotFound, &words)?;
                    assert_refused(ctx, series.rewind(ctx, 0), NotFound, &words)?;
                }
                Result::Ok(())
            })?;
            assert!(fs::read(homes[1].join("run.h5"))? == old);
            assert_eq!(
                fs::read(homes[0].join("run.h5")).ok().as_ref(),
                has_a_copy.then_some(&old)
            );
            once(ctx, || fs::write(homes[0].join("run.h5"), &old))?;
        }

        // One unit changes its working directory between two frames.
        let series = Series::new("run.h5");
        working_in(&homes[0], || append(ctx, &series, 1, 8))?;
        let late = working_in(&homes[ctx.team().unit()], || append(ctx, &series, 2, 9));
        assert_refused(ctx, late, NotFound, &["another place"])?;
        assert!(fs::read(homes[1].join("run.h5"))? == old);
        Ok(())
    })
}

/// Arguments: a directory, and `plain` or `compressed`. It tries every frame, whatever became of
/// the one before.
fn append_a_few() -> Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let body = |ctx: &Context| {
        let series = Series::new(Path::new(&args[1]).join("run.h5")).durable(false);
        let series = if args[2] == "compressed" {
            series.compressed(1)
        } else {
            series
        };
        series.claim(ctx)?;
        for step in 0..2 {
            if let Err(error) = append(ctx, &series, step, 1) {
                assert_eq!(error.io_kind(), Some(ResourceBusy), "{error}");
            }
        }
        Ok(())
    };
    match dash::run_in_process(2, body) {
        Err(error) if error.io_kind() == Some(ResourceBusy) => Ok(()),
        outcome => outcome.map(drop),
    }
}

fn a_writer_that_wakes_up_anywhere_does_no_harm(lane: &Lane) {
    for storage in ["plain", "compressed"] {
        let files =
            |dir: &Path| ["run.h5", "run.xdmf"].map(|name| fs::read(dir.join(name)).unwrap());
        let take_over = |dir: &Path| {
            let _ = fs::remove_file(dir.join(".run.h5.lock"));
            other_job(|ctx| {
                let series = Series::new(dir.join("run.h5")).durable(false);
                (5..8).try_for_each(|step| append(ctx, &series, step, 2))
            })
            .unwrap();
            files(dir)
        };
        let check = |dir: &Path, left: [Vec<u8>; 2]| {
            other_job(|ctx| {
                let series = Series::new(dir.join("run.h5"));
                let frames = series.frames(ctx)?;
                assert!(
                    frames.ends_with(&[(5, 5.0), (6, 6.0), (7, 7.0)]),
                    "{frames:?}"
                );
                for (step, _) in frames {
                    assert_eq!(value_of(ctx, &series, step)?, if step < 5 { 1 } else { 2 });
                }
                Ok(())
            })
            .unwrap();
            // Late elements may land in space that nothing uses.
            let [series, xdmf] = files(dir);
            assert!(series.len() == left[0].len() && xdmf == left[1]);
            assert_eq!(names_in(dir), ["run.h5", "run.xdmf"]);
        };
        let points = at_every_pause(
            lane,
            ("io::series::writers::append_a_few", storage),
            LEASE,
            take_over,
            check,
        );
        assert!(points > 40, "only {points} points");
    }
}

fn a_takeover_while_elements_are_written_costs_no_copy(_: &Lane) {
    let dir = Scratch::new();
    let path = dir.join("run.h5");
    let is_first_report = AtomicBool::new(true);
    let take_over = |_| {
        if is_first_report.swap(false, SeqCst) {
            let inode = fs::metadata(&path).unwrap().ino();
            fs::remove_file(dir.join(LEASE)).unwrap();
            other_job(|ctx| append(ctx, &Series::new(&path), 0, 2)).unwrap();
            assert_eq!(fs::metadata(&path).unwrap().ino(), inode);
        }
    };
    let outcome = dash::run_in_process(1, |ctx| {
        let series = Series::new(&path).buffer_bytes(64).on_progress(take_over);
        assert_refused(
            ctx,
            append(ctx, &series, 0, 1),
            ResourceBusy,
            &["lost its claim"],
        )?;
        value_of(ctx, &series, 0)
    });
    assert_eq!(outcome.unwrap(), [2]);
}

fn a_lost_claim_returns_only_to_an_unchanged_file(_: &Lane) {
    let dir = Scratch::new();
    let path = dir.join("run.h5");
    let outcome = dash::run_in_process(1, |ctx| {
        let series = Series::new(&path);
        append(ctx, &series, 0, 1)?;
        fs::remove_file(dir.join(LEASE))?;
        append(ctx, &series, 1, 1)?;

        fs::remove_file(dir.join(LEASE))?;
        other_job(|ctx| append(ctx, &Series::new(&path), 2, 2))?;
        for step in [2, 3] {
            assert_refused(
                ctx,
                append(ctx, &series, step, 1),
                ResourceBusy,
                &["lost its claim"],
            )?;
        }
        assert_refused(
            ctx,
            series.rewind(ctx, 0),
            ResourceBusy,
            &["lost its claim"],
        )?;
        assert_eq!(series.frames(ctx)?.len(), 3);
        value_of(ctx, &series, 2)
    });
    assert_eq!(outcome.unwrap(), [2]);
}

fn await_flag(flag: &AtomicBool) {
    while !flag.load(SeqCst) {
        dash::thread::sleep(Duration::from_millis(1));
    }
}

/// The library keeps the file open for as long as the first read lasts.
fn a_new_reader_sees_what_an_old_one_cannot(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let series = Series::new(dir.join("run.h5")).compressed(1);
        append(ctx, &series, 0, 10)?;
        append(ctx, &series, 1, 11)?;
        let team = ctx.team();
        let is_reading = AtomicBool::new(false);
        let may_finish = AtomicBool::new(false);
        let slow = Series::new(dir.join("run.h5")).on_progress(|_| {
            is_reading.store(true, SeqCst);
            await_flag(&may_finish);
        });
        dash::thread::scope(|scope| {
            let reader = scope.spawn(|| team.with_context("reader", |ctx| value_of(ctx, &slow, 0)));
            await_flag(&is_reading);
            let rewrite = || {
                let old = value_of(ctx, &series, 1)?;
                append(ctx, &series, 1, 21)?;
                append(ctx, &series, 2, 22)?;
                let by_path: Array<u64> =
                    Hdf5::new(dir.join("run.h5"), "frames/0000000001/u").read(ctx, "by path")?;
                let new = [
                    by_path.local()[0],
                    value_of(ctx, &series, 1)?,
                    value_of(ctx, &series, 2)?,
                ];
                Result::Ok((old, new, series.frames(ctx)?.len()))
            };
            let found = rewrite();
            may_finish.store(true, SeqCst);
            assert_eq!(found?, (11, [21, 21, 22], 3));
            assert_eq!(reader.join().unwrap()?, 10);
            Ok(())
        })
    })
}

/// Frame 1 is replaced again and again, with rising values.
fn threads_read_while_one_appends(ctx: &Context) -> Result<()> {
    const LAST: u64 = 25;
    let team = ctx.team();
    in_scratch(ctx, |dir| {
        for series in [
            Series::new(dir.join("plain.h5")),
            Series::new(dir.join("packed.h5")).compressed(1),
        ] {
            let series = series.durable(false);
            append(ctx, &series, 0, 0)?;
            append(ctx, &series, 1, 0)?;
            let written = AtomicU64::new(0);
            let read = |ctx: &Context| loop {
                let least = written.load(SeqCst);
                let value = value_of(ctx, &series, 1)?;
                assert!(value >= least, "read {value} after {least} was written");
                assert_eq!(series.frames(ctx)?[..2], [(0, 0.0), (1, 1.0)]);
                assert_eq!(series.frame(1).attributes(ctx)?.value::<u64>("step")?, 1);
                if value == LAST {
                    return Result::Ok(());
                }
            };
            dash::thread::scope(|scope| {
                let readers =
                    ["one", "two"].map(|id| scope.spawn(move || team.with_context(id, read)));
                for value in 1..=LAST {
                    append(ctx, &series, 1, value)?;
                    written.store(value, SeqCst);
                    append(ctx, &series, 2, value)?;
                }
                readers
                    .into_iter()
                    .try_for_each(|reader| reader.join().unwrap())
            })?;
        }
        Ok(())
    })
}

fn links_to_other_files_are_followed(ctx: &Context) -> Result<()> {
    const LINK: &str = "
import h5py
h5py.File('other.h5', 'w')['depth'] = [1.5, 2.5]
with h5py.File('run.h5', 'r+') as file:
    file['linked'] = h5py.ExternalLink('other.h5', 'depth')
    layout = h5py.VirtualLayout((2,), 'f8')
    layout[:] = h5py.VirtualSource('other.h5', 'depth', (2,))
    file.create_virtual_dataset('virtual', layout)
";
    in_scratch(ctx, |dir| {
        append(ctx, &Series::new(dir.join("run.h5")), 0, 1)?;
        python("h5py", LINK, dir, &[])?;
        append(ctx, &Series::new(dir.join("run.h5")), 1, 1)?;
        for name in ["linked", "virtual"] {
            let depth: Array<f64> = Hdf5::new(dir.join("run.h5"), name).read(ctx, "depth")?;
            assert_eq!(depth.local(), [1.5, 2.5]);
        }
        Ok(())
    })
}
