//! New numbers for the nodes or the cells of a mesh, so that each unit has a compact piece of it.

mod carry;
mod curve;

use std::fmt;

use dart::internal::{CallExt, ContextExt, EnterExt};
use dart::{AllocId, Arg, Call, Context, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::algorithms::sort;
use dash_algorithms::{Element, GlobalRange};

use self::curve::Curve;
use crate::space::{bounds_of, join_bounds};
use crate::{Array, Axis, GhostPlan, List, Pattern};

/// New numbers for some things, such as the nodes of a mesh, with a pattern that gives each unit one
/// run of them. It carries arrays from the old order to the new one, and back.
///
/// ```
/// use dash::{Array, Renumbering};
///
/// dash::run_in_process(2, |ctx| {
///     // A line of four nodes and three cells, as a generator has left them.
///     let mut positions = Array::<[f64; 1]>::new(ctx.team(), "positions", 4)?;
///     let mut cells = Array::<[usize; 2]>::new(ctx.team(), "cells", 3)?;
///     dash::generate(ctx, &mut positions, |i| [[3.0], [0.0], [2.0], [1.0]][i])?;
///     dash::generate(ctx, &mut cells, |i| [[2, 0], [1, 3], [3, 2]][i])?;
///
///     let nodes = Renumbering::along_curve(ctx, "nodes", &positions)?;
///     let sorted = nodes.forward(ctx, "sorted positions", &positions)?;
///     nodes.relabel(ctx, &mut cells)?;
///     let order = Renumbering::of_cells(ctx, "order", &cells, nodes.pattern())?;
///     let cells = order.forward(ctx, "sorted cells", &cells)?;
///     assert_eq!(cells.to_vec(ctx)?, [[0, 1], [1, 2], [2, 3]]);
///
///     let restored = nodes.backward(ctx, "restored", &sorted)?;
///     assert!(dash::equal(ctx, &restored, &positions)?);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct Renumbering {
    /// An empty list, which keeps the ID and the team.
    name: List<Record>,
    old_pattern: Pattern<1>,
    pattern: Pattern<1>,
    /// Fetches from the old pattern what this unit holds in the new one.
    plan: GhostPlan,
    /// For each offset of this unit in the new pattern, and for each in the old one.
    old_indices: Vec<usize>,
    new_indices: Vec<usize>,
}

/// A thing's key in the new order, and its old index.
type Record = [u64; 2];

impl Renumbering {
    /// Numbers points along Hilbert's curve, and gives each unit an equal share. The numbers do not
    /// depend on the number of units. Collective.
    ///
    /// A position that is not finite is an error on all units.
    #[track_caller]
    pub fn along_curve<const N: usize>(
        ctx: &Context,
        id: impl Into<AllocId>,
        positions: &Array<[f64; N]>,
    ) -> Result<Self> {
        let _entered = ctx.enter("Renumbering::along_curve");
        let valid = check_each(positions, |position| {
            let flaw = || format!("is at {position:?}, which is not finite. Give it a position.");
            let is_finite = position.iter().all(|x| x.is_finite());
            is_finite
                .then_some(())
                .ok_or_else(|| (ErrorKind::InvalidArgument, flaw()))
        });
        let mut records = begin(
            "Renumbering::along_curve",
            ctx,
            id.into(),
            (positions, None),
            valid,
        )?;
        let bounds = bounds_of(positions.local().iter().copied());
        let curve = Curve::around(ctx.all_reduce(bounds, join_bounds)?);
        fill(&mut records, positions, |&position| curve.key_of(position));
        records.commit(ctx)?;
        sort(ctx, &mut records)?;
        records.rebalance(ctx)?;
        Self::finish(ctx, records, positions.pattern())
    }

    /// Gives each thing to the unit that `owners` names, as a partitioner such as METIS chose it. A
    /// unit's things keep their order. Collective.
    ///
    /// An owner that is no unit of the team is an error on all units.
    #[track_caller]
    pub fn by_owners(ctx: &Context, id: impl Into<AllocId>, owners: &Array<usize>) -> Result<Self> {
        let _entered = ctx.enter("Renumbering::by_owners");
        let units = ctx.team().size();
        let valid = check_each(owners, |&owner| {
            let flaw = || format!("is the owner {owner}. Partition for the team's {units} units.");
            (owner < units)
                .then_some(())
                .ok_or_else(|| (ErrorKind::OutOfBounds, flaw()))
        });
        let mut records = begin(
            "Renumbering::by_owners",
            ctx,
            id.into(),
            (owners, None),
            valid,
        )?;
        fill(&mut records, owners, |&owner| owner as u64);
        records.migrate(ctx, |[owner, _]| *owner as usize)?;
        records.local_mut().sort_unstable();
        Self::finish(ctx, records, owners.pattern())
    }

    /// Gives each cell to the owner of its lowest node, and orders a unit's cells by that node.
    /// `nodes` is the pattern of the numbers that the cells list. Collective.
    ///
    /// If that pattern is in unit order, the cells' numbers do not depend on the number of units. So
    /// neither do the bits of a matrix that each unit assembles from its cells in their order.
    ///
    /// A node outside the pattern is an error on all units.
    #[track_caller]
    pub fn of_cells<const K: usize>(
        ctx: &Context,
        id: impl Into<AllocId>,
        cells: &Array<[usize; K]>,
        nodes: &Pattern<1>,
    ) -> Result<Self> {
        const { assert!(K > 0, "a cell needs a node") };
        let _entered = ctx.enter("Renumbering::of_cells");
        let valid =
            crate::ghosts::check_units(ctx, nodes).and_then(|()| check_nodes(cells, nodes.len()));
        let mut records = begin(
            "Renumbering::of_cells",
            ctx,
            id.into(),
            (cells, Some(nodes)),
            valid,
        )?;
        fill(&mut records, cells, |cell| {
            cell.iter().fold(usize::MAX, |a, &b| a.min(b)) as u64
        });
        records.migrate(ctx, |[node, _]| {
            nodes.locate([*node as usize]).expect("it was checked").0
        })?;
        records.local_mut().sort_unstable();
        Self::finish(ctx, records, cells.pattern())
    }

    /// Each unit has its `records` in their new order.
    #[track_caller]
    fn finish(ctx: &Context, mut records: List<Record>, old_pattern: &Pattern<1>) -> Result<Self> {
        let sorted = std::mem::take(records.local_mut());
        let old_indices = Vec::from_iter(sorted.into_iter().map(|[_, index]| index as usize));
        let sizes = ctx.all_gather(old_indices.len())?;
        let mut renumbering = Self {
            name: records,
            old_pattern: old_pattern.clone(),
            pattern: Pattern::from_axes([Axis::irregular(&sizes)?])?,
            plan: GhostPlan::new(ctx, old_pattern, old_indices.iter().copied())?,
            old_indices,
            new_indices: Vec::new(),
        };
        let [own] = renumbering.pattern.block_of(ctx.team().unit());
        renumbering.new_indices = renumbering.move_back(ctx, &Vec::from_iter(own))?;
        Ok(renumbering)
    }

    /// The renumbering's name. Local.
    pub fn id(&self) -> &AllocId {
        self.name.id()
    }

    /// Who owns which new number. Local.
    pub fn pattern(&self) -> &Pattern<1> {
        &self.pattern
    }

    /// Who owns which old number: the pattern of the array that it was made from. Local.
    pub fn old_pattern(&self) -> &Pattern<1> {
        &self.old_pattern
    }

    /// The old number of each thing that this unit now owns. Local.
    pub fn local_old_indices(&self) -> &[usize] {
        &self.old_indices
    }
}

/// Agrees on the arguments, and claims the ID. Collective.
#[track_caller]
fn begin<T: Element>(
    op: &'static str,
    ctx: &Context,
    id: AllocId,
    (array, nodes): (&Array<T>, Option<&Pattern<1>>),
    valid: Result<()>,
) -> Result<List<Record>> {
    let range = array.parts().0;
    let mut args = vec![Arg::shown("ID", fingerprint(&id), &id), range.arg("array")];
    args.extend(nodes.map(|nodes| Arg::shown("nodes", nodes.fingerprint(), nodes)));
    Call::new(op, &args).agree(ctx, ctx.expect_team(array.team(), array.id()).and(valid))?;
    List::new(ctx.team(), &id)
}

fn fill<T: Element>(records: &mut List<Record>, array: &Array<T>, key: impl Fn(&T) -> u64) {
    let things = array.local().iter().zip(array.local_indices());
    records
        .local_mut()
        .extend(things.map(|(thing, index)| [key(thing), index as u64]));
}

/// Names the first of this unit's elements in which `check` finds a flaw.
fn check_each<T: Element>(
    array: &Array<T>,
    check: impl Fn(&T) -> std::result::Result<(), (ErrorKind, String)>,
) -> Result<()> {
    array
        .local()
        .iter()
        .enumerate()
        .try_for_each(|(offset, element)| {
            check(element).map_err(|(kind, flaw)| {
                let index = array.global_index(offset).expect("the unit holds it");
                let unit = array.team().unit();
                Error::new(
                    kind,
                    format!(
                        "array {}: element {index}, on unit {unit}, {flaw}",
                        array.id()
                    ),
                )
            })
        })
}

fn check_nodes<const K: usize>(cells: &Array<[usize; K]>, len: usize) -> Result<()> {
    check_each(cells, |cell| {
        let flaw =
            || format!("lists the nodes {cell:?}, but the mesh has {len}. Number them from 0.");
        let is_inside = cell.iter().all(|&node| node < len);
        is_inside
            .then_some(())
            .ok_or_else(|| (ErrorKind::OutOfBounds, flaw()))
    })
}

impl fmt::Debug for Renumbering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renumbering")
            .field("id", self.id())
            .field("pattern", &self.pattern)
            .finish_non_exhaustive()
    }
}
