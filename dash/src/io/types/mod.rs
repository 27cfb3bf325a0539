//! Element types: how programs and files describe them, and how one becomes another.

mod boolean;
mod conversion;
mod dtype;
mod element;
mod number;
mod record;
mod storable;

pub use boolean::Bool;
pub(super) use conversion::Conversion;
pub(super) use dtype::{Dtype, Field};
pub(super) use element::ElementType;
pub(super) use number::Number;
pub use record::NamedField;
pub use storable::{Description, Storable};
