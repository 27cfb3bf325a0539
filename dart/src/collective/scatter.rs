//! From one unit, a different part to each.

use std::iter::repeat_n;

use bytemuck::Pod;

use super::call::Call;
use super::delivery::{Delivery, Parts, cut, one_for_each};
use crate::base::error::Result;
use crate::collective::entry::EnterExt;
use crate::collective::stream::context::Context;
use crate::collective::stream::header::Arg;

impl Context {
    /// Collective: unit k gets `values[k]` of `root`. The other units' slices are ignored.
    ///
    /// ```
    /// assert_eq!(
    ///     dart::run_in_process(2, |ctx| ctx.scatter(0, &[5u8, 6])).unwrap(),
    ///     [5, 6]
    /// );
    /// ```
    #[track_caller]
    pub fn scatter<T: Pod>(&self, root: usize, values: &[T]) -> Result<T> {
        let _entered = self.enter("scatter");
        let args = [Arg::of_type::<T>(), Arg::number("root", root as u64)];
        let mut mine = [T::zeroed()];
        let check = || self.check_one_for_each(values.len());
        let parts = one_for_each(values.chunks(1));
        self.send_from_root(Call::new("scatter", &args), root, check, parts, |part| {
            part.into_slice(&mut mine)
        })?;
        Ok(mine[0])
    }

    /// Collective: cuts the `all` of `root` into equal parts, and fills each unit's `mine` with its
    /// own, as `MPI_Scatter` does. The other units' `all` is ignored.
    ///
    /// ```
    /// let parts = dart::run_in_process(2, |ctx| {
    ///     let mut mine = [0; 2];
    ///     ctx.scatter_into(0, &[1u8, 2, 3, 4], &mut mine)
    ///         .map(|()| mine)
    /// });
    /// assert_eq!(parts.unwrap(), [[1, 2], [3, 4]]);
    /// ```
    #[track_caller]
    pub fn scatter_into<T: Pod>(&self, root: usize, all: &[T], mine: &mut [T]) -> Result<()> {
        let _entered = self.enter("scatter_into");
        let count = mine.len();
        let args = [
            Arg::of_type::<T>(),
            Arg::number("root", root as u64),
            Arg::number("length", count as u64),
        ];
        let check = || self.check_len("all", all.len(), count);
        let parts = cut(all, repeat_n(count, self.team().size()));
        self.send_from_root(
            Call::new("scatter_into", &args),
            root,
            check,
            parts,
            |part| part.into_slice(mine),
        )
    }

    /// Collective: unit k gets `parts[k]` of `root`, of any length. The other units' parts are
    /// ignored.
    #[track_caller]
    pub fn scatter_varying<T: Pod>(
        &self,
        root: usize,
        parts: &[impl AsRef<[T]>],
    ) -> Result<Vec<T>> {
        let _entered = self.enter("scatter_varying");
        let args = [Arg::of_type::<T>(), Arg::number("root", root as u64)];
        let check = || self.check_one_for_each(parts.len());
        let parts = one_for_each(parts.iter().map(AsRef::as_ref));
        let mut mine = self.send_from_root(
            Call::new("scatter_varying", &args),
            root,
            check,
            parts,
            |part| part.into_vectors(),
        )?;
        Ok(mine.pop().unwrap_or_default().1)
    }

    /// Collective: cuts the `all` of `root` into parts of `counts` elements, as `MPI_Scatterv`
    /// does. Each unit's `mine` is resized to hold its part, and keeps its capacity. The other
    /// units' `all` and `counts` are ignored.
    #[track_caller]
    pub fn scatter_varying_into<T: Pod>(
        &self,
        root: usize,
        all: &[T],
        counts: &[usize],
        mine: &mut Vec<T>,
    ) -> Result<()> {
        let _entered = self.enter("scatter_varying_into");
        let args = [Arg::of_type::<T>(), Arg::number("root", root as u64)];
        let check = || self.check_counts(counts, all.len());
        let parts = cut(all, counts.iter().copied());
        self.send_from_root(
            Call::new("scatter_varying", &args),
            root,
            check,
            parts,
            |part| part.into_resized(mine).map(drop),
        )
    }

    /// Only the root calls `check`, and looks at `parts`.
    fn send_from_root<'a, R>(
        &'a self,
        call: Call<'_>,
        root: usize,
        check: impl FnOnce() -> Result<()>,
        parts: impl Iterator<Item = (usize, &'a [u8])>,
        receive: impl FnOnce(Delivery<'_, '_>) -> Result<R>,
    ) -> Result<R> {
        let is_root = root == self.team().unit();
        let valid = if is_root {
            check()
        } else {
            self.team().check_unit("the root", root)
        };
        call.ship(
            self,
            valid,
            Parts::Addressed(is_root.then_some(parts).into_iter().flatten()),
            receive,
        )
    }
}
