//! Values that travel through `serde`.
//!
//! They travel as RON. The compact formats cannot read untagged enums or flattened fields, and JSON
//! and CBOR turn `Some(None)` into `None` in silence.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{Result, error};

pub(crate) fn serialize<T: Serialize>(value: &T) -> Result<Vec<u8>> {
    ron::to_string(value)
        .map(String::into_bytes)
        .map_err(|cause| {
            let name = type_name::<T>();
            error!(
                InvalidArgument,
                "a `{name}` cannot be serialized: {cause}. Pass a value that can."
            )
        })
}

pub(crate) fn deserialize<T: DeserializeOwned>(bytes: &[u8], from: usize) -> Result<T> {
    ron::de::from_bytes(bytes).map_err(|cause| {
        error!(
            InvalidArgument,
            "the `{}` of unit {from} cannot be deserialized: {}. Make its `Deserialize` accept \
             what its `Serialize` writes.",
            type_name::<T>(),
            cause.code
        )
    })
}
