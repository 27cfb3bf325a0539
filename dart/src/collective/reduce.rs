//! Barriers, reductions and scans.

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::call::{Call, LINGER_FROM, in_unit_order};
use super::scan::ScanExt;
use super::stripes::reduce_in_stripes;
use crate::base::error::Result;

use crate::collective::call::CallExt;
use crate::collective::entry::EnterExt;
use crate::collective::stream::context::Context;
use crate::collective::stream::ending::PanicGuard;
use crate::collective::stream::header::Arg;
use crate::collective::stream::payload::RIDE_BYTES;
use crate::collective::stream::reduction::{Fold, InPlace};
use crate::engine::pending::Pending;
use crate::thread::pool::InAlgorithm;
use crate::transport::wire::codec::Buffer;

/// A slice up to this size rides on the header exchange however the ranks are placed.
const SHORT_BYTES: usize = 256;

impl Context {
    /// Collective: returns when all units have called it.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        let _entered = self.enter("barrier");
        Call::new("barrier", &[]).check(self, Ok(()))
    }

    /// Collective: [`barrier`](Self::barrier) without waiting.
    #[track_caller]
    pub fn barrier_async(&self) -> Pending<()> {
        let _entered = self.enter("barrier_async");
        Call::new("barrier", &[]).reduce_async(self, Ok(()), |(), ()| ())
    }

    /// Collective: combines the units' values in unit order. `op` must be associative, and need not
    /// commute. Every unit gets the same bits.
    ///
    /// ```
    /// let sums = dart::run_in_process(3, |ctx| ctx.all_reduce(ctx.team().unit() + 1, |a, b| a + b));
    /// assert_eq!(sums.unwrap(), [6, 6, 6]);
    /// ```
    #[track_caller]
    pub fn all_reduce<T: Pod>(&self, value: T, op: impl Fn(T, T) -> T) -> Result<T> {
        let _entered = self.enter("all_reduce");
        Call::new("all_reduce", &[Arg::of_type::<T>()]).reduce(self, Ok(value), op)
    }

    /// Collective: [`all_reduce`](Self::all_reduce) without waiting. `op` may run on another
    /// thread.
    #[track_caller]
    pub fn all_reduce_async<T: Pod + Send>(
        &self,
        value: T,
        op: impl Fn(T, T) -> T + Send + 'static,
    ) -> Pending<T> {
        let _entered = self.enter("all_reduce_async");
        Call::new("all_reduce", &[Arg::of_type::<T>()]).reduce_async(self, Ok(value), op)
    }

    /// Collective: as [`all_reduce`](Self::all_reduce), with the result on `root` alone. Only
    /// the root waits for all the others.
    #[track_caller]
    pub fn reduce<T: Pod>(
        &self,
        root: usize,
        value: T,
        op: impl Fn(T, T) -> T,
    ) -> Result<Option<T>> {
        let _entered = self.enter("reduce");
        let args = [Arg::of_type::<T>(), Arg::number("root", root as u64)];
        let result = Call::new("reduce", &args).reduce_short(
            self,
            root,
            bytes_of(&value),
            in_unit_order(op),
        )?;
        Ok(result.map(|bytes| pod_read_unaligned(&bytes)))
    }

    /// Collective: combines the values of the units up to and including this one.
    ///
    /// ```
    /// let sums = dart::run_in_process(3, |ctx| ctx.scan(10u32, |a, b| a + b));
    /// assert_eq!(sums.unwrap(), [10, 20, 30]);
    /// ```
    #[track_caller]
    pub fn scan<T: Pod>(&self, value: T, op: impl Fn(T, T) -> T) -> Result<T> {
        let _entered = self.enter("scan");
        Ok(self
            .prefix("scan", value, &op)?
            .map_or(value, |below| op(below, value)))
    }

    /// Collective: combines the values of the units below this one; `None` on unit 0.
    #[track_caller]
    pub fn exclusive_scan<T: Pod>(&self, value: T, op: impl Fn(T, T) -> T) -> Result<Option<T>> {
        let _entered = self.enter("exclusive_scan");
        self.prefix("exclusive_scan", value, &op)
    }

    #[track_caller]
    fn prefix<T: Pod>(
        &self,
        name: &'static str,
        value: T,
        op: &impl Fn(T, T) -> T,
    ) -> Result<Option<T>> {
        let args = [Arg::of_type::<T>()];
        Ok(Call::new(name, &args).scan(self, Ok(value), op)?.below)
    }

    /// Collective: [`all_reduce`](Self::all_reduce) of each element, in place. A long slice travels
    /// in blocks, and how the units' values are grouped then depends on the block, so equal columns
    /// of floats may round differently.
    ///
    /// ```
    /// dart::run_in_process(2, |ctx| {
    ///     let mut values = [1.0, 2.5];
    ///     ctx.all_reduce_slice(&mut values, |a, b| a + b)?;
    ///     assert_eq!(values, [2.0, 5.0]);
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    #[track_caller]
    pub fn all_reduce_slice<T: Pod>(&self, values: &mut [T], op: impl Fn(T, T) -> T) -> Result<()> {
        let _entered = self.enter("all_reduce_slice");
        let args = [
            Arg::of_type::<T>(),
            Arg::number("length", values.len() as u64),
        ];
        self.reduce_elements(
            Call::new("all_reduce_slice", &args),
            None,
            cast_slice_mut(values),
            size_of::<T>(),
            &fold(op),
        )
    }

    /// Collective: as [`all_reduce_slice`](Self::all_reduce_slice), but only the slice of `root`
    /// changes.
    #[track_caller]
    pub fn reduce_slice<T: Pod>(
        &self,
        root: usize,
        values: &mut [T],
        op: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let _entered = self.enter("reduce_slice");
        let args = [
            Arg::of_type::<T>(),
            Arg::number("length", values.len() as u64),
            Arg::number("root", root as u64),
        ];
        self.reduce_elements(
            Call::new("reduce_slice", &args),
            Some(root),
            cast_slice_mut(values),
            size_of::<T>(),
            &fold(op),
        )
    }

    fn reduce_elements(
        &self,
        call: Call<'_>,
        root: Option<usize>,
        bytes: &mut [u8],
        size: usize,
        fold: &Fold<'_>,
    ) -> Result<()> {
        let members = self.team().members();
        let engine = self.team().engine();
        let valid = root.map_or(Ok(()), |root| self.team().check_unit("the root", root));
        if members.size() == 1 {
            return call.check(self, valid);
        }
        // If a node's ranks are not consecutive, their values cannot be combined there, so a step
        // carries several.
        let values_in_step = if members.topology.most_runs > 1 {
            members.size() / 2
        } else {
            1
        };
        let most_bytes = (RIDE_BYTES / values_in_step).max(SHORT_BYTES);
        let mut combine = |mine: &mut Buffer, theirs: &[u8], is_lower| fold(mine, theirs, is_lower);

        if bytes.len() > most_bytes.min(engine.site().settings.block_bytes()) {
            let turn = call.carry(self, valid, &mut ())?;
            let _inside = InAlgorithm::enter();
            let guard = PanicGuard(&self.stream, Some(turn.seq));
            engine.block_on(reduce_in_stripes(
                &self.stream,
                turn,
                root,
                bytes,
                size,
                fold,
            ))?;
            guard.disarm();
        } else if let Some(root) = root {
            if let Some(result) = call.reduce_short(self, root, bytes, combine)? {
                bytes.copy_from_slice(&result);
            }
        } else if members.topology.has_two_levels() {
            let value = Ok(Buffer::from_slice(bytes));
            call.combine(self, value, &mut combine, |result| {
                bytes.copy_from_slice(result)
            })?;
        } else {
            call.carry(
                self,
                valid,
                &mut InPlace {
                    values: bytes,
                    partial: None,
                    fold,
                },
            )?;
        }
        if bytes.len() > LINGER_FROM {
            engine.linger();
        }
        Ok(())
    }
}

fn fold<T: Pod>(op: impl Fn(T, T) -> T) -> impl Fn(&mut [u8], &[u8], bool) {
    const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
    #[inline(always)]
    fn each<T: Pod>(mine: &mut [u8], theirs: &[u8], op: impl Fn(T, T) -> T) {
        for (mine, theirs) in mine
            .chunks_exact_mut(size_of::<T>())
            .zip(theirs.chunks_exact(size_of::<T>()))
        {
            mine.copy_from_slice(cast_slice(&[op(
                pod_read_unaligned(mine),
                pod_read_unaligned(theirs),
            )]));
        }
    }
    move |mine, theirs, is_lower| {
        if is_lower {
            each(mine, theirs, |a, b| op(b, a))
        } else {
            each(mine, theirs, &op)
        }
    }
}
