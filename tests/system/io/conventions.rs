//! HDF5 datasets whose stored numbers are not the meant ones, or whose data is not there.

use std::io::ErrorKind::{InvalidInput, NotFound};

use dash::ErrorKind::{Format, Mismatch};
use dash::io::{Hdf5, Storable};
use dash::{Array, Context, Result};

use super::python::{h5py, python};
use super::support::*;
use super::views::working_in;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(packing_is_applied_or_refused, units = [2], needs = h5py),
    case!(
        data_that_is_not_there_is_an_error,
        units = [2],
        needs = h5py
    ),
];

const SCRIPT: &str = include_str!("conventions.py");
const STORED: [i16; 4] = [100, -999, 0, -4];

fn values<T: Storable>(ctx: &Context, dataset: Hdf5) -> Result<Vec<T>> {
    dataset.read::<T, 1, usize>(ctx, "values")?.to_vec(ctx)
}

fn packing_is_applied_or_refused(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        once(ctx, || python("h5py", SCRIPT, dir, &["write"]))?;
        let dataset = |name: &str| Hdf5::new(dir.join("a.nc"), name).durable(false);
        // As text, since NaN equals nothing.
        let meant = |name| {
            values::<f64>(ctx, dataset(name).converted()).map(|values| format!("{values:?}"))
        };
        let floats = |name| values::<f32>(ctx, dataset(name)).map(|values| format!("{values:?}"));
        for name in ["packed", "chunked", "ranged", "ranged-unpacked"] {
            assert_eq!(meant(name)?, "[295.0, NaN, 270.0, 269.0]", "{name}");
            assert_eq!(values::<i16>(ctx, dataset(name).raw())?, STORED);
            assert_fails(
                ctx,
                values::<i16>(ctx, dataset(name)),
                Format,
                &["packed", "converted()", "raw()"],
            )?;
        }
        assert_fails(
            ctx,
            meant("odd"),
            Format,
            &["`scale_factor` is not one finite number"],
        )?;
        assert_eq!(floats("marked")?, "[1.0, NaN, 3.0, NaN]");
        assert_eq!(floats("unwritten")?, "[1.0, NaN, 3.0, NaN]");
        assert_eq!(floats("labelled")?, "[1.0, 9.96921e36, 3.0, -1.0]");
        assert_eq!(meant("bytes")?, "[1.0, 200.0, NaN, 0.0]");
        assert_eq!(values::<u8>(ctx, dataset("bytes").part(..2))?, [1, 200]);

        let mut integers = Array::<i16>::new(ctx.team(), "integers", 4)?;
        dash::fill(ctx, &mut integers, 8)?;
        let words = ["index [1]", "-999 marks a missing value", "raw()"];
        assert_fails(
            ctx,
            dataset("counts").read_into(ctx, &mut integers),
            Format,
            &words,
        )?;
        assert_numbered(&integers, |_| 8);
        assert_eq!(values::<i16>(ctx, dataset("whole-counts"))?, STORED);
        let own = if ctx.team().unit() == 0 {
            dataset("counts").raw()
        } else {
            dataset("counts")
        };
        assert_fails(ctx, values::<i16>(ctx, own), Mismatch, &["`raw`"])?;

        let mut sevens = Array::<f32>::new(ctx.team(), "sevens", 4)?;
        dash::fill(ctx, &mut sevens, 7.0)?;
        dataset("retyped").write(ctx, &sevens)?;
        assert_eq!(floats("retyped")?, "[7.0, 7.0, 7.0, 7.0]");
        dataset("counts").write(ctx, &sevens)?;
        assert_refused(
            ctx,
            dataset("kept").write(ctx, &integers),
            InvalidInput,
            &["packed", "raw()"],
        )?;
        dataset("kept").raw().write(ctx, &integers)?;
        assert_eq!(meant("kept")?, "[272.0, 272.0, 272.0, 272.0]");
        dataset("rescaled")
            .attribute("scale_factor", 0.5)
            .write(ctx, &integers)?;
        assert_eq!(meant("rescaled")?, "[4.0, 4.0, 4.0, 4.0]");
        dash::fill(ctx, &mut integers, 200)?;
        dataset("ranged")
            .attribute("scale_factor", 0.5)
            .write(ctx, &integers)?;
        assert_eq!(meant("ranged")?, "[100.0, 100.0, 100.0, 100.0]");

        assert_eq!(dataset("x").info(ctx)?.shape(), [4]);
        assert_fails(ctx, floats("x"), Format, &["dimension without a variable"])?;
        assert_refused(
            ctx,
            dataset("x").write(ctx, &sevens),
            InvalidInput,
            &["dimension without a variable"],
        )?;
        once(ctx, || python("h5py", SCRIPT, dir, &["check"]))
    })
}

fn data_that_is_not_there_is_an_error(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        once(ctx, || python("h5py", SCRIPT, dir, &["write"]))?;
        let read = |name| values::<i16>(ctx, Hdf5::new(dir.join("virtual.h5"), name));
        for name in ["whole", "moved", "nested", "linked"] {
            assert_eq!(read(name)?, STORED, "{name}");
        }
        assert_eq!(read("outside")?, STORED[..3]);
        assert_refused(ctx, read("no-file"), NotFound, &["gone.h5"])?;
        assert_refused(ctx, read("no-inner"), NotFound, &["gone.h5"])?;
        assert_fails(
            ctx,
            read("no-dataset"),
            Format,
            &["\"gone\"", "source.h5", "missing"],
        )?;
        assert_fails(ctx, read("short"), Format, &["short.bin", "truncated"])?;
        assert_fails(ctx, read("itself"), Format, &["its own source", "16 deep"])?;
        assert_fails(ctx, read("ring"), Format, &["its own source", "16 deep"])?;

        // One file, whose source is another for each unit. Units of one process would share the
        // library's open files.
        if ctx.broadcast(0, std::process::id())? == ctx.broadcast(1, std::process::id())? {
            return Ok(());
        }
        let other = dir.join("other");
        once(ctx, || {
            std::fs::remove_file(other.join("virtual.h5"))?;
            std::fs::hard_link(dir.join("virtual.h5"), other.join("virtual.h5"))
        })?;
        for name in ["whole", "linked"] {
            let read = || values::<i16>(ctx, Hdf5::new("virtual.h5", name));
            let mixed = working_in(if ctx.team().unit() == 0 { dir } else { &other }, read);
            assert_fails(ctx, mixed, Format, &["differs between units"])?;
        }
        Ok(())
    })
}
