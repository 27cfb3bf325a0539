//! Results that are added up in place, or for integers in a wider copy.

use bytemuck::cast_slice_mut;
use dart::{AllocId, Call, Context, Result};

use super::{Accumulator, has_integers, overflow};
use crate::buffer::reserved;
use crate::range::Element;

/// A unit's part of a result, as accumulators.
#[derive(Debug)]
pub struct Sums<'a, T, W> {
    target: &'a mut [T],
    /// Empty unless `W` is wide.
    wide: Vec<W>,
}

impl<'a, T: Element, W: Accumulator<T>> Sums<'a, T, W> {
    /// Sums that start as the elements of `target`, a part of the array `id`. Local.
    #[inline]
    pub fn new(target: &'a mut [T], id: &AllocId) -> Result<Self> {
        if !W::IS_WIDE {
            return Ok(Self {
                target,
                wide: Vec::new(),
            });
        }
        let mut wide = reserved(target.len(), id)?;
        wide.extend(target.iter().map(|&element| W::from(element)));
        Ok(Self { target, wide })
    }

    /// One for each element of the target. Local.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [W] {
        if W::IS_WIDE {
            &mut self.wide
        } else {
            cast_slice_mut(self.target)
        }
    }

    /// Leaves the sums in the target if all fit, on all units. `describe` names the sum at an
    /// offset, for the error. Collective if `T` has integers, and else local.
    #[inline]
    pub fn finish(
        self,
        ctx: &Context,
        call: &Call<'_>,
        describe: impl FnOnce(usize) -> String,
    ) -> Result<()> {
        if !has_integers::<T>() {
            return Ok(());
        }
        let too_large = self.wide.iter().position(|sum| sum.narrow().is_none());
        call.check(
            ctx,
            too_large.map_or(Ok(()), |offset| Err(overflow::<T>(describe(offset)))),
        )?;
        for (element, sum) in self.target.iter_mut().zip(self.wide) {
            *element = sum.narrow().expect("all sums fit");
        }
        Ok(())
    }
}
