//! A single shared value.

use std::fmt::{self, Debug};

use dart::internal::EnterExt;
use dart::{AllocId, Atomic, Context, Error, ErrorKind, GlobalPtr, Integer, Op, Result, Team};
use dash_algorithms::Element;

use super::array::SharedArray;
use crate::array::{ArrayRequest, under_one_id};
use crate::pattern::{Axis, Pattern};

/// One value, held by one unit, that any thread of any unit may access at any time.
///
/// It is read and written whole, whatever its size. To change it in several steps, hold a
/// [`GlobalMutex`](crate::GlobalMutex).
///
/// ```
/// // The units take ten tasks from a common queue.
/// let done = dash::run_in_process(3, |ctx| {
///     let next = dash::Shared::<usize>::new(ctx.team(), "next task")?;
///     let mut done = 0;
///     while next.fetch_add(1)? < 10 {
///         done += 1;
///     }
///     Ok(done)
/// })?;
/// assert_eq!(done.iter().sum::<usize>(), 10);
/// # dash::Result::Ok(())
/// ```
pub struct Shared<T: Element>(SharedArray<T>);

impl<T: Element> Shared<T> {
    /// Allocates a zeroed value on unit 0. Collective, from any thread: calls are matched by `id`.
    #[track_caller]
    pub fn new(team: &Team, id: impl Into<AllocId>) -> Result<Self> {
        SharedArray::new(team, id, 1).map(Self)
    }

    /// As [`Self::new`], on unit `home`, whose node reaches the value without a message.
    #[track_caller]
    pub fn with_home(team: &Team, id: impl Into<AllocId>, home: usize) -> Result<Self> {
        let pattern = if home < team.size() {
            let lens = Vec::from_iter((0..team.size()).map(|unit| usize::from(unit == home)));
            Axis::irregular(&lens).and_then(|axis| Pattern::from_axes([axis]))
        } else {
            let message = format!(
                "the home is unit {home}, but the team has units 0 to {}.",
                team.size() - 1
            );
            Err(Error::new(ErrorKind::OutOfBounds, message))
        };
        SharedArray::allocate(team, id.into(), ArrayRequest::maybe([1], pattern)).map(Self)
    }

    /// Allocates a value that starts as unit 0's `value`; the other units' are ignored. Collective.
    #[track_caller]
    pub fn with_value(ctx: &Context, id: impl Into<AllocId>, value: T) -> Result<Self> {
        let _entered = ctx.enter("Shared::with_value");
        let id = id.into();
        under_one_id("Shared::with_value", ctx, &id, || Ok(()))?;
        let shared = Self::new(ctx.team(), id)?;
        if ctx.team().unit() == 0 {
            shared.put(value)?;
        }
        ctx.barrier().map(|()| shared)
    }

    /// Reads the value. One-sided.
    #[track_caller]
    pub fn get(&self) -> Result<T> {
        self.0.get(0)
    }

    /// Writes the value. One-sided; complete on return.
    #[track_caller]
    pub fn put(&self, value: T) -> Result<()> {
        self.0.put(0, value)
    }

    /// A pointer to the value, for [`SharedArray::open`]. Local.
    pub fn ptr(&self) -> Result<GlobalPtr<T>> {
        self.0.ptr(0)
    }

    /// The team that may use the value. Local.
    pub fn team(&self) -> &Team {
        self.0.team()
    }

    /// The value's name. Local.
    pub fn id(&self) -> &AllocId {
        self.0.id()
    }
}

impl<T: Element + Atomic> Shared<T> {
    /// Reads the value atomically. One-sided.
    #[track_caller]
    pub fn load(&self) -> Result<T> {
        self.0.load(0)
    }

    /// Writes the value atomically. One-sided.
    #[track_caller]
    pub fn store(&self, value: T) -> Result<()> {
        self.0.store(0, value)
    }

    /// Applies `op` with `value`, and returns the old value. One-sided and atomic.
    #[track_caller]
    pub fn fetch(&self, op: Op, value: T) -> Result<T> {
        self.0.fetch(0, op, value)
    }

    /// Writes `value`, and returns the old value. One-sided and atomic.
    #[track_caller]
    pub fn swap(&self, value: T) -> Result<T> {
        self.0.swap(0, value)
    }

    /// Adds `value`, and returns the old value. One-sided and atomic. Integers wrap around, as in
    /// `std`.
    #[track_caller]
    pub fn fetch_add(&self, value: T) -> Result<T> {
        self.0.fetch_add(0, value)
    }

    /// Lowers the value to `value` if it is greater, and returns the old value. One-sided and
    /// atomic. A NaN on either side leaves a NaN.
    #[track_caller]
    pub fn fetch_min(&self, value: T) -> Result<T> {
        self.0.fetch_min(0, value)
    }

    /// Raises the value to `value` if it is less, and returns the old value. One-sided and atomic.
    /// A NaN on either side leaves a NaN.
    #[track_caller]
    pub fn fetch_max(&self, value: T) -> Result<T> {
        self.0.fetch_max(0, value)
    }

    /// Writes `new` if the value has the bits of `current`. One-sided and atomic.
    ///
    /// The inner result holds the old value, and is `Ok` if it was replaced.
    #[track_caller]
    pub fn compare_exchange(&self, current: T, new: T) -> Result<std::result::Result<T, T>> {
        self.0.compare_exchange(0, current, new)
    }

    /// Waits until the value satisfies `condition`, and returns it. One-sided.
    #[track_caller]
    pub fn wait_until(&self, condition: impl FnMut(T) -> bool) -> Result<T> {
        self.0.wait_until(0, condition)
    }
}

impl<T: Element + Integer> Shared<T> {
    /// Applies a bitwise AND, and returns the old value. One-sided and atomic.
    #[track_caller]
    pub fn fetch_and(&self, value: T) -> Result<T> {
        self.0.fetch_and(0, value)
    }

    /// Applies a bitwise OR, and returns the old value. One-sided and atomic.
    #[track_caller]
    pub fn fetch_or(&self, value: T) -> Result<T> {
        self.0.fetch_or(0, value)
    }

    /// Applies a bitwise XOR, and returns the old value. One-sided and atomic.
    #[track_caller]
    pub fn fetch_xor(&self, value: T) -> Result<T> {
        self.0.fetch_xor(0, value)
    }
}

impl<T: Element> Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared")
            .field("id", &format_args!("{}", self.0.id()))
            .finish_non_exhaustive()
    }
}
