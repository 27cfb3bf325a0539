//! From each unit to each.

use bytemuck::{Pod, cast_slice};

use super::call::{Call, append};
use crate::base::error::{Result, error};
use crate::matching::context::Context;
use crate::matching::header::Arg;
use crate::matching::stream::Turn;

impl Context {
    /// Collective: cuts `values` into one equal part for each unit, and returns the parts meant for this one, in unit order.
    ///
    /// ```
    /// let all = dart::run_in_process(2, |ctx| ctx.all_to_all(&[ctx.team().unit(), 10 + ctx.team().unit()]));
    /// assert_eq!(all.unwrap(), [[0, 1], [10, 11]]);
    /// ```
    #[track_caller]
    pub fn all_to_all<T: Pod>(&self, values: &[T]) -> Result<Vec<T>> {
        let (len, units) = (values.len(), self.team().size());
        let uneven =
            || error!(InvalidArgument, "{len} values do not divide among {units} units. Use `all_to_all_varying`.");
        let args = [Arg::of_type::<T>(), Arg::number("length", len as u64)];
        let turn =
            Call::new("all_to_all", &args).open(self, len.is_multiple_of(units).then_some(()).ok_or_else(uneven))?;
        let sends = (0..units).map(|unit| (unit, &values[unit * (len / units)..][..len / units]));
        Ok(self.collect(turn, sends, &Vec::from_iter(0..units))?.concat())
    }

    /// Collective: sends `parts[k]`, of any length, to unit k, and returns what each unit sent to this one.
    #[track_caller]
    pub fn all_to_all_varying<T: Pod>(&self, parts: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        let turn =
            Call::new("all_to_all_varying", &[Arg::of_type::<T>()]).open(self, self.check_one_for_each(parts.len()))?;
        self.collect(turn, parts.iter().map(AsRef::as_ref).enumerate(), &Vec::from_iter(0..parts.len()))
    }

    /// A transfer whose lengths the receivers do not know. Returns what each of `sources` sent.
    pub(super) fn collect<'a, T: Pod>(
        &self,
        turn: Turn,
        sends: impl Iterator<Item = (usize, &'a [T])>,
        sources: &[usize],
    ) -> Result<Vec<Vec<T>>> {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        let sends: Vec<_> = sends.map(|(unit, values)| (unit, cast_slice(values))).collect();
        let mut received = vec![Vec::new(); sources.len()];
        self.stream.transfer(turn, size_of::<T>(), &sends, sources, &mut |place, bytes| {
            append(&mut received[place], bytes);
            Ok(())
        })?;
        Ok(received)
    }
}
