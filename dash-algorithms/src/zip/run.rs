//! The course of every element-wise call: check the operands, bring the inputs to where the work is
//! done, and sweep.

use std::convert::Infallible;
use std::fmt::Debug;

use dart::internal::CallExt;
use dart::{Arg, Call, Context, Error, Result};

use super::access::{Access, Fetch};
use super::operands::ZipOperand;
use super::roster::{Roster, Worksite};
use super::sweep::Sweep;
use crate::fallible::agree;
use crate::layout::Layout;
use crate::operand::batches;
use crate::redistribute::rounds::RoundBatch;

type ItemOf<'a, Z> = <<Z as ZipOperand>::Access as Access>::Item<'a>;

/// A call's name, and those of its first ranges, as a mismatch shows them.
#[derive(Clone, Copy)]
pub(crate) struct CallNames(pub &'static str, pub &'static [&'static str]);

/// Operands that have passed their check.
pub(super) struct Prepared<A> {
    pub access: A,
    pub site: Worksite,
}

/// Collective, but it sends nothing. `more` are further arguments. If the call `ends_with_all`
/// units in a collective, an error here is brought to that.
#[track_caller]
pub(super) fn prepare<Z: ZipOperand>(
    ctx: &Context,
    CallNames(name, range_names): CallNames,
    operands: Z,
    more: &[Arg<'_>],
    ends_with_all: bool,
) -> Result<Prepared<Z::Access>> {
    let site = {
        let mut roster = Roster::default();
        operands.enlist(&mut roster);
        let mut args = roster.args(range_names);
        args.extend_from_slice(more);
        let call = Call::new(name, &args);
        let site = roster.check(ctx);
        let valid = site.as_ref().map(drop).map_err(Error::clone);
        if ends_with_all {
            call.check_with_next_step(ctx, valid)?;
        } else {
            call.check_later(ctx, valid)?;
        }
        site?
    };
    let access = operands.into_access(site.home.as_deref().map(|home| home as &dyn Layout));
    Ok(Prepared { access, site })
}

impl<A: Access> Prepared<A> {
    /// Calls `work` on each batch, once its inputs are here. Collective if some have to travel.
    pub fn for_each_batch(
        &mut self,
        ctx: &Context,
        call: &Call<'_>,
        mut work: impl FnMut(&mut A, &[usize], &RoundBatch),
    ) -> Result<()> {
        let Self { access, site } = self;
        let Some(home) = &site.home else {
            work(
                access,
                &site.shape,
                &RoundBatch::all(site.shape.iter().product()),
            );
            return Ok(());
        };
        let mut travels = Vec::new();
        access.travels(&mut travels);
        for batch in batches(ctx, call, &**home, &travels)? {
            access.fetch(&Fetch {
                ctx,
                call,
                to: &**home,
                batch: &batch,
            })?;
            work(access, &site.shape, &batch);
        }
        Ok(())
    }

    /// The inner result is this unit's own: the error of its earliest element.
    fn for_each<E: Send>(
        mut self,
        ctx: &Context,
        call: &Call<'_>,
        f: impl Fn(A::Item<'_>) -> std::result::Result<(), E> + Sync,
    ) -> Result<std::result::Result<(), E>> {
        let mut failure = None;
        // Batches do not come in order of rank, so after an error the earlier elements still run.
        self.for_each_batch(ctx, call, |access, shape, batch| {
            let failed_at = failure.as_ref().map_or(usize::MAX, |(rank, _)| *rank);
            if let Err(earlier) = Sweep::new(ctx, access, shape, batch).for_each(failed_at, &f) {
                failure = Some(earlier);
            }
        })?;
        Ok(failure.map_or(Ok(()), |(_, error)| Err(error)))
    }
}

/// Calls `f` at each position. Collective, but it sends nothing unless an input has to travel.
#[track_caller]
pub(crate) fn for_each<Z: ZipOperand>(
    ctx: &Context,
    names: CallNames,
    operands: Z,
    f: impl Fn(ItemOf<'_, Z>) + Sync,
) -> Result<()> {
    let prepared = prepare(ctx, names, operands, &[], false)?;
    let Ok(()) = prepared.for_each(
        ctx,
        &Call::new(names.0, &[]),
        #[inline(always)]
        move |item| {
            f(item);
            Ok::<_, Infallible>(())
        },
    )?;
    Ok(())
}

/// As [`for_each`], and then all units agree on whether `f` has failed.
#[track_caller]
pub(crate) fn try_for_each<Z: ZipOperand, E: From<Error> + Debug + Send>(
    ctx: &Context,
    names: CallNames,
    operands: Z,
    f: impl Fn(ItemOf<'_, Z>) -> std::result::Result<(), E> + Sync,
) -> std::result::Result<(), E> {
    let call = Call::new(names.0, &[]);
    let outcome = prepare(ctx, names, operands, &[], true)?.for_each(ctx, &call, f)?;
    agree(ctx, &call, outcome)
}
