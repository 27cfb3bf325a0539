//! From one unit to all.

use bytemuck::{Pod, bytes_of_mut, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::call::{Call, move_bytes};
use super::reduce::RIDES_UP_TO;
use crate::base::error::{Result, error};
use crate::matching::context::Context;
use crate::matching::exchange::concatenate;
use crate::matching::header::Arg;
use crate::wire::codec::Buffer;

impl Context {
    /// Collective: the value that `root` passes, on every unit.
    ///
    /// ```
    /// let values = dart::run_in_process(3, |ctx| ctx.broadcast(2, ctx.team().unit()));
    /// assert_eq!(values.unwrap(), [2, 2, 2]);
    /// ```
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, root: usize, mut value: T) -> Result<T> {
        let args = [Arg::of_type::<T>(), Arg::number("root", root as u64)];
        self.spread(Call::new("broadcast", &args), root, bytes_of_mut(&mut value)).map(|()| value)
    }

    /// Collective: overwrites each unit's slice with that of `root`. A long slice travels in blocks.
    #[track_caller]
    pub fn broadcast_slice<T: Pod>(&self, root: usize, values: &mut [T]) -> Result<()> {
        let args = [Arg::of_type::<T>(), Arg::number("root", root as u64), Arg::number("length", values.len() as u64)];
        self.spread(Call::new("broadcast_slice", &args), root, cast_slice_mut(values))
    }

    fn spread(&self, call: Call<'_>, root: usize, bytes: &mut [u8]) -> Result<()> {
        let (team, block_bytes) = (self.team(), self.team().engine().site.settings.block_bytes());
        let valid = team.check_unit("the root", root);
        if bytes.len() <= RIDES_UP_TO {
            let mine = Buffer::from_slice(if team.unit() == root { bytes } else { &[] });
            bytes.copy_from_slice(&call.run(self, valid.map(|()| mine), &mut concatenate)?);
            return Ok(());
        }
        // Stretch by stretch down a binary tree, so that its levels work at the same time.
        let turn = call.open(self, valid)?;
        let (units, place) = (team.size(), (team.unit() + team.size() - root) % team.size());
        let unit_at = |place: usize| (place + root) % units;
        for stretch in bytes.chunks_mut(block_bytes.saturating_mul(8)) {
            if place > 0 {
                move_bytes(&self.stream, turn, 1, Vec::new(), vec![(unit_at((place - 1) / 2), &mut *stretch)])?;
            }
            let sends = (2 * place + 1..units.min(2 * place + 3)).map(|child| (unit_at(child), &*stretch)).collect();
            move_bytes(&self.stream, turn, 1, sends, Vec::new())?;
        }
        Ok(())
    }

    /// Collective: unit k gets `values[k]` of `root`. The other units' slices are ignored.
    ///
    /// ```
    /// assert_eq!(dart::run_in_process(2, |ctx| ctx.scatter(0, &[5u8, 6])).unwrap(), [5, 6]);
    /// ```
    #[track_caller]
    pub fn scatter<T: Pod>(&self, root: usize, values: &[T]) -> Result<T> {
        let mine = Buffer::from_slice(if self.team().unit() == root { cast_slice(values) } else { &[] });
        let local = self.check_scatter(root, values.len()).map(|()| mine);
        let all = Call::new("scatter", &[Arg::of_type::<T>(), Arg::number("root", root as u64)]).run(
            self,
            local,
            &mut concatenate,
        )?;
        Ok(pod_read_unaligned(&all[self.team().unit() * size_of::<T>()..][..size_of::<T>()]))
    }

    /// Collective: unit k gets `parts[k]` of `root`, of any length. The other units' parts are ignored.
    #[track_caller]
    pub fn scatter_varying<T: Pod>(&self, root: usize, parts: &[impl AsRef<[T]>]) -> Result<Vec<T>> {
        let args = [Arg::of_type::<T>(), Arg::number("root", root as u64)];
        let turn = Call::new("scatter_varying", &args).open(self, self.check_scatter(root, parts.len()))?;
        let sends = parts.iter().map(AsRef::as_ref).enumerate().filter(|_| self.team().unit() == root);
        Ok(self.collect(turn, sends, &[root])?.remove(0))
    }

    fn check_scatter(&self, root: usize, parts: usize) -> Result<()> {
        self.team().check_unit("the root", root)?;
        if self.team().unit() == root { self.check_one_for_each(parts) } else { Ok(()) }
    }

    pub(super) fn check_one_for_each(&self, parts: usize) -> Result<()> {
        let units = self.team().size();
        if parts != units {
            return Err(error!(InvalidArgument, "{parts} parts were given for {units} units. Pass one for each unit."));
        }
        Ok(())
    }
}
