//! From all units to one, or to all.

use bytemuck::{Pod, bytes_of, cast_slice, pod_collect_to_vec};

use super::call::Call;
use super::reduce::RIDES_UP_TO;
use crate::base::error::Result;
use crate::matching::context::Context;
use crate::matching::exchange::concatenate;
use crate::matching::header::Arg;
use crate::wire::codec::Buffer;

impl Context {
    /// Collective: every unit's value, in unit order.
    ///
    /// ```
    /// let all = dart::run_in_process(3, |ctx| ctx.all_gather(ctx.team().unit() * 2)).unwrap();
    /// assert_eq!(all[1], [0, 2, 4]);
    /// ```
    #[track_caller]
    pub fn all_gather<T: Pod>(&self, value: T) -> Result<Vec<T>> {
        self.gather_values(Call::new("all_gather", &[Arg::of_type::<T>()]), Ok(value))
    }

    /// Collective: as [`all_gather`](Self::all_gather), with the result on `root` alone.
    #[track_caller]
    pub fn gather<T: Pod>(&self, root: usize, value: T) -> Result<Option<Vec<T>>> {
        let local = self.team().check_unit("the root", root).map(|()| value);
        let all =
            self.gather_values(Call::new("gather", &[Arg::of_type::<T>(), Arg::number("root", root as u64)]), local)?;
        Ok((root == self.team().unit()).then_some(all))
    }

    pub(super) fn gather_values<T: Pod>(&self, call: Call<'_>, local: Result<T>) -> Result<Vec<T>> {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        Ok(pod_collect_to_vec(&call.run(
            self,
            local.map(|value| Buffer::from_slice(bytes_of(&value))),
            &mut concatenate,
        )?))
    }

    /// Collective: every unit's slice, of any length, in unit order.
    #[track_caller]
    pub fn all_gather_varying<T: Pod>(&self, values: &[T]) -> Result<Vec<Vec<T>>> {
        let args = [Arg::of_type::<T>()];
        let (call, units) = (Call::new("all_gather_varying", &args), self.team().size());
        let lens = self.gather_values(call, Ok(size_of_val(values)))?;
        if lens.iter().sum::<usize>() > RIDES_UP_TO * units {
            let turn = call.open(self, Ok(()))?;
            return self.collect(turn, (0..units).map(|unit| (unit, values)), &Vec::from_iter(0..units));
        }
        let all = call.run(self, Ok(Buffer::from_slice(cast_slice(values))), &mut concatenate)?;
        let mut rest = &all[..];
        Ok(lens.into_iter().map(|len| pod_collect_to_vec(rest.split_off(..len).unwrap_or_default())).collect())
    }

    /// Collective: as [`all_gather_varying`](Self::all_gather_varying), with the result on `root` alone.
    #[track_caller]
    pub fn gather_varying<T: Pod>(&self, root: usize, values: &[T]) -> Result<Option<Vec<Vec<T>>>> {
        let (team, args) = (self.team(), [Arg::of_type::<T>(), Arg::number("root", root as u64)]);
        let turn = Call::new("gather_varying", &args).open(self, team.check_unit("the root", root))?;
        let sources = Vec::from_iter(0..if team.unit() == root { team.size() } else { 0 });
        Ok(Some(self.collect(turn, [(root, values)].into_iter(), &sources)?).filter(|_| team.unit() == root))
    }
}
