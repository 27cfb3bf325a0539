//! What a padded array offers as a plain one does. All of it sees the blocks alone.

use std::fmt::Debug;

use dart::internal::EnterExt;
use dart::{Context, Error, Result};
use dash_algorithms::Element;

use super::Padded;
use crate::{ReadHandle, ShareHandle, View, ViewMut};

impl<T: Element, const N: usize> Padded<T, N> {
    /// The number of elements on all units, without ghosts. Local.
    pub fn len(&self) -> usize {
        self.array.len()
    }

    /// Whether no unit has an element. Local.
    pub fn is_empty(&self) -> bool {
        self.array.is_empty()
    }

    /// The global index of each element of this unit's block, in row-major order. Local.
    pub fn local_indices(&self) -> impl ExactSizeIterator<Item = [usize; N]> + Clone + use<T, N> {
        self.array.local_indices()
    }

    /// Runs `body` while every unit may read the whole array, as [`NArray::read`] does. Collective.
    ///
    /// ```
    /// use dash::{Border, Padded, Pattern};
    ///
    /// dash::run_in_process(4, |ctx| {
    ///     let pattern = Pattern::balanced([4, 4], 4)?;
    ///     let mut u = Padded::<u32, 2>::new(ctx.team(), "u", pattern, [1, 1], Border::Mirror)?;
    ///     u.share(ctx, |h| h.fetch_add([3, 0], 1))?;
    ///     assert_eq!(u.read(ctx, |h| h.get_range((3.., ..2)))?, [4, 0]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    ///
    /// [`NArray::read`]: crate::NArray::read
    #[track_caller]
    pub fn read<R, E: From<Error> + Debug>(
        &self,
        ctx: &Context,
        body: impl FnOnce(&ReadHandle<'_, T, N, [usize; N]>) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        self.array.read(ctx, body)
    }

    /// Runs `body` while every unit may read, write and update the whole array, as
    /// [`NArray::share`](crate::NArray::share) does. Collective.
    #[track_caller]
    pub fn share<R, E: From<Error> + Debug>(
        &mut self,
        ctx: &Context,
        body: impl FnOnce(&ShareHandle<'_, T, N, [usize; N]>) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        self.array.share(ctx, body)
    }

    /// The whole array in row-major order, on every unit. Collective.
    #[track_caller]
    pub fn to_vec(&self, ctx: &Context) -> Result<Vec<T>> {
        let _entered = ctx.enter("Padded::to_vec");
        self.array.to_vec(ctx)
    }
}

impl<T: Element> Padded<T, 2> {
    /// A view of one column. Local.
    pub fn column(&self, column: usize) -> View<'_, T, 2, [usize; 2]> {
        self.array.column(column)
    }

    /// A mutable view of one column. Local.
    pub fn column_mut(&mut self, column: usize) -> ViewMut<'_, T, 2, [usize; 2]> {
        self.array.column_mut(column)
    }

    /// A view of one row. Local.
    pub fn row(&self, row: usize) -> View<'_, T, 2, [usize; 2]> {
        self.array.row(row)
    }

    /// A mutable view of one row. Local.
    pub fn row_mut(&mut self, row: usize) -> ViewMut<'_, T, 2, [usize; 2]> {
        self.array.row_mut(row)
    }
}
