//! Ghosts of an irregular mesh: copies of the other units' elements that a list of indices names.

use std::fmt::{self, Debug};

use dart::internal::{EnterExt, IndexPlan};
use dart::{Arg, Call, Context, Error, ErrorKind, Result};
use dash_algorithms::Element;

use crate::pattern::{Coordinates, Pattern};

/// An exchange between neighbours that is worked out once, from the global indices that each unit
/// needs.
///
/// It numbers what a unit needs: first its own elements, by their offsets, and then its *ghosts*,
/// one for each distinct index that another unit owns. The values stay with the caller, in any two
/// slices, so a plan serves any number of arrays, element types and threads.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut heights = dash::Array::<f64>::new(ctx.team(), "heights", 6)?;
///     dash::generate(ctx, &mut heights, |i| i as f64)?;
///     // Each unit has some edges of a mesh, as pairs of vertices.
///     let edges = [[0, 5, 5, 1], [4, 3, 2, 4]][ctx.team().unit()];
///     let plan = dash::GhostPlan::new(ctx, heights.pattern(), edges)?;
///
///     let mut values = heights.local().to_vec();
///     values.resize(plan.own_len() + plan.ghost_len(), 0.0);
///     let (own, ghosts) = values.split_at_mut(plan.own_len());
///     plan.fetch(ctx, own, ghosts)?;
///     let at_ends: Vec<f64> = plan
///         .local_numbers()
///         .iter()
///         .map(|&n| values[n as usize])
///         .collect();
///     assert_eq!(at_ends, edges.map(|vertex| vertex as f64));
///
///     let mut degrees = vec![0; values.len()];
///     plan.local_numbers()
///         .iter()
///         .for_each(|&n| degrees[n as usize] += 1);
///     let (own, ghosts) = degrees.split_at_mut(plan.own_len());
///     plan.send_back(ctx, own, ghosts, |a, b| a + b)?;
///     assert_eq!(own, [[1, 1, 1], [1, 2, 2]][ctx.team().unit()]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
///
/// Every unit makes each exchange, but waits only for its neighbours. So, as with a
/// [`Halo`](crate::Halo), a unit's neighbours hear of its mistake at once, and their outputs may be
/// partly updated. The other units get the error from a later call. Once all have had it, the
/// context works again.
#[derive(Clone)]
pub struct GhostPlan<I = usize> {
    pub(crate) plan: IndexPlan,
    pub(crate) numbers: Vec<u32>,
    ghost_indices: Vec<I>,
}

/// A unit's indices, analysed.
struct Numbering {
    numbers: Vec<u32>,
    /// The unit and the offset of each ghost, in rising order.
    ghosts: Vec<(usize, usize)>,
}

pub(crate) fn too_many_to_number(unit: usize) -> Error {
    let message = format!(
        "unit {unit} would have 2^32 or more elements and ghosts to number. Use more units."
    );
    Error::new(ErrorKind::InvalidArgument, message)
}

pub(crate) fn check_units<const N: usize>(ctx: &Context, pattern: &Pattern<N>) -> Result<()> {
    let units = pattern.units();
    let size = ctx.team().size();
    let message = || {
        format!("the pattern is for {units} units, but the team has {size}. Make it for this team.")
    };
    if units <= size {
        Ok(())
    } else {
        Err(Error::new(ErrorKind::InvalidArgument, message()))
    }
}

impl Numbering {
    fn new<const N: usize>(
        pattern: &Pattern<N>,
        me: usize,
        indices: impl Iterator<Item = [usize; N]>,
    ) -> Result<Self> {
        let own_len = pattern.local_len(me);
        let narrow = |number: usize| u32::try_from(number).map_err(|_| too_many_to_number(me));
        narrow(own_len)?;
        // Ghosts are first numbered as they turn up.
        let mut numbers = Vec::with_capacity(indices.size_hint().0.min(1 << 24));
        let mut seen = foldhash::HashMap::default();
        for index in indices {
            let (unit, offset) = pattern.locate(index).ok_or_else(|| {
                let message = format!(
                    "index {index:?} is out of bounds. It must be within the shape, {:?}.",
                    pattern.shape()
                );
                Error::new(ErrorKind::OutOfBounds, message)
            })?;
            let next = own_len + seen.len();
            numbers.push(narrow(if unit == me {
                offset
            } else {
                *seen.entry((unit, offset)).or_insert(next)
            })?);
        }
        let mut ghosts = Vec::from_iter(seen);
        ghosts.sort_unstable();
        let mut renumbered = vec![0; ghosts.len()];
        ghosts
            .iter()
            .zip(own_len..)
            .for_each(|((_, first), number)| renumbered[first - own_len] = number as u32);
        for number in numbers
            .iter_mut()
            .filter(|number| **number as usize >= own_len)
        {
            *number = renumbered[*number as usize - own_len];
        }
        Ok(Self {
            numbers,
            ghosts: ghosts.into_iter().map(|(place, _)| place).collect(),
        })
    }
}

impl<I> GhostPlan<I> {
    /// Plans for arrays with `pattern`. Each unit brings its own `indices`, in any order and with
    /// repeats. Collective.
    ///
    /// A unit's elements and ghosts must be fewer than 2^32.
    #[track_caller]
    pub fn new<const N: usize>(
        ctx: &Context,
        pattern: &Pattern<N>,
        indices: impl IntoIterator<Item = I>,
    ) -> Result<Self>
    where
        I: Coordinates<N>,
    {
        let _entered = ctx.enter("GhostPlan::new");
        let args = [Arg::shown("pattern", pattern.fingerprint(), pattern)];
        let me = ctx.team().unit();
        let call = Call::new("GhostPlan::new", &args);
        let indices = indices.into_iter().map(I::to_array);
        let numbering =
            check_units(ctx, pattern).and_then(|()| Numbering::new(pattern, me, indices));
        call.check(ctx, numbering.as_ref().map(drop).map_err(Error::clone))?;
        let Numbering { numbers, ghosts } = numbering?;
        let offsets =
            |ghosts: &[(usize, usize)]| ghosts.iter().map(|&(_, offset)| offset as u32).collect();
        let wanted = Vec::from_iter(
            ghosts
                .chunk_by(|a, b| a.0 == b.0)
                .map(|ghosts| (ghosts[0].0, offsets(ghosts))),
        );
        let indices = ghosts
            .iter()
            .map(|&(unit, offset)| pattern.global_index(unit, offset).expect("it was located"));
        let ghost_indices = indices.map(I::from_array).collect();
        Ok(Self {
            plan: IndexPlan::new(ctx, pattern.local_len(me), &wanted)?,
            numbers,
            ghost_indices,
        })
    }

    /// The number of elements that this unit owns, and so the local number of its first ghost.
    /// Local.
    #[inline]
    pub fn own_len(&self) -> usize {
        self.plan.own_len()
    }

    /// The number of this unit's ghosts. Local.
    pub fn ghost_len(&self) -> usize {
        self.ghost_indices.len()
    }

    /// The local number of each index that this unit passed to [`Self::new`], in that order. Local.
    pub fn local_numbers(&self) -> &[u32] {
        &self.numbers
    }

    /// The global index of each ghost. They are ordered by owner, and then as the owner stores
    /// them. Local.
    pub fn ghost_indices(&self) -> &[I] {
        &self.ghost_indices
    }

    /// Fills `ghosts` from their owners' `own`. Collective among neighbours.
    #[track_caller]
    pub fn fetch<T: Element>(&self, ctx: &Context, own: &[T], ghosts: &mut [T]) -> Result<()> {
        let _entered = ctx.enter("GhostPlan::fetch");
        let no_work = None::<fn()>;
        self.plan
            .fetch(("GhostPlan::fetch", Ok(())), ctx, (own, ghosts), no_work)
            .map(drop)
    }

    /// As [`Self::fetch`], and runs `work` while the ghosts travel. Collective among neighbours.
    #[track_caller]
    pub fn fetch_while<T: Element, R>(
        &self,
        ctx: &Context,
        own: &[T],
        ghosts: &mut [T],
        work: impl FnOnce() -> R,
    ) -> Result<R> {
        let entered = ctx.enter("GhostPlan::fetch_while");
        let work = || entered.lend(work);
        let value =
            self.plan
                .fetch(("GhostPlan::fetch", Ok(())), ctx, (own, ghosts), Some(work))?;
        Ok(value.expect("there was work"))
    }

    /// Sends each ghost to its owner, where the element becomes `combine(element, ghost)`.
    /// Collective among neighbours.
    ///
    /// An element meets its ghosts in the order of their units, so a sum has the same bits in every
    /// run.
    #[track_caller]
    pub fn send_back<T: Element>(
        &self,
        ctx: &Context,
        own: &mut [T],
        ghosts: &[T],
        combine: impl FnMut(T, T) -> T,
    ) -> Result<()> {
        let _entered = ctx.enter("GhostPlan::send_back");
        let no_work = None::<fn(&mut [T])>;
        self.plan
            .send_back(
                ("GhostPlan::send_back", Ok(())),
                ctx,
                (own, ghosts),
                combine,
                no_work,
            )
            .map(drop)
    }

    /// As [`Self::send_back`], and runs `work` on `own` while the ghosts travel. They are combined
    /// after it. Collective among neighbours.
    #[track_caller]
    pub fn send_back_while<T: Element, R>(
        &self,
        ctx: &Context,
        own: &mut [T],
        ghosts: &[T],
        combine: impl FnMut(T, T) -> T,
        work: impl FnOnce(&mut [T]) -> R,
    ) -> Result<R> {
        let entered = ctx.enter("GhostPlan::send_back_while");
        let work = |own: &mut [T]| entered.lend(|| work(own));
        let value = self.plan.send_back(
            ("GhostPlan::send_back", Ok(())),
            ctx,
            (own, ghosts),
            combine,
            Some(work),
        )?;
        Ok(value.expect("there was work"))
    }
}

impl<I> Debug for GhostPlan<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GhostPlan")
            .field("identity", &self.plan.identity())
            .finish_non_exhaustive()
    }
}
