//! What a zip can take.

use std::fmt;
use std::marker::PhantomData;

use dart::{AllocId, Error, Team};

use super::access::{Access, IndexAccess, ReadTaps, Reference, Single, WriteAccess};
use super::roster::{OperandRole, Roster};
use crate::layout::Layout;
use crate::range::{Descriptor, GlobalIndex, GlobalRange, GlobalRangeMut};

/// What [`zip`](super::zip) walks over. The trait is sealed.
///
/// | ZipOperand | The closure gets |
/// |---|---|
/// | `&array`, or a view | the element |
/// | `&mut array`, or a mutable view | `&mut` the element |
/// | [`Output`]`(&mut array)` | `&mut` a zero, which replaces the element |
/// | [`indices`]`(&array)` | the element's index |
/// | the `taps` of a padded array | an array of the values at the taps |
/// | a tuple of up to 12 operands, or an array of any number | a tuple or an array of what each gives |
/// | a `Vec` of operands | [`Fields`](super::Fields), a slice of what each gives |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand of a zip",
    note = "pass `&array`, `&mut array`, `dash::indices(&array)` or `taps`, or a tuple of these"
)]
pub trait Operands: ZipOperand {}

#[diagnostic::do_not_recommend]
impl<O: ZipOperand> Operands for O {}

/// What makes a type one of the [`Operands`]. `dash` does not export it, which seals those.
pub trait ZipOperand {
    /// How the loop reaches the elements.
    type Access: Access;

    /// Adds its ranges to those that are to be checked.
    fn enlist<'s>(&'s self, roster: &mut Roster<'s>);

    /// Only for operands whose roster has passed its check. `home` is the layout whose owners do
    /// the work, if some operand has another.
    fn into_access(self, home: Option<&dyn Layout>) -> Self::Access;
}

impl<'a, R: GlobalRange> ZipOperand for &'a R {
    type Access = ReadTaps<'a, R::Item, 1, Single>;

    fn enlist<'s>(&'s self, roster: &mut Roster<'s>) {
        roster.add(R::parts(self).0, OperandRole::Input);
    }

    fn into_access(self, home: Option<&dyn Layout>) -> Self::Access {
        let (range, storage) = R::parts(self);
        ReadTaps::new(storage, range.layout, [0], home)
    }
}

/// An input that the closure gets by reference.
pub(crate) struct ByReference<'a, R>(pub &'a R);

impl<'a, R: GlobalRange> ZipOperand for ByReference<'a, R> {
    type Access = ReadTaps<'a, R::Item, 1, Reference>;

    fn enlist<'s>(&'s self, roster: &mut Roster<'s>) {
        roster.add(self.0.parts().0, OperandRole::Input);
    }

    fn into_access(self, home: Option<&dyn Layout>) -> Self::Access {
        let (range, storage) = self.0.parts();
        ReadTaps::new(storage, range.layout, [0], home)
    }
}

impl<'a, R: GlobalRangeMut> ZipOperand for &'a mut R {
    type Access = WriteAccess<'a, R::Item, true>;

    fn enlist<'s>(&'s self, roster: &mut Roster<'s>) {
        roster.add(R::parts(self).0, OperandRole::Output);
    }

    fn into_access(self, _: Option<&dyn Layout>) -> Self::Access {
        let (range, storage) = R::parts_mut(self);
        WriteAccess::of_box(storage, range.layout.walked_strides())
    }
}

/// An operand of a [`zip`](super::zip) whose old values are not wanted: the closure finds zeros.
/// Not reading them is faster. A plain `zip` also writes an array past the cache if it exceeds it,
/// has long rows, and is not in a `Vec`.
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

impl<'a, R: GlobalRangeMut> ZipOperand for Output<'a, R> {
    type Access = WriteAccess<'a, R::Item, false>;

    fn enlist<'s>(&'s self, roster: &mut Roster<'s>) {
        roster.add(R::parts(self.0).0, OperandRole::Output);
    }

    fn into_access(self, _: Option<&dyn Layout>) -> Self::Access {
        let (range, storage) = R::parts_mut(self.0);
        WriteAccess::of_box(storage, range.layout.walked_strides())
    }
}

/// The operand that [`indices`] makes.
pub struct Indices<I> {
    team: Team,
    id: AllocId,
    fingerprint: u64,
    layout: Box<dyn Layout + Send>,
    error: Option<Error>,
    index: PhantomData<I>,
}

/// An operand of a [`zip`](super::zip), which has an example: each element's index in `range`'s
/// array. Local.
///
/// It does not borrow `range`, so a later operand may write there.
pub fn indices<R: GlobalRange>(range: &R) -> Indices<R::Index> {
    Indices::of(range.parts().0)
}

impl<I> Indices<I> {
    fn of(range: Descriptor<'_>) -> Self {
        Indices {
            team: range.team.clone(),
            id: range.id.clone(),
            fingerprint: range.fingerprint,
            layout: range.layout.boxed(),
            error: range.error.cloned(),
            index: PhantomData,
        }
    }

    fn describe(&self) -> Descriptor<'_> {
        Descriptor {
            team: &self.team,
            id: &self.id,
            fingerprint: self.fingerprint,
            layout: &*self.layout,
            error: self.error.as_ref(),
        }
    }
}

impl<I> Clone for Indices<I> {
    fn clone(&self) -> Self {
        Self::of(self.describe())
    }
}

impl<I> fmt::Debug for Indices<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Indices").field(&self.describe()).finish()
    }
}

impl<I: GlobalIndex> ZipOperand for Indices<I> {
    type Access = IndexAccess<I>;

    fn enlist<'s>(&'s self, roster: &mut Roster<'s>) {
        roster.add(self.describe(), OperandRole::Indices);
    }

    fn into_access(self, home: Option<&dyn Layout>) -> Self::Access {
        IndexAccess::new(&*self.layout, home)
    }
}

impl<O: ZipOperand, const K: usize> ZipOperand for [O; K] {
    type Access = [O::Access; K];

    fn enlist<'s>(&'s self, roster: &mut Roster<'s>) {
        for operand in self {
            operand.enlist(roster);
        }
    }

    fn into_access(self, home: Option<&dyn Layout>) -> Self::Access {
        self.map(|operand| operand.into_access(home))
    }
}

impl<O: ZipOperand> ZipOperand for Vec<O> {
    type Access = Vec<O::Access>;

    fn enlist<'s>(&'s self, roster: &mut Roster<'s>) {
        roster.add_fields(self.len(), O::Access::SAVED_BYTES);
        for operand in self {
            operand.enlist(roster);
        }
    }

    fn into_access(self, home: Option<&dyn Layout>) -> Self::Access {
        Vec::from_iter(self.into_iter().map(|operand| operand.into_access(home)))
    }
}

macro_rules! tuple_operands {
    ($($operand:ident $place:tt)+) => {
        impl<$($operand: ZipOperand),+> ZipOperand for ($($operand,)+) {
            type Access = ($($operand::Access,)+);

            fn enlist<'s>(&'s self, roster: &mut Roster<'s>) {
                $(self.$place.enlist(roster);)+
            }

            fn into_access(self, home: Option<&dyn Layout>) -> Self::Access {
                ($(self.$place.into_access(home),)+)
            }
        }
    };
}

super::access::for_tuples!(tuple_operands);
