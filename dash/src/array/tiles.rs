//! A unit's blocks and tiles, one by one.

use dash_algorithms::Element;
use ndarray::{ArrayView, ArrayViewMut, Axis, Dim, Dimension, IntoDimension};

use super::container::NArray;
use crate::pattern::{Coordinates, Pattern};

impl<T: Element, const N: usize, I: Coordinates<N>> NArray<T, N, I>
where
    [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
    Dim<[usize; N]>: Dimension,
{
    /// This unit's boxes of consecutive indices in row-major order, each with its first index. Local.
    ///
    /// A blocked array has one at most, and a tiled one a box for each tile. Their rows have no gaps
    /// and lie at equal distances, so BLAS and faer take them as they are.
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let pattern = dash::Pattern::tiled([5, 2], [2, 2], 2)?;
    ///     let mut m = dash::Matrix::<f64>::with_pattern(ctx.team(), "m", pattern)?;
    ///     for ([row, _], mut tile) in m.local_blocks_mut() {
    ///         tile.fill(row as f64);
    ///     }
    ///     let sums: Vec<_> = m.local_blocks().map(|(_, tile)| tile.sum()).collect();
    ///     assert_eq!(sums, [&[0.0, 8.0][..], &[8.0]][ctx.team().unit()]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    pub fn local_blocks(&self) -> impl Iterator<Item = (I, ArrayView<'_, T, Dim<[usize; N]>>)> {
        blocks(
            self.pattern().clone(),
            self.team().unit(),
            self.local_view(),
            ArrayView::split_at,
        )
    }

    /// As [`Self::local_blocks`], for writing. Local.
    pub fn local_blocks_mut(
        &mut self,
    ) -> impl Iterator<Item = (I, ArrayViewMut<'_, T, Dim<[usize; N]>>)> {
        blocks(
            self.pattern().clone(),
            self.team().unit(),
            self.local_view_mut(),
            ArrayViewMut::split_at,
        )
    }
}

fn blocks<V, I: Coordinates<N>, const N: usize>(
    pattern: Pattern<N>,
    unit: usize,
    whole: V,
    split_at: fn(V, Axis, usize) -> (V, V),
) -> impl Iterator<Item = (I, V)> {
    let parts = pattern.parts_of(unit);
    let shape = pattern.local_shape(unit);
    // What is left to cut: each view with its first place in the storage, and the axis to cut next.
    let mut uncut = Vec::from_iter((pattern.local_len(unit) > 0).then_some((whole, [0; N], 0)));
    std::iter::from_fn(move || {
        let (mut view, places, first_axis) = uncut.pop()?;
        let runs: [_; N] = std::array::from_fn(|n| pattern.axes()[n].run_at(parts[n], places[n]));
        for axis in first_axis..N {
            let mut rest_at = places;
            rest_at[axis] += runs[axis].len();
            if rest_at[axis] < shape[axis] {
                let rest;
                (view, rest) = split_at(view, Axis(axis), runs[axis].len());
                uncut.push((rest, rest_at, axis));
            }
        }
        Some((I::from_array(runs.map(|run| run.start)), view))
    })
}
