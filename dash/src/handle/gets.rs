//! The methods that both handles have.

/// The largest array that a gather copies whole. The copy stays in a core's own cache.
const COPIED_BYTES: usize = 512 << 10;

/// Whether `wanted` elements of an array of `len` are found faster in a copy of all of it, where no
/// index need be located. Wider elements may have to be locked one by one.
pub(super) fn is_worth_copying<T>(len: usize, wanted: usize) -> bool {
    [1, 2, 4, 8].contains(&size_of::<T>())
        && len <= COPIED_BYTES / size_of::<T>()
        && wanted > 2 * len
}

/// Implements them for a handle with the fields `access` and `locator`.
macro_rules! impl_gets {
    ($handle:ident) => {
        impl<T: Element, const N: usize, I: Coordinates<N>> $handle<'_, T, N, I> {
            /// The number of elements on all units. Local.
            pub fn len(&self) -> usize {
                self.locator.pattern.len()
            }

            /// Whether no unit has an element. Local.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The extent of each axis. Local.
            pub fn shape(&self) -> [usize; N] {
                self.locator.pattern.shape()
            }

            /// Who owns what. Local.
            pub fn pattern(&self) -> &Pattern<N> {
                &self.locator.pattern
            }

            /// The unit that holds `index`, or `None` if it is out of range. Local.
            #[inline]
            pub fn owner(&self, index: I) -> Option<usize> {
                self.locator
                    .pattern
                    .locate(index.to_array())
                    .map(|(unit, _)| unit)
            }

            /// The element at `index`. One-sided.
            #[inline(always)]
            #[track_caller]
            pub fn get(&self, index: I) -> Result<T> {
                let (unit, offset) = self.locator.place(index)?;
                self.access.get(unit, offset)
            }

            /// The elements of `region`, in row-major order. One-sided.
            #[track_caller]
            pub fn get_range(&self, region: impl Region<N>) -> Result<Vec<T>> {
                let bounds = self.locator.bounds(&region)?;
                let mut elements =
                    dash_algorithms::internal::zeroed(bounds.len(), &self.locator.id)?;
                self.access
                    .get_pieces(self.locator.pieces(bounds, elements.len())?, &mut elements)?;
                Ok(elements)
            }

            /// Copies `region` into `buffer`, which must be exactly as long. One-sided.
            #[track_caller]
            pub fn get_range_into(&self, region: impl Region<N>, buffer: &mut [T]) -> Result<()> {
                self.access.get_pieces(
                    self.locator
                        .pieces(self.locator.bounds(&region)?, buffer.len())?,
                    buffer,
                )
            }

            /// Fills `buffer` with every `stride`th element from `start` on, in row-major order.
            /// One-sided.
            #[track_caller]
            pub fn get_strided(&self, start: I, stride: usize, buffer: &mut [T]) -> Result<()> {
                self.access.get_pieces(
                    self.locator
                        .strided(start.to_array(), stride, buffer.len())?,
                    buffer,
                )
            }

            /// The elements at `indices`, fetched in batches from each owner. One-sided.
            ///
            /// A small part on another node is fetched whole, once more elements are asked of it
            /// than it holds. While units may write, that is done only for elements of 1, 2, 4 or 8
            /// bytes.
            #[track_caller]
            pub fn gather(&self, indices: &[I]) -> Result<Vec<T>> {
                let mut elements = vec![T::zeroed(); indices.len()];
                self.gather_into(indices, &mut elements)?;
                Ok(elements)
            }

            /// As [`Self::gather`], into a `buffer` as long as `indices`. One-sided.
            #[track_caller]
            pub fn gather_into(&self, indices: &[I], buffer: &mut [T]) -> Result<()> {
                self.locator.expect_len(indices.len(), buffer.len())?;
                if super::gets::is_worth_copying::<T>(self.len(), indices.len()) {
                    let all = crate::pattern::Bounds::whole(self.shape());
                    let mut copy = vec![T::zeroed(); all.len()];
                    self.access
                        .get_pieces(self.locator.pieces_at(all, 0..all.len()), &mut copy)?;
                    return self.locator.pick(&copy, indices, buffer);
                }
                self.access.gather(|gather| {
                    self.locator.gather(gather, indices, buffer)?;
                    gather.finish(buffer)
                })
            }

            /// Starts [`Self::get`] and returns at once. One-sided.
            #[track_caller]
            pub fn get_async(&self, index: I) -> Pending<T> {
                match self.locator.element(index) {
                    Ok(piece) => self
                        .access
                        .get_pieces_async([piece], Vec::new())
                        .map(|elements| elements[0]),
                    Err(error) => Pending::ready(Err(error)),
                }
            }

            /// Starts [`Self::get_range`] and returns at once. One-sided.
            #[track_caller]
            pub fn get_range_async(&self, region: impl Region<N>) -> Pending<Vec<T>> {
                self.get_range_into_async(region, Vec::new())
            }

            /// As [`Self::get_range_async`], into the memory of `buffer`. One-sided.
            ///
            /// The handle gives the buffer back, with just the region's elements in it. So a loop
            /// of gets needs no new memory for them.
            #[track_caller]
            pub fn get_range_into_async(
                &self,
                region: impl Region<N>,
                buffer: Vec<T>,
            ) -> Pending<Vec<T>> {
                match self.locator.bounds(&region) {
                    Ok(bounds) => {
                        let pieces = self.locator.pieces_at(bounds, 0..bounds.len());
                        self.access.get_pieces_async(pieces, buffer)
                    }
                    Err(error) => Pending::ready(Err(error)),
                }
            }

            /// Starts [`Self::gather`] and returns at once. One-sided.
            #[track_caller]
            pub fn gather_async(&self, indices: &[I]) -> Pending<Vec<T>> {
                match self.locator.elements(indices.iter().copied()) {
                    Ok(pieces) => self.access.get_pieces_async(pieces, Vec::new()),
                    Err(error) => Pending::ready(Err(error)),
                }
            }
        }

        impl<T: Element, const N: usize, I> std::fmt::Debug for $handle<'_, T, N, I> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($handle))
                    .field("id", &format_args!("{}", self.locator.id))
                    .field("shape", &self.locator.pattern.shape())
                    .finish_non_exhaustive()
            }
        }
    };
}

pub(super) use impl_gets;
