//! Splitting teams.

use dash::{Array, Context, ErrorKind, Result, Team};

use crate::harness::Case;
use crate::support::{fails, on_threads};

pub const CASES: &[Case] = &[
    case!(split_orders_by_key, units = [1, 3, 4]),
    case!(split_by_node, units = [1, 3, 4]),
    case!(split_by_list, units = [4]),
    case!(bad_splits_are_refused, units = [4]),
    case!(siblings_use_one_id_at_once, units = [4]),
    case!(a_hundred_rows_and_columns, units = [4]),
    case!(threads_make_overlapping_teams, units = [4]),
    case!(teams_nest, units = [4]),
    case!(an_array_of_another_team_is_refused, units = [1, 4]),
];

/// The members of `team` in its order, by their numbers in `world`, learnt by talking to them.
fn members(team: &Team, world: &Team) -> Result<Vec<usize>> {
    let heard = team.context("members")?.all_gather(world.unit())?;
    for (unit, &in_world) in heard.iter().enumerate() {
        assert_eq!(team.translate(unit, world), Some(in_world));
        assert_eq!(world.translate(in_world, team), Some(unit));
    }
    for outsider in (0..=world.size()).filter(|unit| !heard.contains(unit)) {
        assert_eq!(world.translate(outsider, team), None);
    }
    assert_eq!(
        (heard[team.unit()], heard.len()),
        (world.unit(), team.size())
    );
    Ok(heard)
}

fn split_orders_by_key(ctx: &Context) -> Result<()> {
    let world = ctx.team();
    let alike: Vec<usize> = (0..world.size())
        .filter(|unit| unit % 2 == world.unit() % 2)
        .collect();
    assert_eq!(
        members(&ctx.split(world.unit() % 2, 0)?, world)?,
        alike,
        "ties keep the old order"
    );
    let reversed = ctx.split(usize::MAX - world.unit() % 2, usize::MAX - world.unit())?;
    assert!(members(&reversed, world)?.iter().eq(alike.iter().rev()));
    Ok(())
}

fn split_by_node(ctx: &Context) -> Result<()> {
    let world = ctx.team();
    let near: Vec<usize> = (0..world.size())
        .filter(|&u| world.node_of(u) == world.node_of(world.unit()))
        .collect();
    let node = ctx.split_by_node()?;
    assert_eq!(members(&node, world)?, near);
    assert_eq!(world.node_units(), near);
    assert_eq!(node.node_units().len(), node.size());
    assert_eq!(world.node_of(world.size()), None);
    Ok(())
}

fn split_by_list(ctx: &Context) -> Result<()> {
    let world = ctx.team();
    match ctx.split_by_list(&[3, 0, 2])? {
        Some(team) => assert_eq!(members(&team, world)?, [3, 0, 2]),
        None => assert_eq!(world.unit(), 1),
    }
    Ok(())
}

fn bad_splits_are_refused(ctx: &Context) -> Result<()> {
    assert!(ctx.split_by_list(&[0, 4]).is_err());
    assert!(ctx.split_by_list(&[1, 1]).is_err());
    fails(
        ctx.split_by_list(&[ctx.team().unit()]),
        ErrorKind::Mismatch,
        &[],
    );
    fails(
        ctx.split_grid(3, 2),
        ErrorKind::InvalidArgument,
        &["3", "2", "4"],
    );
    fails(
        ctx.split_grid(usize::MAX, 2),
        ErrorKind::InvalidArgument,
        &[],
    );
    fails(ctx.split_grid(0, 0), ErrorKind::InvalidArgument, &[]);
    ctx.barrier()
}

fn siblings_use_one_id_at_once(ctx: &Context) -> Result<()> {
    let color = ctx.team().unit() % 2;
    let half = ctx.split(color, 0)?;
    let ctx = half.context("work")?;
    for round in 0..200 {
        let mut a = Array::<usize>::new(&half, "same", 10)?;
        dash::fill(&ctx, &mut a, 2 * round + color)?;
        assert_eq!(
            a.read(&ctx, |h| h.get(9 * (1 - half.unit())))?,
            2 * round + color
        );
    }
    Ok(())
}

fn a_hundred_rows_and_columns(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    let grids = (0..50)
        .map(|_| ctx.split_grid(2, 2))
        .collect::<Result<Vec<_>>>()?;
    for (row, column) in grids.iter().rev() {
        assert_eq!(
            row.context("sum")?.all_reduce(me, |a, b| a + b)?,
            [1, 5][me / 2]
        );
        assert_eq!(
            column.context("sum")?.all_reduce(me, |a, b| a + b)?,
            [2, 4][me % 2]
        );
    }
    Ok(())
}

fn threads_make_overlapping_teams(ctx: &Context) -> Result<()> {
    let world = ctx.team();
    on_threads(6, |t| {
        let ctx = world.context(("splitter", t))?;
        for round in 0..10 {
            let color = |unit: usize| ((t + round) >> unit) & 1;
            let team = ctx.split(color(world.unit()), 0)?;
            let alike = (0..4).filter(|&unit| color(unit) == color(world.unit()));
            assert!(members(&team, world)?.into_iter().eq(alike));
        }
        Ok(())
    })?;
    Ok(())
}

fn teams_nest(ctx: &Context) -> Result<()> {
    let world = ctx.team();
    let half = ctx.split(world.unit() / 2, 0)?;
    let single = half.context("split")?.split(half.unit(), 0)?;
    drop(half);
    assert_eq!(members(&single, world)?, [world.unit()]);
    Ok(())
}

fn an_array_of_another_team_is_refused(ctx: &Context) -> Result<()> {
    let twin = ctx.split(0, 0)?;
    let mut a = Array::<u64>::new(&twin, "foreign", 8)?;
    fails(
        dash::fill(ctx, &mut a, 1),
        ErrorKind::WrongTeam,
        &["foreign"],
    );
    fails(
        a.share(ctx, |h| h.put(0, 1)),
        ErrorKind::WrongTeam,
        &["foreign"],
    );
    assert_eq!(dash::sum(&twin.context("own")?, &a)?, 0);
    ctx.barrier()
}
