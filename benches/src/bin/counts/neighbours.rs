//! The messages of irregular work, where each unit deals with four others.

use dash::{Array, Context, GhostPlan, List, Result};

use crate::placement::{Placement, print_header, print_lines};
use crate::units::sent_by;

const NEIGHBOURS: u64 = 4;
const EACH: usize = 100;

/// Returns the number of misses.
pub fn print() -> Result<usize> {
    print_header("Messages, on the worst unit");
    let worst = |placement: Placement, count: fn(&Context) -> Result<u64>, limit: u64| {
        let worst = placement
            .simulation()
            .run(|world| count(&placement.context(world)?))?
            .into_iter()
            .max()
            .unwrap_or(0);
        Ok([(worst.to_string(), worst <= limit)])
    };
    // A migration ends with one collective, its commit.
    let each_collective = |placement: Placement| 2 * u64::from(placement.units.ilog2());
    Ok(
        print_lines(["fetching ghosts of 4 neighbours"], |placement| {
            worst(placement, fetch, NEIGHBOURS)
        })? + print_lines(["migrating to 4 neighbours"], |placement| {
            worst(placement, migrate, NEIGHBOURS + each_collective(placement))
        })?,
    )
}

fn neighbours(ctx: &Context) -> [usize; NEIGHBOURS as usize] {
    let units = ctx.team().size();
    [1, 7, units - 1, units - 7].map(|step| (ctx.team().unit() + step) % units)
}

fn fetch(ctx: &Context) -> Result<u64> {
    let mut values = Array::<usize>::new(ctx.team(), "values", EACH * ctx.team().size())?;
    dash::generate(ctx, &mut values, |i| i)?;
    let plan = GhostPlan::new(
        ctx,
        values.pattern(),
        neighbours(ctx)
            .into_iter()
            .flat_map(|unit| unit * EACH..unit * EACH + 10),
    )?;
    let mut ghosts = vec![0; plan.ghost_len()];
    let [messages, _] = sent_by(ctx, || plan.fetch(ctx, values.local(), &mut ghosts))?;
    assert_eq!(ghosts, plan.ghost_indices());
    Ok(messages)
}

fn migrate(ctx: &Context) -> Result<u64> {
    let mut list = List::new(ctx.team(), "list")?;
    // The first one finds out who the neighbours are.
    list.local_mut().extend(neighbours(ctx));
    list.migrate(ctx, |unit| *unit)?;
    *list.local_mut() = neighbours(ctx).repeat(EACH);
    let [messages, _] = sent_by(ctx, || list.migrate(ctx, |unit| *unit))?;
    assert_eq!(
        list.local(),
        [ctx.team().unit(); NEIGHBOURS as usize * EACH]
    );
    Ok(messages)
}
