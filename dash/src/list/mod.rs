//! A collection that each unit grows and shrinks by itself.

mod departures;
mod migration;

use std::fmt::{self, Debug};
use std::sync::Arc;

use dart::internal::{ContextExt, EnterExt, SegmentExt, Workers};
use dart::{AllocId, Arg, Call, Context, Error, ErrorKind, Result, Segment, Team};
use dash_algorithms::internal::{DescriptorExt, Private};
use dash_algorithms::internal::{Layout, Stretches, redistribute, zeroed};
use dash_algorithms::{Descriptor, Element, GlobalRange, GlobalRangeMut};

use self::departures::Departures;
use self::migration::Migration;

/// A `Vec` on each unit, which the algorithms see as one range, in unit order.
///
/// The algorithms need to know where each unit's elements begin. So after changing any length, call [`commit`](Self::commit);
/// they fail on all units, and say so, if that was forgotten.
///
/// ```
/// dash::run_in_process(3, |ctx| {
///     let mut particles = dash::List::<f64>::new(ctx.team(), "particles")?;
///     if ctx.team().unit() == 0 {
///         particles.local_mut().extend([2.5, 0.5, 2.25, 2.75]);
///     }
///     particles.migrate(ctx, |x| *x as usize)?;
///     assert_eq!(particles.local().len(), [1, 0, 3][ctx.team().unit()]);
///
///     particles.local_mut().retain(|&x| x != 2.5);
///     particles.commit(ctx)?;
///     assert_eq!((particles.len(), dash::sum(ctx, &particles)?), (3, 5.5));
///     particles.rebalance(ctx)?;
///     assert_eq!(
///         particles.local(),
///         [[0.5], [2.25], [2.75]][ctx.team().unit()]
///     );
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct List<T> {
    /// Holds no data. It claims the ID, and identifies the list in the header of each call.
    name: Segment<u8>,
    elements: Vec<T>,
    committed: Stretches,
    /// What the algorithms are told while this unit's length is not the committed one.
    uncommitted: (Stretches, Error),
    /// The units that this one has traded elements with, in rising order. Each of them lists this
    /// one. It is `None` on all units or on none.
    partners: Option<Vec<usize>>,
}

impl<T: Element> List<T> {
    /// An empty list. Collective, matched by `id`.
    #[track_caller]
    pub fn new(team: &Team, id: impl Into<AllocId>) -> Result<Self> {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        let name = Segment::with_lens(
            team,
            id.into(),
            Ok(Arc::new(|_| 0)),
            &[Arg::of_type::<Self>()],
        )?;
        let empty = Stretches::empty(team.size());
        let message = format!(
            "list {}: its length has changed on unit {}. Call `commit` first.",
            name.id(),
            team.unit()
        );
        let uncommitted = (
            empty.clone(),
            Error::new(ErrorKind::InvalidArgument, message),
        );
        Ok(Self {
            name,
            elements: Vec::new(),
            committed: empty,
            uncommitted,
            partners: None,
        })
    }

    /// The team that holds the list. Local.
    pub fn team(&self) -> &Team {
        self.name.team()
    }

    /// The list's name. Local.
    pub fn id(&self) -> &AllocId {
        self.name.id()
    }

    /// This unit's elements. Local.
    pub fn local(&self) -> &[T] {
        &self.elements
    }

    /// This unit's elements, to change, add to or remove from. Local.
    pub fn local_mut(&mut self) -> &mut Vec<T> {
        &mut self.elements
    }

    /// The number of elements on all units, as last committed. Local.
    pub fn len(&self) -> usize {
        self.committed.len()
    }

    /// Whether no unit had an element when the list was last committed. Local.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Tells every unit the total length, and where its own elements begin. Collective.
    #[track_caller]
    pub fn commit(&mut self, ctx: &Context) -> Result<()> {
        let _entered = ctx.enter("List::commit");
        let args = [name_arg(&self.name)];
        let len = ctx
            .expect_team(self.team(), self.id())
            .map(|()| self.elements.len());
        (self.committed, _) = Stretches::scan(ctx, &Call::new("List::commit", &args), len, 0)?;
        Ok(())
    }

    /// Moves each element to the unit that `destination` names, and commits. Collective.
    ///
    /// `destination` may change the element first, so that one pass both moves a particle and
    /// places it.
    ///
    /// A unit then holds the elements that stayed, and after them those that came, by sender; each
    /// group keeps its order. It sends one message to each unit that it has traded with, and O(log units) more.
    /// After an error no element has moved. A unit gives back its memory once it uses less than
    /// half.
    #[track_caller]
    pub fn migrate(
        &mut self,
        ctx: &Context,
        destination: impl FnMut(&mut T) -> usize + Send,
    ) -> Result<()> {
        let _entered = ctx.enter("List::migrate");
        let me = self.team().unit();
        let units = self.team().size();
        let elements = &mut self.elements;
        let departures = Workers::of(ctx, 0).run(move || Departures::of(elements, me, destination));
        let parts = &departures.parts;
        let valid = parts.range(units..).next().map_or(Ok(()), |(unit, _)| {
            let message = format!(
                "list {}: an element is to go to unit {unit}, but the team has units 0 to {}.",
                self.name.id(),
                units - 1
            );
            Err(Error::new(ErrorKind::OutOfBounds, message))
        });
        let args = [name_arg(&self.name)];
        let migration = Migration {
            ctx,
            call: Call::new("List::migrate", &args),
            valid: ctx.expect_team(self.name.team(), self.name.id()).and(valid),
            staying: departures.staying,
            parts: parts
                .iter()
                .map(|(&unit, part)| (unit, &part[..]))
                .collect(),
            arrived: Vec::new(),
        };
        let (arrived, committed) = migration.run(&mut self.partners)?;
        self.committed = committed;

        departures.confirm();
        let elements = &mut self.elements;
        for (_, part) in arrived {
            elements.extend(part);
        }
        // Or each unit that a swarm has passed through would keep room for all of it. A quarter more
        // than is needed spares a list of steady length from growing again at once.
        if elements.len() < elements.capacity() / 2 {
            elements.shrink_to(elements.len() + elements.len() / 4);
        }
        Ok(())
    }

    /// Moves elements until the units' lengths differ by at most 1, and commits. The order stays.
    /// Collective.
    #[track_caller]
    pub fn rebalance(&mut self, ctx: &Context) -> Result<()> {
        let _entered = ctx.enter("List::rebalance");
        let id = self.id().clone();
        self.collective("List::rebalance", ctx, Ok(()), |elements, call| {
            let me = ctx.team().unit();
            let units = ctx.team().size();
            let (old, _) = Stretches::scan(ctx, call, Ok(elements.len()), 0)?;
            let new = Stretches::new(
                (0..units).map(|unit| (old.len() + units - 1 - unit) / units),
                me,
            );
            let balanced = zeroed(new.local_len(), &id);
            call.check(ctx, balanced.as_ref().map(drop).map_err(Error::clone))?;
            let mut balanced = balanced?;
            redistribute(ctx, call, &old, elements, &new, &mut balanced)?;
            *elements = balanced;
            Ok(())
        })
    }

    /// Runs `steps` once the units agree on the operation and the list, and then commits.
    #[track_caller]
    fn collective(
        &mut self,
        op: &'static str,
        ctx: &Context,
        valid: Result<()>,
        steps: impl FnOnce(&mut Vec<T>, &Call<'_>) -> Result<()>,
    ) -> Result<()> {
        let args = [name_arg(&self.name)];
        let call = Call::new(op, &args);
        call.check(
            ctx,
            ctx.expect_team(self.name.team(), self.name.id()).and(valid),
        )?;
        steps(&mut self.elements, &call)?;
        (self.committed, _) = Stretches::scan(ctx, &call, Ok(self.elements.len()), 0)?;
        Ok(())
    }
}

fn name_arg(name: &Segment<u8>) -> Arg<'_> {
    Arg::shown("list", name.fingerprint(), name.id())
}

fn describe<'a>(
    name: &'a Segment<u8>,
    committed: &'a Stretches,
    uncommitted: &'a (Stretches, Error),
    len: usize,
) -> Descriptor<'a> {
    let (layout, error) = if len == committed.local_len() {
        (committed, None)
    } else {
        (&uncommitted.0, Some(&uncommitted.1))
    };
    Descriptor::new(name.team(), name.id(), name.fingerprint(), layout).with_error(error)
}

impl<T: Element> GlobalRange for List<T> {
    type Item = T;
    type Index = usize;

    fn parts(&self) -> (Descriptor<'_>, &[T]) {
        (
            describe(
                &self.name,
                &self.committed,
                &self.uncommitted,
                self.elements.len(),
            ),
            &self.elements,
        )
    }
}

impl<T: Element> GlobalRangeMut for List<T> {
    fn parts_mut(&mut self) -> (Descriptor<'_>, &mut [T]) {
        (
            describe(
                &self.name,
                &self.committed,
                &self.uncommitted,
                self.elements.len(),
            ),
            &mut self.elements,
        )
    }

    fn is_resizable(&self, _: Private) -> bool {
        true
    }

    fn resize(&mut self, _: Private, ctx: &Context, len: usize) -> Result<()> {
        let units = self.team().size();
        let zeros = zeroed(
            len / units + usize::from(self.team().unit() < len % units),
            self.id(),
        );
        let valid = zeros.as_ref().map(drop).map_err(Error::clone);
        self.collective("List::resize", ctx, valid, |elements, _| {
            zeros.map(|zeros| *elements = zeros)
        })
    }
}

impl<T> Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("List")
            .field("id", self.name.id())
            .finish_non_exhaustive()
    }
}
