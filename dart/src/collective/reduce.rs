//! Barriers, reductions and scans.

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::call::{Call, in_unit_order};
use super::stripes::{Fold, Stripes};
use crate::base::error::Result;
use crate::engine::pending::Pending;
use crate::machine::pool::Inside;
use crate::matching::context::Context;
use crate::matching::header::Arg;
use crate::matching::stream::PanicGuard;
use crate::wire::codec::Buffer;

/// A slice up to this size rides on the header exchange.
pub(super) const RIDES_UP_TO: usize = 16 << 10;

impl Context {
    /// Collective: returns when all units have called it.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        Call::new("barrier", &[]).check(self, Ok(()))
    }

    /// Collective: [`barrier`](Self::barrier) without waiting.
    #[track_caller]
    pub fn barrier_async(&self) -> Pending<()> {
        Call::new("barrier", &[]).reduce_async(self, Ok(()), |(), ()| ())
    }

    /// Collective: combines the units' values in unit order. `op` must be associative, and need not commute. Every unit
    /// gets the same bits.
    ///
    /// ```
    /// let sums = dart::run_in_process(3, |ctx| ctx.all_reduce(ctx.team().unit() + 1, |a, b| a + b));
    /// assert_eq!(sums.unwrap(), [6, 6, 6]);
    /// ```
    #[track_caller]
    pub fn all_reduce<T: Pod>(&self, value: T, op: impl Fn(T, T) -> T) -> Result<T> {
        Call::new("all_reduce", &[Arg::of_type::<T>()]).reduce(self, Ok(value), op)
    }

    /// Collective: [`all_reduce`](Self::all_reduce) without waiting. `op` may run on another thread.
    #[track_caller]
    pub fn all_reduce_async<T: Pod + Send>(&self, value: T, op: impl Fn(T, T) -> T + Send + 'static) -> Pending<T> {
        Call::new("all_reduce", &[Arg::of_type::<T>()]).reduce_async(self, Ok(value), op)
    }

    /// Collective: as [`all_reduce`](Self::all_reduce), with the result on `root` alone.
    #[track_caller]
    pub fn reduce<T: Pod>(&self, root: usize, value: T, op: impl Fn(T, T) -> T) -> Result<Option<T>> {
        let local = self.team().check_unit("the root", root).map(|()| value);
        let result =
            Call::new("reduce", &[Arg::of_type::<T>(), Arg::number("root", root as u64)]).reduce(self, local, op)?;
        Ok((root == self.team().unit()).then_some(result))
    }

    /// Collective: combines the values of the units up to and including this one.
    ///
    /// ```
    /// let sums = dart::run_in_process(3, |ctx| ctx.scan(10u32, |a, b| a + b));
    /// assert_eq!(sums.unwrap(), [10, 20, 30]);
    /// ```
    #[track_caller]
    pub fn scan<T: Pod>(&self, value: T, op: impl Fn(T, T) -> T) -> Result<T> {
        Ok(self.prefix("scan", value, &op)?.map_or(value, |below| op(below, value)))
    }

    /// Collective: combines the values of the units below this one; `None` on unit 0.
    #[track_caller]
    pub fn exclusive_scan<T: Pod>(&self, value: T, op: impl Fn(T, T) -> T) -> Result<Option<T>> {
        self.prefix("exclusive_scan", value, &op)
    }

    #[track_caller]
    fn prefix<T: Pod>(&self, name: &'static str, value: T, op: &impl Fn(T, T) -> T) -> Result<Option<T>> {
        let (mut below, mut total) = (None, in_unit_order(op));
        let mut combine = |mine: &mut Buffer, theirs: &[u8], is_lower: bool| {
            if is_lower {
                let lower = pod_read_unaligned(theirs);
                below = Some(below.map_or(lower, |nearer| op(lower, nearer)));
            }
            total(mine, theirs, is_lower);
        };
        Call::new(name, &[Arg::of_type::<T>()]).run(self, Ok(Buffer::from_slice(bytes_of(&value))), &mut combine)?;
        Ok(below)
    }

    /// Collective: [`all_reduce`](Self::all_reduce) of each element, in place. A long slice travels in blocks,
    /// and how the units' values are grouped then depends on the block, so equal columns of floats may round differently.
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
        let args = [Arg::of_type::<T>(), Arg::number("length", values.len() as u64)];
        self.reduce_elements(
            Call::new("all_reduce_slice", &args),
            None,
            cast_slice_mut(values),
            size_of::<T>(),
            &fold(op),
        )
    }

    /// Collective: as [`all_reduce_slice`](Self::all_reduce_slice), but only the slice of `root` changes.
    #[track_caller]
    pub fn reduce_slice<T: Pod>(&self, root: usize, values: &mut [T], op: impl Fn(T, T) -> T) -> Result<()> {
        let args = [Arg::of_type::<T>(), Arg::number("length", values.len() as u64), Arg::number("root", root as u64)];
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
        let team = self.team();
        let valid = root.map_or(Ok(()), |root| team.check_unit("the root", root));
        let block_bytes = team.engine().site.settings.block_bytes();
        if bytes.len() <= RIDES_UP_TO.min(block_bytes) || team.size() == 1 {
            let riding = if team.size() == 1 { 0 } else { bytes.len() };
            let result = call.run(self, valid.map(|()| Buffer::from_slice(&bytes[..riding])), &mut |a, b, lower| {
                fold(a, b, lower)
            })?;
            if root.is_none_or(|root| root == team.unit()) {
                bytes[..riding].copy_from_slice(&result);
            }
            return Ok(());
        }
        let turn = call.open(self, valid)?;
        let piece = (block_bytes / size).max(1).min((bytes.len() / size).div_ceil(team.size())) * size;
        let mut stripes =
            Stripes { stream: &self.stream, turn, root, size, piece, fold, staged: vec![0; piece * team.size()] };
        let (guard, _inside) = (PanicGuard(&self.stream, Some(turn.seq)), Inside::enter());
        bytes.chunks_mut(piece * team.size()).try_for_each(|stripe| stripes.reduce(stripe))?;
        guard.disarm();
        Ok(())
    }
}

fn fold<T: Pod>(op: impl Fn(T, T) -> T) -> impl Fn(&mut [u8], &[u8], bool) {
    const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
    move |mine, theirs, is_lower| {
        for (mine, theirs) in mine.chunks_exact_mut(size_of::<T>()).zip(theirs.chunks_exact(size_of::<T>())) {
            let (a, b) = (pod_read_unaligned(mine), pod_read_unaligned(theirs));
            mine.copy_from_slice(cast_slice(&[if is_lower { op(b, a) } else { op(a, b) }]));
        }
    }
}
