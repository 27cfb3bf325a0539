//! The inner loop for outputs that bypass the cache.
//!
//! The closure writes a group of elements to a stage. That is so short that the compiler keeps it
//! in vector registers, from which non-temporal stores take it.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use super::access::{Access, CacheLine, each_place};
use crate::local::simd::CACHE_LINE;
use crate::local::uncached::store_past_cache;

/// The elements in a group. With 8, the compiler leaves a closure that branches unvectorised.
const GROUP: usize = 16;

/// The lines at a row's ends go through the cache, and the CPU waits for each. In a shorter row that
/// costs more than the others save.
pub(super) const SHORTEST_ROW: usize = 512;

/// Further outputs go through the cache.
const STAGES: usize = 4;

/// Room for a group of elements, none of which is larger than a cache line.
type Stage = MaybeUninit<[CacheLine; GROUP]>;

/// Calls `f` at each element of a dense patch.
///
/// # Safety
/// As for `inner::run` with `Loop::PastCache`.
#[inline(always)]
pub(super) unsafe fn each_row<A: Access, U, E>(
    mut row_start: A::Cursor,
    len: usize,
    mut results: &mut [U],
    f: &impl Fn(A::Item<'_>) -> Result<U, E>,
) -> Result<(), E> {
    while let Some(row) = results.split_off_mut(..len) {
        let mut cursor = row_start;
        let (head, rest) = row.split_at_mut(places_before_line::<A>(cursor).min(len));
        let (groups, tail) = rest.as_chunks_mut::<GROUP>();
        // SAFETY: the head, the groups and the tail take each place of the row once.
        unsafe {
            in_place::<A, U, E>(cursor, head, f)?;
            A::skip(&mut cursor, head.len());
            #[expect(clippy::needless_range_loop, reason = "as in `each_place`")]
            for number in 0..groups.len() {
                by_stages::<A, U, E>(cursor, &mut groups[number], f)?;
                A::skip(&mut cursor, GROUP);
            }
            in_place::<A, U, E>(cursor, tail, f)?;
        }
        A::next_row(&mut row_start);
    }
    Ok(())
}

/// After how many places the first staged output starts a cache line. Non-temporal stores are slow
/// unless they fill whole lines.
#[inline(always)]
fn places_before_line<A: Access>(mut cursor: A::Cursor) -> usize {
    let mut places = None;
    A::for_each_output(&mut cursor, &mut |output| {
        if let (None, Some(size)) = (places, output.replaced_size) {
            let address = output.start.addr();
            places = if size.is_power_of_two() {
                Some(address.wrapping_neg() % CACHE_LINE / size)
            } else {
                (0..CACHE_LINE).find(|place| (address + place * size).is_multiple_of(CACHE_LINE))
            };
        }
    });
    places.unwrap_or(0)
}

#[inline(never)]
unsafe fn in_place<A: Access, U, E>(
    cursor: A::Cursor,
    results: &mut [U],
    f: &impl Fn(A::Item<'_>) -> Result<U, E>,
) -> Result<(), E> {
    // SAFETY: the caller guarantees these places, of a dense patch.
    unsafe { each_place::<A, U, E, true>(&cursor, results, f) }
}

#[inline(always)]
unsafe fn by_stages<A: Access, U, E>(
    mut cursor: A::Cursor,
    results: &mut [U; GROUP],
    f: &impl Fn(A::Item<'_>) -> Result<U, E>,
) -> Result<(), E> {
    let mut stages = [Stage::uninit(); STAGES];
    let stages = stages.as_mut_ptr();
    let mut staged = cursor;
    for_each_staged::<A>(
        &mut staged,
        #[inline(always)]
        |number, start, _| *start = stages.wrapping_add(number).cast(),
    );
    // SAFETY: the caller guarantees these places, and a stage has room for them.
    unsafe { each_place::<A, U, E, true>(&staged, results, f)? };
    for_each_staged::<A>(
        &mut cursor,
        #[inline(always)]
        |number, start, size| {
            // SAFETY: taking the items has initialised the stage. The group's elements are this
            // thread's alone, the CPU has AVX2, and the caller fences.
            unsafe { store_past_cache(stages.add(number).cast(), *start, GROUP * size) }
        },
    );
    Ok(())
}

/// Shows `visit` each output that gets a stage: that stage's number, the output's start, and the
/// size of its elements.
#[inline(always)]
fn for_each_staged<A: Access>(
    cursor: &mut A::Cursor,
    mut visit: impl FnMut(usize, &mut *mut u8, usize),
) {
    let mut number = 0;
    A::for_each_output(cursor, &mut |output| {
        if let Some(size) = output.replaced_size.filter(|_| number < STAGES) {
            visit(number, output.start, size);
            number += 1;
        }
    });
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::fmt::Debug;

    use bytemuck::zeroed_vec;

    use super::super::access::{IndexAccess, Patch, ReadTaps, Single, Staging, WriteAccess};
    use super::super::inner::{self, Loop};
    use super::*;
    use crate::local::uncached::Fence;
    use crate::local_box::{LocalAxis, PerAxis, StridedBox};
    use crate::range::Element;

    const ROWS: usize = 2;
    const ROW_STEP: usize = SHORTEST_ROW + GROUP + CACHE_LINE + 1;

    /// Runs every kind of operand over rows of `len` elements that begin at `offset`.
    fn compare<T: Element + PartialEq + Debug>(
        (kind, offset, len): (Loop, usize, usize),
        value: fn(usize) -> T,
    ) {
        let shape = [ROWS, len];
        let from = |offset| StridedBox {
            offset,
            shape: PerAxis::from_slice(&shape),
            strides: PerAxis::from_slice(&[ROW_STEP, 1]),
        };
        let axis = |len| LocalAxis {
            len,
            stride: 1,
            first: 0,
            step: 1,
            gap: 0,
            block: (1, 0),
        };
        let input = Vec::from_iter(0..ROWS * ROW_STEP);
        let mut replaced = vec![value(7); input.len()];
        // There are more outputs than stages.
        let mut others = [(); STAGES + 1].map(|()| vec![0u32; input.len()]);
        let mut kept = input.clone();
        let access = (
            WriteAccess::<T, false>::of_box(&mut replaced, from(offset)),
            others
                .each_mut()
                .map(|other| WriteAccess::<u32, false>::of_box(other, from(1))),
            WriteAccess::<usize, true>::of_box(&mut kept, from(offset)),
            vec![ReadTaps::<_, 1, Single>::of_box(&input, from(offset), [0])],
            IndexAccess::<[usize; 2]>::of_axes(&shape.map(axis)),
        );
        let kind = match Loop::of(&access) {
            Loop::Dense => kind,
            portable => portable,
        };
        let patch = Patch {
            places: &[0, 0],
            rows: ROWS,
            len,
            slot: 0,
        };
        let mut staging = zeroed_vec(access.staged_lines());
        let mut results = vec![0; ROWS * len];
        fn run<A: Access>(
            _: &A,
            cursor: A::Cursor,
            (kind, len): (Loop, usize),
            results: &mut [usize],
            f: impl Fn(A::Item<'_>) -> Result<usize, Infallible>,
        ) {
            let _fence = Fence;
            // SAFETY: the one patch is the access's whole shape, and the fence is dropped next.
            let Ok(()) = unsafe { inner::run::<A, _, _>(cursor, kind, len, results, &f) };
        }
        let cursor = access.open(&patch, &mut Staging(&mut staging));
        run(&access, cursor, (kind, len), &mut results, |item| {
            let (replaced, others, kept, inputs, [i, j]) = item;
            assert_eq!(std::mem::replace(replaced, value(inputs[0])), T::zeroed());
            for other in others {
                *other += j as u32 + 1;
            }
            *kept *= 2;
            Ok(i * len + j)
        });
        drop(access);

        assert!(results.into_iter().eq(0..ROWS * len));
        for at in 0..input.len() {
            let is_inside = |offset| (offset..offset + len).contains(&(at % ROW_STEP));
            let expected = match is_inside(offset) {
                true => (value(at), 2 * at),
                false => (value(7), at),
            };
            assert_eq!((replaced[at], kept[at]), expected);
            let column = (at % ROW_STEP) as u32;
            for other in &others {
                assert_eq!(other[at], if is_inside(1) { column } else { 0 });
            }
        }
    }

    /// The strided loop is the portable form of the other two.
    #[test]
    fn any_loop_length_and_alignment_gives_the_same_elements() {
        for kind in [Loop::Strided, Loop::Dense, Loop::PastCache] {
            for offset in 0..CACHE_LINE {
                for len in SHORTEST_ROW - 1..=SHORTEST_ROW + GROUP {
                    let case = (kind, offset, len);
                    compare(case, |at| at as u8);
                    compare(case, |at| at as f64);
                    if kind == Loop::PastCache {
                        compare(case, |at| [at as u8; 3]);
                        compare(case, |at| [at as f64; 3]);
                        compare(case, |at| [at; 9]);
                    }
                }
            }
        }
    }
}
