//! Small values that ride along with a collective's header.

use bytemuck::{Pod, Zeroable};

/// An `Option<(usize, T)>` as plain data.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Located<T> {
    position: u64,
    value: T,
}

const ABSENT: u64 = u64::MAX;

impl<T: Pod> Located<T> {
    pub(crate) fn new(element: Option<(usize, T)>) -> Self {
        let (position, value) = element.map_or((ABSENT, T::zeroed()), |(position, value)| (position as u64, value));
        Self { position, value }
    }

    pub(crate) fn get(self) -> Option<(usize, T)> {
        (self.position != ABSENT).then_some((self.position as usize, self.value))
    }
}

/// An `Option<T>` as plain data.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Maybe<T> {
    is_present: u8,
    value: T,
}

impl<T: Pod> Maybe<T> {
    pub(crate) fn new(value: Option<T>) -> Self {
        Self { is_present: value.is_some().into(), value: value.unwrap_or(T::zeroed()) }
    }

    pub(crate) fn get(self) -> Option<T> {
        (self.is_present != 0).then_some(self.value)
    }

    pub(crate) fn join(self, right: Self, op: impl Fn(T, T) -> T) -> Self {
        Self::new(join(self.get(), right.get(), op))
    }
}

/// `op`, with `None` as its identity.
#[inline]
pub(crate) fn join<T>(left: Option<T>, right: Option<T>, op: impl FnOnce(T, T) -> T) -> Option<T> {
    match (left, right) {
        (Some(left), Some(right)) => Some(op(left, right)),
        (left, right) => left.or(right),
    }
}
