//! Broadcasts and gathers of any value that `serde` can write.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::{Call, CallExt};
use super::entry::EnterExt;
use super::stream::context::Context;
use super::stream::header::Arg;
use crate::base::error::{Result, error};
use crate::base::serialized::{deserialize, serialize};

impl Context {
    /// Collective: as [`broadcast`](Self::broadcast), for any value that `serde` can write. Only
    /// the `value` of `root` counts, so the other units may pass `None`. Needs the feature `serde`.
    ///
    /// The value travels as text, so use the plain calls for long runs of numbers.
    ///
    /// ```
    /// dart::run_in_process(3, |ctx| {
    ///     let title = (ctx.team().unit() == 0).then(|| "run 7".to_string());
    ///     assert_eq!(ctx.broadcast_serialized(0, title.as_ref())?, "run 7");
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    #[track_caller]
    pub fn broadcast_serialized<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        value: Option<&T>,
    ) -> Result<T> {
        let _entered = self.enter("broadcast_serialized");
        let args = [Arg::of_type::<T>(), Arg::number("root", root as u64)];
        let call = Call::new("broadcast_serialized", &args);
        let own = match value {
            _ if root != self.team().unit() => self
                .team()
                .check_unit("the root", root)
                .map(|()| Vec::new()),
            Some(value) => serialize(value),
            None => Err(error!(
                InvalidArgument,
                "the root has passed `None`. Give it the value."
            )),
        };
        let len = call.reduce(
            self,
            own.as_ref().map(Vec::len).map_err(Clone::clone),
            usize::max,
        )?;
        let mut bytes = own?;
        bytes.resize(len, 0);
        self.broadcast_slice(root, &mut bytes)?;
        call.agree(self, deserialize(&bytes, root))
    }

    /// Collective: as [`all_gather`](Self::all_gather), for any value that `serde` can write. Needs
    /// the feature `serde`.
    #[track_caller]
    pub fn all_gather_serialized<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
    ) -> Result<Vec<T>> {
        let _entered = self.enter("all_gather_serialized");
        let args = [Arg::of_type::<T>()];
        let call = Call::new("all_gather_serialized", &args);
        let own = call.agree(self, serialize(value))?;
        let all = self.all_gather_varying(&own)?;
        call.agree(self, deserialize_each(all))
    }

    /// Collective: as [`gather`](Self::gather), for any value that `serde` can write. Needs the
    /// feature `serde`.
    #[track_caller]
    pub fn gather_serialized<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        value: &T,
    ) -> Result<Option<Vec<T>>> {
        let _entered = self.enter("gather_serialized");
        let args = [Arg::of_type::<T>()];
        let call = Call::new("gather_serialized", &args);
        let own = call.agree(self, serialize(value))?;
        let all = self.gather_varying(root, &own)?;
        call.agree(self, all.map(deserialize_each).transpose())
    }
}

fn deserialize_each<T: DeserializeOwned>(all: Vec<Vec<u8>>) -> Result<Vec<T>> {
    let by_unit = all.into_iter().enumerate();
    by_unit
        .map(|(unit, bytes)| deserialize(&bytes, unit))
        .collect()
}
