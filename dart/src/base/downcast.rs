//! Finding our own error in one of the program's, whose type is generic and may borrow.
#![allow(unsafe_code)]

use std::any::TypeId;

use super::error::Error;

type Boxed = Box<dyn std::error::Error>;
type SharedBoxed = Box<dyn std::error::Error + Send + Sync>;

/// `error` as an [`Error`], if it is one or is a box that holds one.
pub(crate) fn error_in<E>(error: &E) -> Option<Error> {
    let found = cast::<E, Error>(error)
        .or_else(|| cast::<E, Boxed>(error)?.downcast_ref())
        .or_else(|| cast::<E, SharedBoxed>(error)?.downcast_ref());
    found.cloned()
}

/// `Any` would need `E: 'static`, which the public bounds do not ask for.
fn cast<E, T: 'static>(value: &E) -> Option<&T> {
    if typeid::of::<E>() != TypeId::of::<T>() {
        return None;
    }
    // SAFETY: the two types differ at most in lifetimes. The one caller takes nothing from the
    // result but an `Error`, which borrows nothing.
    Some(unsafe { &*std::ptr::from_ref(value).cast() })
}
