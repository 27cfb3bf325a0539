//! An array that is shared for its whole life.

use std::fmt::{self, Debug};
use std::ops::Deref;

use crate::handle::Locator;
use dart::internal::SharedSegment;
use dart::{AllocId, GlobalPtr, Result, Team};
use dash_algorithms::Element;

use crate::array::ArrayRequest;
use crate::handle::ShareHandle;
use crate::pattern::{Distribution, Pattern};

/// An array that any thread of any unit may read, write and update at any time, through the methods
/// of [`ShareHandle`]. In return there are no local slices.
///
/// Dropping it waits for nobody. A collective one stays usable by the other units until they drop
/// theirs.
///
/// ```
/// let tickets = dash::run_in_process(3, |ctx| {
///     let counters = dash::SharedArray::<u64>::new(ctx.team(), "counters", 8)?;
///     let ticket = counters.fetch_add(5, 1)?;
///     counters.wait_until(5, |taken| taken == 3)?;
///     Ok(ticket)
/// })?;
/// assert_eq!(tickets.iter().sum::<u64>(), 3);
/// # dash::Result::Ok(())
/// ```
pub struct SharedArray<T: Element> {
    handle: ShareHandle<'static, T>,
    segment: SharedSegment<T>,
}

impl<T: Element> SharedArray<T> {
    /// Allocates `len` zeroed elements, blocked. Collective, from any thread: calls are matched by
    /// `id`.
    ///
    /// It fails as [`Array::new`](crate::NArray::new) does.
    #[track_caller]
    pub fn new(team: &Team, id: impl Into<AllocId>, len: usize) -> Result<Self> {
        Self::with_distribution(team, id, len, Distribution::Blocked)
    }

    /// As [`Self::new`], with any distribution. Collective.
    #[track_caller]
    pub fn with_distribution(
        team: &Team,
        id: impl Into<AllocId>,
        len: usize,
        distribution: Distribution,
    ) -> Result<Self> {
        Self::allocate(
            team,
            id.into(),
            ArrayRequest::distributed(team, [len], [distribution]),
        )
    }

    #[track_caller]
    pub(super) fn allocate(team: &Team, id: AllocId, request: ArrayRequest<1>) -> Result<Self> {
        let segment = SharedSegment::new(team, &id, request.lens(team), &request.args())?;
        Ok(Self::assemble(segment, request.pattern?))
    }

    /// Allocates `len` zeroed elements on this unit alone. Local.
    ///
    /// Other units reach them through a [`ptr`](Self::ptr), until this value is dropped.
    ///
    /// ```
    /// use dash::SharedArray;
    ///
    /// dash::run_in_process(2, |ctx| {
    ///     let team = ctx.team();
    ///     let inbox = SharedArray::<u32>::new_local(team, 4)?;
    ///     let inboxes = ctx.all_gather(inbox.ptr(0)?)?;
    ///     SharedArray::open(team, inboxes[1 - team.unit()])?.put(2, 7)?;
    ///     ctx.barrier()?;
    ///     assert_eq!(inbox.get_range(..)?, [0, 0, 7, 0]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    pub fn new_local(team: &Team, len: usize) -> Result<Self> {
        Self::of_one_part(SharedSegment::new_local(team, len)?)
    }

    /// The elements from `ptr` to the end of its owner's part, as an array that starts at index 0.
    /// One-sided.
    ///
    /// A pointer to an array that is gone gives [`StalePointer`](crate::ErrorKind::StalePointer).
    #[track_caller]
    pub fn open(team: &Team, ptr: GlobalPtr<T>) -> Result<Self> {
        Self::of_one_part(SharedSegment::open(team, ptr)?)
    }

    /// A pointer to the element at `index`. It is plain data, to be sent or stored for
    /// [`Self::open`]. Local.
    pub fn ptr(&self, index: usize) -> Result<GlobalPtr<T>> {
        let (unit, offset) = self.handle.locator.place(index)?;
        self.segment.ptr(unit, offset)
    }

    /// The unit that holds `index`, or `None` if it is out of range. Local.
    ///
    /// Prefer this to the pattern, in which a local or opened array has the single unit 0.
    pub fn owner(&self, index: usize) -> Option<usize> {
        self.handle
            .owner(index)
            .map(|unit| self.segment.owner().unwrap_or(unit))
    }

    /// The team that may use the array. Local.
    pub fn team(&self) -> &Team {
        self.segment.team()
    }

    /// The array's name. Local.
    pub fn id(&self) -> &AllocId {
        self.segment.id()
    }

    fn of_one_part(segment: SharedSegment<T>) -> Result<Self> {
        let pattern = Pattern::new([segment.len_of(0)], Distribution::Blocked, 1)?;
        Ok(Self::assemble(segment, pattern))
    }

    fn assemble(segment: SharedSegment<T>, pattern: Pattern<1>) -> Self {
        Self {
            handle: ShareHandle::new(
                segment.access(),
                Locator::new(pattern, segment.id().clone()),
            ),
            segment,
        }
    }
}

impl<T: Element> Deref for SharedArray<T> {
    type Target = ShareHandle<'static, T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.handle
    }
}

impl<T: Element> Debug for SharedArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedArray")
            .field("id", &format_args!("{}", self.id()))
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
