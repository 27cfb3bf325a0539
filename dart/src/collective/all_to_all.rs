//! From each unit to each, or to those that it names.

use std::iter::repeat_n;

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_collect_to_vec};

use super::call::Call;
use super::delivery::{Parts, TINY_BYTES, cut, one_for_each};
use super::two_levels::{lay_end_to_end, takes_two_levels};
use crate::base::error::{Result, error};
use crate::collective::entry::EnterExt;
use crate::collective::stream::context::Context;
use crate::collective::stream::header::Arg;
use crate::collective::stream::reduction::concatenate;
use crate::transport::wire::codec::Buffer;

impl Context {
    /// Collective: cuts `values` into one equal part for each unit, and returns the parts meant for
    /// this one, in unit order.
    ///
    /// ```
    /// let all = dart::run_in_process(2, |ctx| {
    ///     ctx.all_to_all(&[ctx.team().unit(), 10 + ctx.team().unit()])
    /// });
    /// assert_eq!(all.unwrap(), [[0, 1], [10, 11]]);
    /// ```
    #[track_caller]
    pub fn all_to_all<T: Pod>(&self, values: &[T]) -> Result<Vec<T>> {
        let _entered = self.enter("all_to_all");
        let mut received = bytemuck::zeroed_vec(values.len());
        self.all_to_all_into(values, &mut received)
            .map(|()| received)
    }

    /// Collective: [`all_to_all`](Self::all_to_all) into a slice of the same length, as
    /// `MPI_Alltoall` does.
    #[track_caller]
    pub fn all_to_all_into<T: Pod>(&self, send: &[T], receive: &mut [T]) -> Result<()> {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        let _entered = self.enter("all_to_all_into");
        let len = send.len();
        let units = self.team().size();
        let valid = match len.is_multiple_of(units) {
            true => self.check_len("receive", receive.len(), len / units),
            false => Err(error!(
                InvalidArgument,
                "{len} values do not divide among {units} units. Use `all_to_all_varying`."
            )),
        };
        let args = [Arg::of_type::<T>(), Arg::number("length", len as u64)];
        if (1..=TINY_BYTES).contains(&(size_of_val(send) * units)) && valid.is_ok() {
            let me = self.team().unit();
            let part = size_of_val(send) / units;
            let keep = |joined: &[u8]| {
                let mine = joined.chunks(part).skip(me).step_by(units);
                cast_slice_mut(receive)
                    .chunks_mut(part)
                    .zip(mine)
                    .for_each(|(room, bytes)| room.copy_from_slice(bytes));
            };
            let value = Ok(Buffer::from_slice(cast_slice(send)));
            return Call::new("all_to_all", &args).combine(self, value, &mut concatenate, keep);
        }
        let call = Call::new("all_to_all", &args);
        let parts = cut(send, repeat_n(len / units, units));
        if valid.is_ok() && takes_two_levels(units, size_of_val(send) / units) {
            return call.ship_by_two_levels(self, parts, |parts| {
                lay_end_to_end(parts, cast_slice_mut(receive))
            });
        }
        call.ship(self, valid, Parts::Addressed(parts), |delivery| {
            delivery.into_slice(receive)
        })
    }

    /// Collective: sends `parts[k]`, of any length, to unit k, and returns what each unit sent to
    /// this one.
    #[track_caller]
    pub fn all_to_all_varying<T: Pod>(&self, parts: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        let _entered = self.enter("all_to_all_varying");
        let args = [Arg::of_type::<T>()];
        let valid = self.check_one_for_each(parts.len());
        let call = Call::new("all_to_all_varying", &args);
        let parts = || one_for_each(parts.iter().map(AsRef::as_ref));
        if call.chooses_two_levels(self, &valid, parts())? {
            return call.ship_by_two_levels(self, parts(), |parts| {
                let mut all = vec![Vec::new(); self.team().size()];
                for &(from, bytes) in parts {
                    all[from] = pod_collect_to_vec(bytes);
                }
                all
            });
        }
        call.ship(self, valid, Parts::Addressed(parts()), |delivery| {
            delivery.into_one_for_each()
        })
    }

    /// Collective: cuts `send` into parts of `counts` elements, one for each unit, as
    /// `MPI_Alltoallv` does. It lays the parts for this unit end to end in `receive`, and returns
    /// their lengths. It need not be told them: `receive` is resized, and keeps its capacity.
    ///
    /// ```
    /// let all = dart::run_in_process(2, |ctx| {
    ///     let mut received = Vec::new();
    ///     let counts = ctx.all_to_all_varying_into(&[1u8, 2, 3], &[1, 2], &mut received)?;
    ///     Ok((received, counts))
    /// });
    /// assert_eq!(
    ///     all.unwrap(),
    ///     [(vec![1, 1], vec![1, 1]), (vec![2, 3, 2, 3], vec![2, 2])]
    /// );
    /// ```
    #[track_caller]
    pub fn all_to_all_varying_into<T: Pod>(
        &self,
        send: &[T],
        counts: &[usize],
        receive: &mut Vec<T>,
    ) -> Result<Vec<usize>> {
        let _entered = self.enter("all_to_all_varying_into");
        let args = [Arg::of_type::<T>()];
        let valid = self.check_counts(counts, send.len());
        let call = Call::new("all_to_all_varying", &args);
        let parts = || cut(send, counts.iter().copied());
        if call.chooses_two_levels(self, &valid, parts())? {
            return call.ship_by_two_levels(self, parts(), |parts| {
                let mut counts = vec![0; self.team().size()];
                for &(from, bytes) in parts {
                    counts[from] = bytes.len() / size_of::<T>();
                }
                receive.resize(counts.iter().sum(), T::zeroed());
                lay_end_to_end(parts, cast_slice_mut(receive));
                counts
            });
        }
        call.ship(self, valid, Parts::Addressed(parts()), |delivery| {
            delivery.into_resized(receive)
        })
    }

    /// Collective: sends each part to the unit named with it, and returns the parts for this one
    /// with their senders. No unit need know who sends to it. Beyond the parts themselves it costs
    /// O(log units) messages.
    ///
    /// The result is ordered by sender, and each sender's parts as it listed them. Empty parts
    /// arrive too.
    ///
    /// ```
    /// let all = dart::run_in_process(3, |ctx| {
    ///     let parts = if ctx.team().unit() == 2 {
    ///         vec![(0, vec![7u8, 8])]
    ///     } else {
    ///         vec![]
    ///     };
    ///     ctx.all_to_all_sparse(&parts)
    /// });
    /// assert_eq!(all.unwrap(), [vec![(2, vec![7, 8])], vec![], vec![]]);
    /// ```
    #[track_caller]
    pub fn all_to_all_sparse<T: Pod>(
        &self,
        parts: &[(usize, impl AsRef<[T]>)],
    ) -> Result<Vec<(usize, Vec<T>)>> {
        let _entered = self.enter("all_to_all_sparse");
        let valid = parts
            .iter()
            .try_for_each(|(unit, _)| self.team().check_unit("a destination", *unit));
        let parts = Parts::Addressed(
            parts
                .iter()
                .map(|(unit, values)| (*unit, cast_slice(values.as_ref()))),
        );
        Call::new("all_to_all_sparse", &[Arg::of_type::<T>()]).ship(
            self,
            valid,
            parts,
            |delivery| delivery.into_vectors(),
        )
    }
}
