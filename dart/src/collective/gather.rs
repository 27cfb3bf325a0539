//! From all units to one, or to all.

use std::iter::once;
use std::slice;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::call::Call;
use super::delivery::{Delivery, Parts, TINY_BYTES};
use crate::base::error::Result;
use crate::collective::entry::EnterExt;
use crate::collective::stream::context::Context;
use crate::collective::stream::header::Arg;
use crate::collective::stream::reduction::concatenate;
use crate::transport::wire::codec::Buffer;

impl Context {
    /// Collective: every unit's value, in unit order.
    ///
    /// ```
    /// let all = dart::run_in_process(3, |ctx| ctx.all_gather(ctx.team().unit() * 2)).unwrap();
    /// assert_eq!(all[1], [0, 2, 4]);
    /// ```
    #[track_caller]
    pub fn all_gather<T: Pod>(&self, value: T) -> Result<Vec<T>> {
        let _entered = self.enter("all_gather");
        self.gather_values(Call::new("all_gather", &[Arg::of_type::<T>()]), Ok(value))
    }

    pub(super) fn gather_values<T: Pod>(&self, call: Call<'_>, local: Result<T>) -> Result<Vec<T>> {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        let mine = local.as_ref().map_or(&[][..], slice::from_ref);
        let mut all = bytemuck::zeroed_vec(self.team().size());
        let valid = local.as_ref().map(drop).map_err(Clone::clone);
        self.gather_alike(call, valid, mine, &mut all).map(|()| all)
    }

    /// Gathers `mine` from every unit into `all`. The arguments of `call` must ensure that the
    /// lengths are equal.
    #[inline]
    fn gather_alike<T: Pod>(
        &self,
        call: Call<'_>,
        valid: Result<()>,
        mine: &[T],
        all: &mut [T],
    ) -> Result<()> {
        if size_of_val(all) > TINY_BYTES || valid.is_err() {
            return call.ship(self, valid, Parts::for_everyone(mine), |delivery| {
                delivery.into_slice(all)
            });
        }
        let keep = |joined: &[u8]| cast_slice_mut(all).copy_from_slice(joined);
        call.combine(
            self,
            Ok(Buffer::from_slice(cast_slice(mine))),
            &mut concatenate,
            keep,
        )
    }

    /// Collective: fills `all` with every unit's `mine`, in unit order, as `MPI_Allgather` does.
    /// All pass equal lengths.
    ///
    /// ```
    /// dart::run_in_process(2, |ctx| {
    ///     let mut all = [0; 4];
    ///     ctx.all_gather_into(&[ctx.team().unit(), 9], &mut all)?;
    ///     assert_eq!(all, [0, 9, 1, 9]);
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    #[track_caller]
    pub fn all_gather_into<T: Pod>(&self, mine: &[T], all: &mut [T]) -> Result<()> {
        let _entered = self.enter("all_gather_into");
        let args = [
            Arg::of_type::<T>(),
            Arg::number("length", mine.len() as u64),
        ];
        let valid = self.check_len("all", all.len(), mine.len());
        self.gather_alike(Call::new("all_gather_into", &args), valid, mine, all)
    }

    /// Collective: every unit's slice, of any length, in unit order.
    #[track_caller]
    pub fn all_gather_varying<T: Pod>(&self, values: &[T]) -> Result<Vec<Vec<T>>> {
        let _entered = self.enter("all_gather_varying");
        let args = [Arg::of_type::<T>()];
        Call::new("all_gather_varying", &args).ship(
            self,
            Ok(()),
            Parts::for_everyone(values),
            |all| all.into_one_for_each(),
        )
    }

    /// Collective: lays every unit's `mine`, of any length, end to end in `all`, and returns their
    /// lengths. Unlike `MPI_Allgatherv` it need not be told them: `all` is resized, and keeps its
    /// capacity.
    ///
    /// ```
    /// dart::run_in_process(3, |ctx| {
    ///     let (mine, mut all) = (vec![7u8; ctx.team().unit()], Vec::new());
    ///     assert_eq!(ctx.all_gather_varying_into(&mine, &mut all)?, [0, 1, 2]);
    ///     assert_eq!(all, [7, 7, 7]);
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    #[track_caller]
    pub fn all_gather_varying_into<T: Pod>(
        &self,
        mine: &[T],
        all: &mut Vec<T>,
    ) -> Result<Vec<usize>> {
        let _entered = self.enter("all_gather_varying_into");
        let args = [Arg::of_type::<T>()];
        Call::new("all_gather_varying", &args).ship(
            self,
            Ok(()),
            Parts::for_everyone(mine),
            |each| each.into_resized(all),
        )
    }

    /// Collective: as [`all_gather`](Self::all_gather), with the result on `root` alone.
    #[track_caller]
    pub fn gather<T: Pod>(&self, root: usize, value: T) -> Result<Option<Vec<T>>> {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        let _entered = self.enter("gather");
        let mut all =
            (root == self.team().unit()).then(|| bytemuck::zeroed_vec(self.team().size()));
        let room = all.as_deref_mut().unwrap_or_default();
        self.send_to_root("gather", root, &[value], None, |delivery| {
            delivery.into_slice::<T>(room)
        })?;
        Ok(all)
    }

    /// Collective: as [`all_gather_into`](Self::all_gather_into), but only `root` uses its `all`.
    #[track_caller]
    pub fn gather_into<T: Pod>(&self, root: usize, mine: &[T], all: &mut [T]) -> Result<()> {
        let _entered = self.enter("gather_into");
        self.send_to_root("gather_into", root, mine, Some(all.len()), |delivery| {
            delivery.into_slice(all)
        })
    }

    /// Collective: as [`all_gather_varying`](Self::all_gather_varying), with the result on `root`
    /// alone.
    #[track_caller]
    pub fn gather_varying<T: Pod>(&self, root: usize, values: &[T]) -> Result<Option<Vec<Vec<T>>>> {
        let _entered = self.enter("gather_varying");
        self.send_to_root("gather_varying", root, values, None, |delivery| {
            match root == self.team().unit() {
                true => delivery.into_one_for_each().map(Some),
                false => delivery.into_slice::<T>(&mut []).map(|()| None),
            }
        })
    }

    /// Collective: as [`all_gather_varying_into`](Self::all_gather_varying_into), but only `root`
    /// uses its `all` and gets the lengths.
    #[track_caller]
    pub fn gather_varying_into<T: Pod>(
        &self,
        root: usize,
        mine: &[T],
        all: &mut Vec<T>,
    ) -> Result<Option<Vec<usize>>> {
        let _entered = self.enter("gather_varying_into");
        self.send_to_root("gather_varying", root, mine, None, |delivery| {
            match root == self.team().unit() {
                true => delivery.into_resized(all).map(Some),
                false => delivery.into_slice::<T>(&mut []).map(|()| None),
            }
        })
    }

    /// With `room`, all units bring equal lengths, and the root has a buffer of that many elements.
    #[track_caller]
    fn send_to_root<T: Pod, R>(
        &self,
        op: &'static str,
        root: usize,
        mine: &[T],
        room: Option<usize>,
        receive: impl FnOnce(Delivery<'_, '_>) -> Result<R>,
    ) -> Result<R> {
        let args = [
            Arg::of_type::<T>(),
            Arg::number("root", root as u64),
            Arg::number("length", mine.len() as u64),
        ];
        let own_room = room.filter(|_| root == self.team().unit());
        let valid = self
            .team()
            .check_unit("the root", root)
            .and(own_room.map_or(Ok(()), |len| self.check_len("all", len, mine.len())));
        let parts = Parts::Addressed(once((root, cast_slice(mine))));
        Call::new(op, &args[..2 + usize::from(room.is_some())]).ship(self, valid, parts, receive)
    }
}
