//! Saving, restoring, and falling back from damage.

use std::fs;
use std::path::Path;

use dash::ErrorKind::{Format, InvalidArgument, Mismatch};
use dash::io::{Checkpoints, Snapshot};
use dash::{Array, Context, Distribution, Matrix, Result};

use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(restores_on_any_team_and_distribution, units = [1, 4]),
    case!(damage_falls_back_to_the_one_before, units = [1, 3]),
    case!(a_damaged_one_does_not_push_out_a_good_one, units = [2]),
    case!(pruning_removes_only_checkpoints, units = [2]),
    case!(bad_requests_are_refused, units = [3]),
    case!(format_1_still_reads, units = [1, 3]),
];

/// Every kind of float, NaNs with payloads among them.
fn any_bits(i: usize) -> f64 {
    f64::from_bits(
        (i as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            | if i.is_multiple_of(5) { 0x7ff << 52 } else { 0 },
    )
}

fn restores_on_any_team_and_distribution(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let store = Checkpoints::new(dir.join("not/yet/made")).buffer_bytes(1000);
        assert!(store.latest(ctx)?.is_none());
        let empty = Array::<u8>::new(ctx.team(), "empty", 0)?;
        for (round, saved_as) in (1..).zip(DISTRIBUTIONS) {
            let mut grid = zeroed(ctx, "grid", [23, 17], saved_as)?;
            number(&mut grid, any_bits);
            let snapshot = Snapshot::new()
                .array("grid", &grid)
                .array("empty", &empty)
                .value("time", 0.1 + 0.2);
            assert_eq!(store.save(ctx, snapshot)?, round);

            // Teams of three and of one restore at once.
            let part = ctx.split(ctx.team().unit() / 3, 0)?.context("restore")?;
            let saved = store.latest(&part)?.unwrap();
            assert_eq!((saved.number(), saved.value("time")?), (round, 0.1 + 0.2));
            assert_eq!(saved.info(&part, "empty")?.shape(), [0]);
            for distribution in DISTRIBUTIONS {
                let mut again = zeroed(&part, "again", [23, 17], distribution)?;
                saved.read_into(&part, "grid", &mut again)?;
                assert_numbered(&again, any_bits);
            }
        }
        assert_eq!(
            names_in(&dir.join("not/yet/made")),
            [".claim", "checkpoint-00000002", "checkpoint-00000003"]
        );
        Ok(())
    })
}

fn save_filled(ctx: &Context, store: &Checkpoints, value: u32) -> Result<u64> {
    let mut array = Array::new(ctx.team(), "filled", 1000)?;
    array.local_mut().fill(value);
    store.save(ctx, Snapshot::new().array("a", &array))
}

fn flip(path: &Path, at: usize) -> std::io::Result<()> {
    let mut bytes = fs::read(path)?;
    bytes[at] ^= 1;
    fs::write(path, bytes)
}

fn damage_falls_back_to_the_one_before(ctx: &Context) -> Result<()> {
    type Harm = fn(&Path) -> std::io::Result<()>;
    let harms: [(&str, Harm); 7] = [
        ("a.npy", |file| flip(file, 20)),
        ("a.npy", |file| flip(file, 4127)),
        ("a.npy", |file| fs::write(file, &fs::read(file)?[..2000])),
        ("a.npy", |file| fs::remove_file(file)),
        ("manifest", |file| flip(file, 16)),
        ("manifest", |file| fs::write(file, "")),
        ("manifest", |file| fs::remove_file(file)),
    ];
    in_scratch(ctx, |dir| {
        let store = Checkpoints::new(dir).keep(9);
        save_filled(ctx, &store, 1)?;
        for (count, (file, harm)) in (1..).zip(harms) {
            let newest = format!("checkpoint-{:08}/{file}", save_filled(ctx, &store, 2)?);
            once(ctx, || harm(&dir.join(&newest)))?;
            let saved = store.latest(ctx)?.unwrap();
            assert_eq!((saved.number(), saved.skipped().len()), (1, count));
            assert!(
                saved.skipped()[0].to_string().contains(&newest),
                "{:?}",
                saved.skipped()
            );
            assert_numbered(&saved.read::<u32, 1, usize>(ctx, "a", "a")?, |_| 1);
        }
        once(ctx, || flip(&dir.join("checkpoint-00000001/a.npy"), 500))?;
        assert_fails(
            ctx,
            store.latest(ctx),
            Format,
            &["every checkpoint", "checkpoint-00000008"],
        )
    })
}

fn a_damaged_one_does_not_push_out_a_good_one(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let store = Checkpoints::new(dir);
        save_filled(ctx, &store, 1)?;
        save_filled(ctx, &store, 2)?;
        once(ctx, || flip(&dir.join("checkpoint-00000002/a.npy"), 500))?;
        store.latest(ctx)?;
        save_filled(ctx, &store, 3)?;
        assert_eq!(
            names_in(dir),
            [
                ".claim",
                "checkpoint-00000001",
                "checkpoint-00000002",
                "checkpoint-00000003"
            ]
        );
        save_filled(ctx, &store, 4)?;
        assert_eq!(
            names_in(dir),
            [".claim", "checkpoint-00000003", "checkpoint-00000004"]
        );
        Ok(())
    })
}

fn pruning_removes_only_checkpoints(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (saves, archive) = (dir.join("saves"), dir.join("archive"));
        let (store, numbered) = (Checkpoints::new(&saves).keep(1), |number| {
            saves.join(format!("checkpoint-{number:08}"))
        });
        save_filled(ctx, &store, 1)?;
        once(ctx, || {
            fs::rename(numbered(1), &archive)?;
            std::os::unix::fs::symlink(&archive, numbered(1))?;
            fs::write(numbered(2), "a file")?;
            fs::create_dir(numbered(3))?;
            fs::write(numbered(3).join("model.bin"), "another program's")?;
            fs::create_dir(saves.join("checkpoint-1"))
        })?;
        assert_eq!(save_filled(ctx, &store, 2)?, 4);
        let left = [
            ".claim",
            "checkpoint-00000002",
            "checkpoint-00000003",
            "checkpoint-00000004",
            "checkpoint-1",
        ];
        assert_eq!(names_in(&saves), left);
        assert_eq!(names_in(&archive), ["a.npy", "manifest"]);
        Ok(())
    })
}

fn bad_requests_are_refused(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (store, new) = (Checkpoints::new(dir), Snapshot::new);
        let mut array = Array::<u32>::new(ctx.team(), "a", 10)?;
        assert_fails(
            ctx,
            store.save(ctx, new().array("../a", &array)),
            InvalidArgument,
            &["../a"],
        )?;
        assert_fails(
            ctx,
            store.save(ctx, new().array("a", &array).value("a", 1)),
            InvalidArgument,
            &["two parts"],
        )?;
        assert_fails(
            ctx,
            store.save(ctx, new().value("a", "x".repeat(1 << 20))),
            InvalidArgument,
            &["too long"],
        )?;
        assert_fails(
            ctx,
            store.save(ctx, new().value("step", ctx.team().unit())),
            Mismatch,
            &["step = 0"],
        )?;
        assert_fails(
            ctx,
            Checkpoints::new(dir).keep(0).save(ctx, new()),
            InvalidArgument,
            &["keep"],
        )?;
        assert!(names_in(dir).is_empty());

        save_filled(ctx, &store, 1)?;
        let saved = store.latest(ctx)?.unwrap();
        assert_fails(
            ctx,
            saved.read_into(ctx, "b", &mut array),
            Format,
            &["no array \"b\"", "[\"a\"]"],
        )?;
        assert_fails(
            ctx,
            saved.read_into(ctx, "a", &mut array),
            Format,
            &["[1000]", "[10]"],
        )?;
        assert_fails(
            ctx,
            saved.value::<u8>("step"),
            Format,
            &["no value \"step\""],
        )?;

        save_filled(ctx, &store, 2)?;
        once(ctx, || {
            fs::write(
                dir.join("checkpoint-00000002/manifest"),
                "dash-checkpoint 2\nend 2f5c0a2a\n",
            )
        })?;
        assert_fails(ctx, store.latest(ctx), Format, &["format 2"])
    })
}

/// The fixture is never regenerated: it stands for the checkpoints that users already have.
fn format_1_still_reads(ctx: &Context) -> Result<()> {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-format-1");
    let saved = Checkpoints::new(fixture).latest(ctx)?.unwrap();
    assert_eq!((saved.value("step")?, saved.value("time")?), (12, 0.1));
    assert_eq!(saved.value::<String>("note")?, "100%\nsaved");
    let grid: Matrix<f64> = saved.read(ctx, "grid", "grid")?;
    assert_eq!(grid.shape(), [3, 4]);
    assert_numbered(&grid, |i| i as f64 / 4.0);
    let mut pairs = zeroed(ctx, "pairs", [5], Distribution::Cyclic)?;
    saved.read_into(ctx, "pairs", &mut pairs)?;
    assert_numbered(&pairs, |i| [i as u8, 9]);
    Ok(())
}
