//! Carrying fields and connectivity between the old numbers and the new.

use dart::internal::{ContextExt, EnterExt};
use dart::{AllocId, Arg, Call, Context, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::{Element, GlobalRange};

use super::{Renumbering, check_nodes};
use crate::{Array, GhostPlan, Pattern};

impl Renumbering {
    /// A new array with the elements of `old`, which has the [`old_pattern`](Self::old_pattern), in
    /// the new order. Collective.
    #[track_caller]
    pub fn forward<T: Element>(
        &self,
        ctx: &Context,
        id: impl Into<AllocId>,
        old: &Array<T>,
    ) -> Result<Array<T>> {
        let _entered = ctx.enter("Renumbering::forward");
        let id = id.into();
        let valid = self.check_pattern(old, &self.old_pattern, "old_pattern");
        self.agree("Renumbering::forward", ctx, (old, &id), valid)?;
        let mut new = Array::with_pattern(ctx.team(), id, self.pattern.clone())?;
        look_up(ctx, &self.plan, old.local(), new.local_mut())?;
        Ok(new)
    }

    /// A new array with the elements of `new`, which has the [`pattern`](Self::pattern), in the old
    /// order. Collective.
    #[track_caller]
    pub fn backward<T: Element>(
        &self,
        ctx: &Context,
        id: impl Into<AllocId>,
        new: &Array<T>,
    ) -> Result<Array<T>> {
        let _entered = ctx.enter("Renumbering::backward");
        let id = id.into();
        let valid = self.check_pattern(new, &self.pattern, "pattern");
        self.agree("Renumbering::backward", ctx, (new, &id), valid)?;
        let mut old = Array::with_pattern(ctx.team(), id, self.old_pattern.clone())?;
        old.local_mut()
            .copy_from_slice(&self.move_back(ctx, new.local())?);
        Ok(old)
    }

    /// Replaces each old number that the `cells` list by the new one. The cells stay where they are.
    /// Collective.
    ///
    /// A number outside the mesh is an error on all units, and no cell has then changed.
    #[track_caller]
    pub fn relabel<const K: usize>(
        &self,
        ctx: &Context,
        cells: &mut Array<[usize; K]>,
    ) -> Result<()> {
        let _entered = ctx.enter("Renumbering::relabel");
        self.translate(
            "Renumbering::relabel",
            ctx,
            cells,
            (&self.old_pattern, &self.new_indices),
        )
    }

    /// Undoes [`relabel`](Self::relabel). Collective.
    #[track_caller]
    pub fn relabel_back<const K: usize>(
        &self,
        ctx: &Context,
        cells: &mut Array<[usize; K]>,
    ) -> Result<()> {
        let _entered = ctx.enter("Renumbering::relabel_back");
        self.translate(
            "Renumbering::relabel_back",
            ctx,
            cells,
            (&self.pattern, &self.old_indices),
        )
    }

    /// The new number of each of the `old` ones, such as those of a boundary or of cells of mixed
    /// shapes. Each unit brings its own. Collective.
    #[track_caller]
    pub fn new_indices(
        &self,
        ctx: &Context,
        old: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<usize>> {
        let _entered = ctx.enter("Renumbering::new_indices");
        self.indices_in(
            "Renumbering::new_indices",
            ctx,
            old.into_iter(),
            (&self.old_pattern, &self.new_indices),
        )
    }

    /// The old number of each of the `new` ones. Each unit brings its own. Collective.
    #[track_caller]
    pub fn old_indices(
        &self,
        ctx: &Context,
        new: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<usize>> {
        let _entered = ctx.enter("Renumbering::old_indices");
        self.indices_in(
            "Renumbering::old_indices",
            ctx,
            new.into_iter(),
            (&self.pattern, &self.old_indices),
        )
    }

    /// Looks `indices` up in a table with this pattern, of which this unit has this part.
    #[track_caller]
    fn indices_in(
        &self,
        op: &'static str,
        ctx: &Context,
        indices: impl Iterator<Item = usize>,
        (pattern, table): (&Pattern<1>, &[usize]),
    ) -> Result<Vec<usize>> {
        let mut indices = Vec::from_iter(indices);
        let valid = ctx.expect_team(self.name.team(), self.id()).and_then(|()| {
            let Some(number) = indices.iter().position(|&index| index >= pattern.len()) else {
                return Ok(());
            };
            let message = format!(
                "renumbering {}: index {number} of unit {} is {}. It must be below {}.",
                self.id(),
                ctx.team().unit(),
                indices[number],
                pattern.len()
            );
            Err(Error::new(ErrorKind::OutOfBounds, message))
        });
        Call::new(op, &[self.arg()]).check(ctx, valid)?;
        let plan = GhostPlan::new(ctx, pattern, indices.iter().copied())?;
        look_up(ctx, &plan, table, &mut indices)?;
        Ok(indices)
    }

    #[track_caller]
    fn translate<const K: usize>(
        &self,
        op: &'static str,
        ctx: &Context,
        cells: &mut Array<[usize; K]>,
        (pattern, table): (&Pattern<1>, &[usize]),
    ) -> Result<()> {
        self.agree(
            op,
            ctx,
            (cells, cells.id()),
            check_nodes(cells, pattern.len()),
        )?;
        let nodes = cells.local_mut().as_flattened_mut();
        let plan = GhostPlan::new(ctx, pattern, nodes.iter().copied())?;
        look_up(ctx, &plan, table, nodes)
    }

    /// This unit's part in the old pattern, from its part in the new one.
    #[track_caller]
    pub(super) fn move_back<T: Element>(&self, ctx: &Context, new: &[T]) -> Result<Vec<T>> {
        let own_len = self.plan.own_len();
        let mut old = vec![T::zeroed(); own_len + self.plan.ghost_len()];
        for (&number, &value) in self.plan.local_numbers().iter().zip(new) {
            old[number as usize] = value;
        }
        let (own, ghosts) = old.split_at_mut(own_len);
        self.plan.send_back(ctx, own, ghosts, |_, value| value)?;
        old.truncate(own_len);
        Ok(old)
    }

    fn arg(&self) -> Arg<'_> {
        Arg::shown("renumbering", self.plan.plan.identity(), self.id())
    }

    /// `id` is that of the result.
    #[track_caller]
    fn agree<T: Element>(
        &self,
        op: &'static str,
        ctx: &Context,
        (array, id): (&Array<T>, &AllocId),
        valid: Result<()>,
    ) -> Result<()> {
        let range = array.parts().0;
        let args = [
            self.arg(),
            range.arg("array"),
            Arg::shown("ID", fingerprint(id), id),
        ];
        let in_team = ctx
            .expect_team(self.name.team(), self.id())
            .and(range.check(ctx));
        Call::new(op, &args).check(ctx, in_team.and(valid))
    }

    fn check_pattern<T: Element>(
        &self,
        array: &Array<T>,
        pattern: &Pattern<1>,
        name: &str,
    ) -> Result<()> {
        if array.pattern() == pattern {
            return Ok(());
        }
        let message = format!(
            "array {} has {} elements, {}, but renumbering {} is for {}, {pattern}. Make it with \
             `Array::with_pattern` and the renumbering's `{name}`.",
            array.id(),
            array.len(),
            array.pattern(),
            self.id(),
            pattern.len()
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}

/// Fills `found` with the elements at the plan's indices. This unit's part of the array is `own`.
#[track_caller]
fn look_up<T: Element>(ctx: &Context, plan: &GhostPlan, own: &[T], found: &mut [T]) -> Result<()> {
    let mut ghosts = vec![T::zeroed(); plan.ghost_len()];
    plan.fetch(ctx, own, &mut ghosts)?;
    for (slot, &number) in found.iter_mut().zip(plan.local_numbers()) {
        let number = number as usize;
        *slot = *own
            .get(number)
            .unwrap_or_else(|| &ghosts[number - own.len()]);
    }
    Ok(())
}
