//! Broadcasts, gathers and sends of values that `serde` writes.

use std::collections::BTreeMap;

use dash::{Context, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::harness::Case;
use crate::support::{fails, fails_everywhere};

pub const CASES: &[Case] = &[
    case!(awkward_values_arrive_whole, units = [1, 3]),
    case!(failures_reach_every_unit, units = [3]),
];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Setting {
    Number(f64),
    Words(Vec<String>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Awkward {
    text: String,
    nested: Option<Option<u8>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    skipped: Option<i128>,
    floats: [f64; 4],
    by_cell: BTreeMap<(u8, u8), Setting>,
}

fn of_unit(unit: usize) -> Awkward {
    Awkward {
        // The last unit's is too long to ride on a header.
        text: "\"né\\\n\0)".repeat(1 + 5000 * unit),
        nested: Some(None),
        skipped: (unit == 1).then_some(i128::MIN),
        floats: [0.1 + 0.2, 5e-324, f64::MAX, f64::NEG_INFINITY],
        by_cell: [
            ((0, 1), Setting::Number(1.0 / 3.0)),
            ((2, 3), Setting::Words(vec![unit.to_string()])),
        ]
        .into(),
    }
}

fn awkward_values_arrive_whole(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let own = of_unit(team.unit());
    let all = Vec::from_iter((0..team.size()).map(of_unit));
    for (root, expected) in all.iter().enumerate() {
        assert!(ctx.broadcast_serialized(root, Some(&own))? == *expected);
        let gathered = ctx.gather_serialized(root, &own)?;
        assert!(gathered.as_ref() == (root == team.unit()).then_some(&all));
    }
    assert!(ctx.all_gather_serialized(&own)? == all);

    let before = (team.unit() + team.size() - 1) % team.size();
    team.send_serialized((team.unit() + 1) % team.size(), "ring", &own)?;
    fails(
        team.receive::<u8>(before, "ring"),
        ErrorKind::Mismatch,
        &["Awkward"],
    );
    fails(
        team.receive_serialized::<String>(before, "ring"),
        ErrorKind::Mismatch,
        &["String"],
    );
    assert!(team.receive_serialized::<Awkward>(before, "ring")? == all[before]);
    Ok(())
}

#[derive(Serialize, Deserialize)]
enum Fragile {
    Sound,
    #[serde(skip_serializing)]
    Unwritable,
    #[serde(skip_deserializing)]
    Unreadable,
}

fn failures_reach_every_unit(ctx: &Context) -> Result<()> {
    use ErrorKind::{InvalidArgument, Mismatch, OutOfBounds};
    let on_unit_1 = |value| {
        if ctx.team().unit() == 1 {
            value
        } else {
            Fragile::Sound
        }
    };

    let result = ctx.all_gather_serialized(&on_unit_1(Fragile::Unwritable));
    fails_everywhere(
        ctx,
        result,
        InvalidArgument,
        &["unit 1", "cannot be serialized"],
    )?;
    let result = ctx.gather_serialized(2, &on_unit_1(Fragile::Unreadable));
    fails_everywhere(
        ctx,
        result,
        InvalidArgument,
        &["of unit 1 cannot be deserialized"],
    )?;
    fails_everywhere(
        ctx,
        ctx.broadcast_serialized::<u8>(1, None),
        InvalidArgument,
        &["`None`"],
    )?;
    fails_everywhere(
        ctx,
        ctx.broadcast_serialized(3, Some(&1)),
        OutOfBounds,
        &["root"],
    )?;
    let result = match ctx.team().unit() {
        0 => ctx.all_gather_serialized(&1u8).map(drop),
        _ => ctx.all_gather_serialized(&1i64).map(drop),
    };
    fails_everywhere(ctx, result, Mismatch, &["u8", "i64"])?;
    ctx.barrier()
}
