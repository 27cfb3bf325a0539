//! Letters that hold any value that `serde` can write.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{ErrorExt, Result};
use crate::base::id::AllocId;
use crate::base::serialized::{deserialize, serialize};
use crate::base::wait::Origin;
use crate::collective::stream::team::Team;

/// It differs from the name that a plain send of `T` has.
fn name_of<T>() -> String {
    format!("serialized {}", type_name::<T>())
}

impl Team {
    /// As [`send`](Self::send), for any value that `serde` can write. Two-sided. Needs the
    /// feature `serde`.
    ///
    /// ```
    /// dart::run_in_process(1, |ctx| {
    ///     let names = vec![Some("u".to_string()), None];
    ///     ctx.team().send_serialized(0, "names", &names)?;
    ///     let received: Vec<Option<String>> = ctx.team().receive_serialized(0, "names")?;
    ///     assert_eq!(received, names);
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    #[track_caller]
    pub fn send_serialized<T: Serialize>(
        &self,
        unit: usize,
        id: impl Into<AllocId>,
        value: &T,
    ) -> Result<()> {
        let id = id.into();
        let bytes = serialize(value).map_err(|error| error.at(format_args!("send {id}")))?;
        self.send_as(
            &name_of::<T>(),
            Origin::here("send_serialized"),
            unit,
            id,
            &bytes,
        )
    }

    /// As [`receive`](Self::receive), for a [`send_serialized`](Self::send_serialized) of a `T`.
    /// Two-sided. Needs the feature `serde`.
    #[track_caller]
    pub fn receive_serialized<T: DeserializeOwned>(
        &self,
        unit: usize,
        id: impl Into<AllocId>,
    ) -> Result<T> {
        let id = id.into();
        let origin = Origin::here("receive_serialized");
        let bytes = self.receive_as(&name_of::<T>(), origin, unit, id.clone())?;
        deserialize(&bytes, unit).map_err(|error| error.at(format_args!("send {id}")))
    }
}
