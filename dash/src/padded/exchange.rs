//! Refreshing the ghosts of padded arrays.

use dart::internal::EnterExt;
use dart::{Call, Context, Error, ErrorKind, Result};
use dash_algorithms::{Element, GlobalRange};

use smallvec::SmallVec;

use super::plan::GridPlan;
use super::swap::{GridSwap, Towards};
use super::{Ghosted, Padded};
use crate::Border;

/// Refreshes the ghosts of several arrays, packed together for each neighbour. Collective among
/// neighbours.
///
/// The arrays have one pattern, or [`staggered`](crate::Pattern::staggered) forms of it, and the same
/// widths; their borders may differ. A unit hears only from its neighbours, so arrays that do not fit are an error on those at once, with no element
/// changed, and on the others in a later call.
///
/// ```
/// use dash::{Border, Padded, Pattern};
///
/// dash::run_in_process(2, |ctx| {
///     let field = |id, border| {
///         Padded::<i32, 1>::new(ctx.team(), id, Pattern::balanced([4], 2)?, [1], border)
///     };
///     let (mut a, mut b) = (field("a", Border::Periodic)?, field("b", Border::Fixed(9))?);
///     dash::generate(ctx, &mut a, |[i]| i as i32)?;
///     let [a, b] = dash::exchange(ctx, [&mut a, &mut b])?;
///     if ctx.team().unit() == 0 {
///         assert_eq!(
///             (a.row([-1]), b.row([-1])),
///             (&[3, 0, 1, 2][..], &[9, 0, 0, 0][..])
///         );
///     }
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn exchange<'a, T: Element, const N: usize, const K: usize>(
    ctx: &Context,
    mut fields: [&'a mut Padded<T, N>; K],
) -> Result<[Ghosted<'a, T, N>; K]> {
    let _entered = ctx.enter("exchange");
    let swap = send(ctx, &mut fields)?;
    finish(swap, fields)
}

/// As [`exchange`], for a number of arrays that is known only at run time. Collective among
/// neighbours.
///
/// ```
/// use dash::{Border, Output, Padded, Pattern};
///
/// dash::run_in_process(2, |ctx| {
///     let pattern = Pattern::balanced([4], 2)?;
///     let field = |id| Padded::<f64, 1>::new(ctx.team(), id, pattern.clone(), [1], Border::Periodic);
///     let mut species = vec![field("hydrogen")?, field("oxygen")?, field("water")?];
///     let mut total = field("total")?;
///     dash::generate(ctx, &mut species[2], |[i]| i as f64)?;
///
///     let species = dash::exchange_all(ctx, &mut species)?;
///     let upwind = Vec::from_iter(species.iter().map(|it| it.taps([[-1]])));
///     dash::zip(ctx, (upwind, Output(&mut total)), |(upwind, total)| {
///         *total = upwind.iter().map(|[west]| west).sum();
///     })?;
///     assert_eq!(total.to_vec(ctx)?, [3.0, 0.0, 1.0, 2.0]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn exchange_all<'a, T: Element, const N: usize>(
    ctx: &Context,
    fields: impl IntoIterator<Item = &'a mut Padded<T, N>>,
) -> Result<Vec<Ghosted<'a, T, N>>> {
    let _entered = ctx.enter("exchange_all");
    let mut fields = Vec::from_iter(fields);
    let arrays = fields.iter().map(|field| &**field);
    // It bears the name of `exchange`, so that a unit may call either.
    let mut swap = begin("exchange", ctx, arrays, Towards::Ghosts)?;
    let mut grids = Vec::from_iter(fields.iter_mut().map(|field| field.grid()));
    if !grids.is_empty() {
        swap.send(&mut grids)?;
        swap.finish(&mut grids, |ghost, cell| *ghost = cell)?;
    }
    Ok(Vec::from_iter(
        fields.into_iter().map(|field| Ghosted::new(field)),
    ))
}

/// As [`exchange`], and runs `work` on the arrays, without their ghosts, while those travel.
/// Collective among neighbours.
///
/// ```
/// use dash::{Border, Padded, Pattern};
///
/// dash::run_in_process(2, |ctx| {
///     let mut a = Padded::<i32, 1>::new(
///         ctx.team(),
///         "a",
///         Pattern::balanced([6], 2)?,
///         [1],
///         Border::Mirror,
///     )?;
///     dash::fill(ctx, &mut a, 1)?;
///     let ([a], inner) = dash::exchange_while(ctx, [&mut a], |[a]| a.local_view().sum())?;
///     let bounds = a.bounds()[0].clone();
///     assert_eq!(a[[bounds.start]] + inner + a[[bounds.end - 1]], 5);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn exchange_while<'a, T: Element, const N: usize, const K: usize, R>(
    ctx: &Context,
    mut fields: [&'a mut Padded<T, N>; K],
    work: impl FnOnce([&Padded<T, N>; K]) -> R,
) -> Result<([Ghosted<'a, T, N>; K], R)> {
    let entered = ctx.enter("exchange_while");
    let swap = send(ctx, &mut fields)?;
    swap.leave_to_service();
    let value = entered.lend(|| work(fields.each_ref().map(|field| &**field)));
    Ok((finish(swap, fields)?, value))
}

#[inline]
#[track_caller]
fn send<'c, T: Element, const N: usize, const K: usize>(
    ctx: &'c Context,
    fields: &mut [&mut Padded<T, N>; K],
) -> Result<GridSwap<'c>> {
    const { assert!(K > 0, "an exchange needs an array") };
    let arrays = fields.iter().map(|field| &**field);
    let mut swap = begin("exchange", ctx, arrays, Towards::Ghosts)?;
    swap.send(&mut fields.each_mut().map(|field| field.grid()))?;
    Ok(swap)
}

#[inline]
fn finish<'a, T: Element, const N: usize, const K: usize>(
    swap: GridSwap<'_>,
    mut fields: [&'a mut Padded<T, N>; K],
) -> Result<[Ghosted<'a, T, N>; K]> {
    let grids = &mut fields.each_mut().map(|field| field.grid());
    swap.finish(grids, |ghost, cell| *ghost = cell)?;
    Ok(fields.map(|field| Ghosted::new(field)))
}

/// Collective among neighbours.
#[inline]
#[track_caller]
pub(super) fn begin<'c, 'f, T: Element, const N: usize>(
    op: &'static str,
    ctx: &'c Context,
    fields: impl Iterator<Item = &'f Padded<T, N>>,
    towards: Towards,
) -> Result<GridSwap<'c>> {
    let mut ranges = SmallVec::<[_; 4]>::new();
    let mut first = None;
    let mut valid = Ok(());
    for field in fields {
        let range = field.parts().0;
        valid = valid.and_then(|()| range.check(ctx));
        if let Some(first) = first {
            valid = valid.and_then(|()| check_alike(first, field));
        }
        if towards == Towards::Owners {
            valid = valid.and_then(|()| field.expect_reversible(op));
        }
        first.get_or_insert(field);
        ranges.push(range);
    }
    let mut args = SmallVec::<[_; 4]>::new();
    for range in &ranges {
        args.push(range.arg("array"));
    }
    GridSwap::begin(ctx, &Call::new(op, &args), valid, towards)
}

fn check_alike<T: Element, const N: usize>(
    first: &Padded<T, N>,
    other: &Padded<T, N>,
) -> Result<()> {
    if first.pattern().lines_up_with(other.pattern()) && first.widths() == other.widths() {
        return Ok(());
    }
    let describe = |it: &Padded<T, N>| {
        format!(
            "array {} is {:?}, {}, with widths {:?}",
            it.id(),
            it.shape(),
            it.pattern(),
            it.widths()
        )
    };
    let message = format!(
        "{}, but {}. Exchange them one by one.",
        describe(first),
        describe(other)
    );
    Err(Error::new(ErrorKind::InvalidArgument, message))
}

impl<T: Element, const N: usize> Padded<T, N> {
    /// Fails unless `user` can add the ghosts to their owners.
    fn expect_reversible(&self, user: &str) -> Result<()> {
        self.expect_corners(user)?;
        if !self.borders().iter().any(Border::has_rule) {
            return Ok(());
        }
        let message = format!(
            "array {} has a reflected border, whose rule {user} cannot reverse. Deposit in an \
             array with `Border::Mirror` or `Border::Fixed`.",
            self.id()
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// Refreshes the ghosts. Collective among neighbours, as [`exchange`] of several arrays is.
    #[track_caller]
    pub fn exchange(&mut self, ctx: &Context) -> Result<Ghosted<'_, T, N>> {
        let _entered = ctx.enter("Padded::exchange");
        exchange(ctx, [self]).map(|[ghosted]| ghosted)
    }

    /// An exchange in which empty blocks get ghosts too, where their parts on all axes `want` them.
    #[track_caller]
    pub(super) fn exchange_for(
        &mut self,
        ctx: &Context,
        want: impl Fn(usize, usize) -> bool,
    ) -> Result<()> {
        let margins = &mut self.margins;
        let padding = &margins.padding;
        let special = GridPlan::new(&margins.axes, &padding.borders, padding.has_corners, want);
        let usual = std::mem::replace(&mut margins.plan, special);
        margins.has_border_values = false;
        let outcome = self.exchange(ctx).map(drop);
        self.margins.plan = usual;
        outcome
    }
}
