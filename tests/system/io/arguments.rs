//! Units that differ in an argument on which the outcome depends all get `Mismatch`, and nothing is
//! written.

use dash::ErrorKind::Mismatch;
use dash::io::{Checkpoints, Npy, Snapshot};
use dash::{Array, Context, Result};

use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(of_npy_files, units = [2]),
    #[cfg(feature = "hdf5")]
    case!(of_datasets, units = [2]),
    case!(of_checkpoints, units = [2]),
];

/// Checks what every kind of `read` takes, with `$lead` in front of the new array's ID.
macro_rules! reads_differ {
    ($ctx:ident, $source:expr $(, $lead:expr)?) => {{
        let odd = $ctx.team().unit() == 1;
        let usual = || $source.read::<u8, 1, usize>($ctx, $($lead,)? "new").map(drop);
        let element = if odd { $source.read::<i8, 1, usize>($ctx, $($lead,)? "new").map(drop) } else { usual() };
        assert_fails($ctx, element, Mismatch, &["u8", "i8"])?;
        let rank = if odd { $source.read::<u8, 2, [usize; 2]>($ctx, $($lead,)? "new").map(drop) } else { usual() };
        assert_fails($ctx, rank, Mismatch, &["rank"])?;
        let id = if odd { $source.read::<u8, 1, usize>($ctx, $($lead,)? "other").map(drop) } else { usual() };
        assert_fails($ctx, id, Mismatch, &["new", "other"])?;
        usual()?;
    }};
}

fn of_npy_files(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (odd, file) = (ctx.team().unit() == 1, || Npy::new(dir.join("a.npy")));
        let (mut a, mut b) = (
            Array::<u8>::new(ctx.team(), "a", 10)?,
            Array::<u8>::new(ctx.team(), "b", 10)?,
        );
        assert_fails(
            ctx,
            file().durable(odd).write(ctx, &a),
            Mismatch,
            &["durable"],
        )?;
        assert_fails(
            ctx,
            file().buffer_bytes(8 << u8::from(odd)).write(ctx, &a),
            Mismatch,
            &["buffer size"],
        )?;
        assert_fails(
            ctx,
            file().write(ctx, if odd { &a } else { &b }),
            Mismatch,
            &["array"],
        )?;
        assert_fails(
            ctx,
            Npy::new(dir.join(odd.to_string())).write(ctx, &a),
            Mismatch,
            &["true", "false"],
        )?;
        assert!(names_in(dir).is_empty());

        // Reports, and options that mean nothing to a call, are each unit's own.
        if odd {
            file().on_progress(drop).flattened()
        } else {
            file()
        }
        .write(ctx, &a)?;
        file().durable(odd).read_into(ctx, &mut a)?;
        file().buffer_bytes(8 << u8::from(odd)).info(ctx)?;

        let flattened = if odd { file().flattened() } else { file() };
        assert_fails(ctx, flattened.info(ctx), Mismatch, &["flattened"])?;
        assert_fails(
            ctx,
            flattened.read_into(ctx, &mut a),
            Mismatch,
            &["flattened"],
        )?;
        assert_fails(
            ctx,
            flattened.read::<u8, 1, usize>(ctx, "new"),
            Mismatch,
            &["flattened"],
        )?;
        assert_fails(
            ctx,
            file().read_into(ctx, if odd { &mut a } else { &mut b }),
            Mismatch,
            &["array"],
        )?;
        reads_differ!(ctx, file());
        Ok(())
    })
}

#[cfg(feature = "hdf5")]
fn of_datasets(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (odd, dataset) = (ctx.team().unit() == 1, |name: &str| {
            dash::io::Hdf5::new(dir.join("a.h5"), name)
        });
        let (mut a, own) = (
            Array::<u8>::new(ctx.team(), "a", 10)?,
            dataset(if odd { "odd" } else { "even" }),
        );
        assert_fails(
            ctx,
            dataset("a").durable(odd).write(ctx, &a),
            Mismatch,
            &["durable"],
        )?;
        assert_fails(ctx, own.write(ctx, &a), Mismatch, &["odd", "even"])?;
        assert!(names_in(dir).is_empty());
        dataset("a").write(ctx, &a)?;
        assert_fails(ctx, own.info(ctx), Mismatch, &["odd", "even"])?;
        assert_fails(ctx, own.read_into(ctx, &mut a), Mismatch, &["odd", "even"])?;
        reads_differ!(ctx, dataset("a"));
        Ok(())
    })
}

fn of_checkpoints(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (me, mut a) = (ctx.team().unit(), Array::<u8>::new(ctx.team(), "a", 10)?);
        let (store, own) = (
            Checkpoints::new(dir),
            Checkpoints::new(dir.join(me.to_string())),
        );
        let snapshot = Snapshot::new().array("x", &a).array("y", &a);
        assert_fails(
            ctx,
            Checkpoints::new(dir)
                .keep(1 + me)
                .save(ctx, snapshot.clone()),
            Mismatch,
            &["to keep"],
        )?;
        assert_fails(
            ctx,
            store.save(ctx, Snapshot::new().array(["x", "y"][me], &a)),
            Mismatch,
            &["snapshot"],
        )?;
        assert_fails(
            ctx,
            own.save(ctx, snapshot.clone()),
            Mismatch,
            &["directory"],
        )?;
        assert_fails(ctx, own.claim(ctx), Mismatch, &["directory"])?;
        assert_fails(ctx, own.latest(ctx), Mismatch, &["directory"])?;
        assert!(names_in(dir).is_empty());
        ctx.barrier()?;

        let save = || {
            store
                .save(ctx, snapshot.clone())
                .and_then(|_| Checkpoints::new(dir).keep(1 + me).latest(ctx))
        };
        let saved = [save()?.unwrap(), save()?.unwrap()];
        assert_fails(
            ctx,
            saved[me].read_into(ctx, "x", &mut a),
            Mismatch,
            &["00000001", "00000002"],
        )?;
        assert_fails(
            ctx,
            saved[0].info(ctx, ["x", "y"][me]),
            Mismatch,
            &["name of the array"],
        )?;
        reads_differ!(ctx, saved[0], "x");
        Ok(())
    })
}
