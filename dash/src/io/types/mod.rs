//! Element types: how programs and files describe them, and how one becomes another.

mod boolean;
mod conversion;
mod dtype;
mod number;
mod record;

pub use boolean::Bool;
pub(super) use conversion::Conversion;
pub(super) use dtype::{Dtype, ElementType, Field};
pub(super) use number::Number;
pub use record::{Description, NamedField, Registration, Typed};
