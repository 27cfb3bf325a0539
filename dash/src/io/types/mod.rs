//! Element types: how programs and files describe them, and how one becomes another.

mod boolean;
mod conversion;
mod dtype;
mod element;
mod number;
mod packing;
mod record;
mod storable;

pub use boolean::Bool;
pub(super) use conversion::Conversion;
pub(super) use dtype::{Dtype, Field};
pub(super) use element::ElementType;
#[cfg(feature = "hdf5")]
pub(super) use number::NumberValue;
pub(super) use number::StoredNumber;
pub(super) use packing::Packing;
pub use record::NamedField;
pub use storable::{Description, Storable};
