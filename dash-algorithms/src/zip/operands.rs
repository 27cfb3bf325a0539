//! What a zip can take.

use std::fmt::{self, Debug, Display};
use std::marker::PhantomData;

use dart::internal::ContextExt;
use dart::{AllocId, Arg, Context, Error, ErrorKind, Result, Team};

use super::access::{Access, IndexAccess, Read, Write};
use super::geometry::Geometry;
use crate::range::{Descriptor, GlobalIndex, GlobalRange, GlobalRangeMut};

/// What [`zip`](super::zip) walks over. The trait is sealed.
///
/// | Operand | The closure gets |
/// |---|---|
/// | `&array`, or a view | the element |
/// | `&mut array`, or a mutable view | `&mut` the element |
/// | [`Output`]`(&mut array)` | `&mut` a zero, which replaces the element |
/// | [`indices`]`(&array)` | the element's index |
/// | the `taps` of a padded array | an array of the values at the taps |
/// | a tuple of up to 12 operands, or an array of any number | a tuple or an array of what each gives |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand of a zip",
    note = "pass `&array`, `&mut array`, `dash::indices(&array)` or `taps`, or a tuple of these"
)]
pub trait Operands: Sealed {
    #[doc(hidden)]
    type Access: Access;

    #[doc(hidden)]
    fn enlist<'s>(&'s self, members: &mut Members<'s>);

    /// Only for operands whose members have passed their check.
    #[doc(hidden)]
    fn into_access(self) -> Self::Access;
}

/// Hidden from the docs, so that only `dash` implements [`Operands`].
pub trait Sealed {}

impl<R: GlobalRange> Sealed for &R {}
impl<R: GlobalRangeMut> Sealed for &mut R {}
impl<R: GlobalRangeMut> Sealed for Output<'_, R> {}
impl<I> Sealed for Indices<I> {}
impl<O: Operands, const K: usize> Sealed for [O; K] {}

/// The ranges among some operands, in order, and what else all units must pass alike.
#[derive(Debug, Default)]
pub struct Members<'a> {
    /// Each range with its geometry. An `indices` operand has no descriptor here, and its identity
    /// is in `indexed`.
    ranges: Vec<(Option<Descriptor<'a>>, Geometry)>,
    indexed: Vec<&'a Identity>,
    values: Vec<(&'static str, u64, Shown<'a>)>,
}

/// What the checks need of a [`Descriptor`], without its borrow.
#[derive(Clone, Debug)]
struct Identity {
    team: Team,
    id: AllocId,
    fingerprint: u64,
    error: Option<Error>,
}

#[derive(Debug)]
struct Shown<'a>(&'a (dyn Debug + Sync));

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'a> Members<'a> {
    /// Adds a range, to be checked and compared across the units. Local.
    pub fn add(&mut self, range: Descriptor<'a>) {
        self.ranges.push((Some(range), Geometry::of(range.layout)));
    }

    /// Adds a value that all units must pass alike. It is compared by `hash`. Local.
    pub fn compare(&mut self, name: &'static str, hash: u64, value: &'a (dyn Debug + Sync)) {
        self.values.push((name, hash, Shown(value)));
    }

    pub(super) fn of(operands: &'a impl Operands) -> Self {
        let mut members = Self::default();
        operands.enlist(&mut members);
        members
    }

    pub(super) fn args(&self) -> Vec<Arg<'_>> {
        let ranges = self
            .ranges
            .iter()
            .flat_map(|(range, _)| range)
            .map(|range| range.arg("operand"));
        let indexed = self
            .indexed
            .iter()
            .map(|range| Arg::shown("the indices of", range.fingerprint, &range.id));
        ranges
            .chain(indexed)
            .chain(
                self.values
                    .iter()
                    .map(|(name, hash, value)| Arg::shown(name, *hash, value)),
            )
            .collect()
    }

    pub(super) fn check(&self, ctx: &Context) -> Result<()> {
        self.ranges
            .iter()
            .flat_map(|(range, _)| range)
            .try_for_each(|range| range.check(ctx))?;
        for Identity {
            team, id, error, ..
        } in &self.indexed
        {
            ctx.expect_team(team, id)?;
            error.clone().map_or(Ok(()), Err)?;
        }
        let name = |range: &Option<Descriptor<'_>>| {
            range.map_or("the range of `indices`".into(), |it| it.to_string())
        };
        for pair in self.ranges.windows(2) {
            let [(a, ours), (b, theirs)] = pair else {
                continue;
            };
            let flaw = match (
                ours.shape == theirs.shape,
                ours.positions == theirs.positions,
            ) {
                (true, true) => continue,
                (true, false) => "are spread differently. Allocate them with one pattern, or \
                                  `copy` one first"
                    .into(),
                _ => format!(
                    "have the extents {:?} and {:?}. Slice the larger",
                    ours.shape, theirs.shape
                ),
            };
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("{} and {} {flaw}.", name(a), name(b)),
            ));
        }
        Ok(())
    }

    /// The number of positions on all units.
    pub(super) fn positions(&self) -> usize {
        self.ranges
            .first()
            .map_or(0, |(_, geometry)| geometry.shape.iter().product())
    }

    pub(super) fn local_shape(&self) -> Vec<usize> {
        self.ranges
            .first()
            .map_or(Vec::new(), |(_, geometry)| geometry.local_shape())
    }
}

impl<'a, R: GlobalRange> Operands for &'a R {
    type Access = Read<'a, R::Item>;

    fn enlist<'s>(&'s self, members: &mut Members<'s>) {
        members.add(R::parts(self).0);
    }

    fn into_access(self) -> Self::Access {
        let (range, storage) = R::parts(self);
        Read::new(storage, &Geometry::of(range.layout))
    }
}

impl<'a, R: GlobalRangeMut> Operands for &'a mut R {
    type Access = Write<'a, R::Item, true>;

    fn enlist<'s>(&'s self, members: &mut Members<'s>) {
        members.add(R::parts(self).0);
    }

    fn into_access(self) -> Self::Access {
        let (range, storage) = R::parts_mut(self);
        Write::new(storage, &Geometry::of(range.layout))
    }
}

/// An operand of a [`zip`](super::zip) whose old values are not wanted: the closure finds zeros.
/// Not reading them is faster, the more so for an array that exceeds the cache.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut squares = dash::Array::<usize>::new(ctx.team(), "squares", 4)?;
///     dash::zip(
///         ctx,
///         (dash::indices(&squares), dash::Output(&mut squares)),
///         |(i, square)| *square = i * i,
///     )?;
///     assert_eq!(squares.to_vec(ctx)?, [0, 1, 4, 9]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct Output<'a, R>(pub &'a mut R);

impl<'a, R: GlobalRangeMut> Operands for Output<'a, R> {
    type Access = Write<'a, R::Item, false>;

    fn enlist<'s>(&'s self, members: &mut Members<'s>) {
        members.add(R::parts(self.0).0);
    }

    fn into_access(self) -> Self::Access {
        let (range, storage) = R::parts_mut(self.0);
        Write::new(storage, &Geometry::of(range.layout))
    }
}

/// The operand that [`indices`] makes.
#[derive(Clone, Debug)]
pub struct Indices<I>(Geometry, Identity, PhantomData<I>);

/// An operand of a [`zip`](super::zip), which has an example: each element's index in `range`'s
/// array. Local.
///
/// It does not borrow `range`, so a later operand may write there.
pub fn indices<R: GlobalRange>(range: &R) -> Indices<R::Index> {
    let Descriptor {
        team,
        id,
        fingerprint,
        layout,
        error,
    } = range.parts().0;
    let identity = Identity {
        team: team.clone(),
        id: id.clone(),
        fingerprint,
        error: error.cloned(),
    };
    Indices(Geometry::of(layout), identity, PhantomData)
}

impl<I: GlobalIndex> Operands for Indices<I> {
    type Access = IndexAccess<I>;

    fn enlist<'s>(&'s self, members: &mut Members<'s>) {
        members.ranges.push((None, self.0.clone()));
        members.indexed.push(&self.1);
    }

    fn into_access(self) -> Self::Access {
        IndexAccess::new(self.0)
    }
}

impl<O: Operands, const K: usize> Operands for [O; K] {
    type Access = [O::Access; K];

    fn enlist<'s>(&'s self, members: &mut Members<'s>) {
        self.iter().for_each(|operand| operand.enlist(members));
    }

    fn into_access(self) -> Self::Access {
        self.map(O::into_access)
    }
}

macro_rules! tuple_operands {
    ($($operand:ident $place:tt)+) => {
        impl<$($operand: Operands),+> Sealed for ($($operand,)+) {}

        impl<$($operand: Operands),+> Operands for ($($operand,)+) {
            type Access = ($($operand::Access,)+);

            fn enlist<'s>(&'s self, members: &mut Members<'s>) {
                $(self.$place.enlist(members);)+
            }

            fn into_access(self) -> Self::Access {
                ($(self.$place.into_access(),)+)
            }
        }
    };
}

super::access::for_tuples!(tuple_operands);
