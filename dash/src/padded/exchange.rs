//! Refreshing the ghosts of padded arrays, and sending them back to their owners.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use dart::internal::{PostExt, Posted, StopwatchExt, Workers};
use dart::{Call, Context, Error, ErrorKind, Result};
use dash_algorithms::{Element, GlobalRange};

use super::plan::{Cells, Link, Plan};
use super::{Ghosted, Padded};
use crate::Border;
use crate::pattern::{flatten, indices};

/// Refreshes the ghosts of several arrays, with one message to each neighbour. Collective among
/// neighbours.
///
/// The arrays have one pattern and the same widths; their borders may differ. A unit hears only
/// from its neighbours, so arrays that do not fit are an error on those at once, with no element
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
    fields: [&'a mut Padded<T, N>; K],
) -> Result<[Ghosted<'a, T, N>; K]> {
    let _timed = ctx.stopwatch("exchange");
    Ok(exchange_while(ctx, fields, |_| ())?.0)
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
    const { assert!(K > 0, "an exchange needs an array") };
    let timed = ctx.stopwatch("exchange_while");
    let mut round = Round::begin("exchange", ctx, &mut fields, Direction::ToGhosts)?;
    round.send(&fields);
    fields.iter_mut().for_each(|field| field.fill_outside(ctx));
    let value = Call::new("exchange", &[]).scope(ctx, || {
        timed.lend(|| work(fields.each_ref().map(|field| &**field)))
    });
    round.receive(&mut fields, &|ghost, cell| *ghost = cell)?;
    Ok((fields.map(|field| Ghosted::new(field)), value))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    ToGhosts,
    ToOwners,
}

impl Direction {
    /// The cells that leave along a link, and those for which cells arrive.
    fn ends<const N: usize>(self, link: &Link<N>) -> [&[Cells<N>]; 2] {
        if self == Self::ToGhosts {
            [&link.lent, &link.ghosts]
        } else {
            [&link.ghosts, &link.lent]
        }
    }
}

/// One exchange of some arrays, in either direction.
pub(super) struct Round<'c, T> {
    posted: Posted<'c>,
    direction: Direction,
    /// The units that any of the arrays has a link with, in order.
    peers: Vec<usize>,
    packed: Vec<T>,
}

impl<'c, T: Element> Round<'c, T> {
    #[track_caller]
    pub fn begin<const N: usize>(
        op: &'static str,
        ctx: &'c Context,
        fields: &mut [&mut Padded<T, N>],
        direction: Direction,
    ) -> Result<Self> {
        let ranges = Vec::from_iter(fields.iter().map(|field| field.parts().0));
        let posted = Call::new(
            op,
            &Vec::from_iter(ranges.iter().map(|range| range.arg("array"))),
        )
        .post::<T>(ctx, &[])?;
        let valid = ranges.iter().try_for_each(|range| range.check(ctx));
        valid
            .and_then(|()| {
                fields
                    .iter()
                    .try_for_each(|field| check_alike(fields[0], field))
            })
            .map_err(|error| posted.fail(error))?;
        let mut peers = Vec::from_iter(
            fields
                .iter()
                .flat_map(|field| field.plan.links.keys().copied()),
        );
        peers.sort_unstable();
        peers.dedup();
        Ok(Self {
            posted,
            direction,
            peers,
            packed: std::mem::take(&mut fields[0].packed),
        })
    }

    pub fn send<const N: usize>(&mut self, fields: &[&mut Padded<T, N>]) {
        let me = fields[0].team().unit();
        for &peer in self.peers.iter().filter(|&&peer| peer != me) {
            pack(fields, peer, self.direction, &mut self.packed);
            self.posted.send_in_blocks(peer, cast_slice(&self.packed));
        }
        self.posted.leave_to_service();
    }

    /// Hands `merge` each cell with what has come for it, in the order of the senders.
    pub fn receive<const N: usize>(
        mut self,
        fields: &mut [&mut Padded<T, N>],
        merge: &impl Fn(&mut T, T),
    ) -> Result<()> {
        for &peer in &self.peers {
            if peer == fields[0].team().unit() {
                pack(fields, peer, self.direction, &mut self.packed);
            } else {
                let links = fields
                    .iter()
                    .filter_map(|field| field.plan.links.get(&peer));
                self.packed.resize(
                    links
                        .flat_map(|link| self.direction.ends(link)[1])
                        .map(Cells::len)
                        .sum(),
                    T::zeroed(),
                );
                self.posted
                    .receive_blocks(peer, cast_slice_mut(&mut self.packed))?;
            }
            let mut rest = &self.packed[..];
            for Padded { array, plan, .. } in fields.iter_mut().map(|field| &mut **field) {
                let (stored, storage) = (array.selection.stored, array.local_mut());
                for cells in plan
                    .links
                    .get(&peer)
                    .map_or(&[][..], |link| self.direction.ends(link)[1])
                {
                    cells.for_each_row(stored, |row| {
                        match rest
                            .split_off(..row.len())
                            .expect("the boxes were measured")
                        {
                            [one] => merge(&mut storage[row.start], *one),
                            many => storage[row]
                                .iter_mut()
                                .zip(many)
                                .for_each(|(cell, &value)| merge(cell, value)),
                        }
                    });
                }
            }
        }
        self.posted.linger();
        fields[0].packed = self.packed;
        Ok(())
    }
}

fn pack<T: Element, const N: usize>(
    fields: &[&mut Padded<T, N>],
    peer: usize,
    direction: Direction,
    packed: &mut Vec<T>,
) {
    packed.clear();
    for field in fields {
        let storage = field.array.local();
        for cells in field
            .plan
            .links
            .get(&peer)
            .map_or(&[][..], |link| direction.ends(link)[0])
        {
            cells.for_each_row(
                field.array.selection.stored,
                |row: Range<usize>| match &storage[row] {
                    [one] => packed.push(*one),
                    many => packed.extend_from_slice(many),
                },
            );
        }
    }
}

fn check_alike<T: Element, const N: usize>(
    first: &Padded<T, N>,
    other: &Padded<T, N>,
) -> Result<()> {
    if first.pattern() == other.pattern() && first.widths() == other.widths() {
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
    /// Refreshes the ghosts. Collective among neighbours, as [`exchange`] of several arrays is.
    #[track_caller]
    pub fn exchange(&mut self, ctx: &Context) -> Result<Ghosted<'_, T, N>> {
        let _timed = ctx.stopwatch("Padded::exchange");
        exchange(ctx, [self]).map(|[ghosted]| ghosted)
    }

    /// An exchange in which empty blocks get ghosts too, where their parts on all axes `want` them.
    #[track_caller]
    pub(super) fn exchange_for(
        &mut self,
        ctx: &Context,
        want: impl Fn(usize, usize) -> bool,
    ) -> Result<()> {
        let special = Plan::new(
            &self.array.selection,
            self.team().unit(),
            &self.borders,
            want,
        );
        let usual = std::mem::replace(&mut self.plan, special);
        self.has_border_values = false;
        let outcome = self.exchange(ctx).map(drop);
        self.plan = usual;
        outcome
    }

    fn fill_outside(&mut self, ctx: &Context) {
        let Self {
            array,
            borders,
            window,
            plan,
            has_border_values,
            ..
        } = self;
        let (shape, stored, storage) = (array.shape(), array.selection.stored, array.local_mut());
        for (cells, axis) in &plan.outside {
            match &borders[*axis] {
                Border::Computed(value) => Workers::of(ctx, 0).run(|| {
                    for within in indices(cells.shape) {
                        let places: [usize; N] = from_fn(|k| cells.origin[k] + within[k]);
                        let folded = |k: usize, index| {
                            borders[k]
                                .fold(index, shape[k])
                                .map_or(index, |index| index as isize)
                        };
                        storage[flatten(places, stored)] =
                            value(from_fn(|k| folded(k, window.first[k] + places[k] as isize)));
                    }
                }),
                _ if *has_border_values => (),
                Border::Fixed(value) => cells.for_each_row(stored, |row| storage[row].fill(*value)),
                _ => cells.for_each_row(stored, |row| storage[row].fill(T::zeroed())),
            }
        }
        *has_border_values = true;
    }
}
