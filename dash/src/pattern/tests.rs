//! The index arithmetic against a model that deals out indices one by one.

use std::array::from_fn;

use crate::handle::Locator;
use dash_algorithms::internal::Layout;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::divisor::Divisor;
use super::map::unflatten;
use super::{Axis, Bounds, Distribution, Pattern, Selection, grid};

/// An axis, and the part that holds each of its indices.
fn axis() -> impl Strategy<Value = (Axis, Vec<usize>)> {
    let regular = (0..14usize, 1..4usize, 0..6usize).prop_map(|(len, parts, kind)| {
        let (distribution, block) = match kind {
            0 => (Distribution::Blocked, len.div_ceil(parts)),
            1 => (Distribution::Cyclic, 1),
            5 => (Distribution::BlockCyclic(usize::MAX), usize::MAX),
            block => (Distribution::BlockCyclic(block), block),
        };
        (
            Axis::new(len, distribution, parts).unwrap(),
            (0..len).map(|index| index / block % parts).collect(),
        )
    });
    let irregular = prop::collection::vec(0..5usize, 1..4).prop_map(|sizes| {
        let parts = sizes
            .iter()
            .enumerate()
            .flat_map(|(part, &size)| vec![part; size])
            .collect();
        (Axis::irregular(&sizes).unwrap(), parts)
    });
    prop_oneof![3 => regular, 1 => irregular]
}

struct PatternModel<const N: usize> {
    pattern: Pattern<N>,
    /// The index, the unit and the offset of every element, in row-major order.
    elements: Vec<([usize; N], usize, usize)>,
}

impl<const N: usize> PatternModel<N> {
    fn new(axes: [(Axis, Vec<usize>); N]) -> Self {
        let pattern = Pattern::from_axes(from_fn(|n| axes[n].0.clone())).unwrap();
        let mut filled = vec![0; pattern.units()];
        let elements = (0..pattern.len()).map(|position| {
            let index = unflatten(position, pattern.shape());
            let unit = (0..N).fold(0, |unit, n| unit * axes[n].0.parts() + axes[n].1[index[n]]);
            filled[unit] += 1;
            (index, unit, filled[unit] - 1)
        });
        Self {
            elements: elements.collect(),
            pattern,
        }
    }

    fn check_pattern(&self) {
        for &(index, unit, offset) in &self.elements {
            assert_eq!(self.pattern.locate(index), Some((unit, offset)));
            assert_eq!(self.pattern.global_index(unit, offset), Some(index));
        }
        assert_eq!(self.pattern.locate(self.pattern.shape()), None);
        for unit in 0..=self.pattern.units() {
            let indices: Vec<_> = self
                .elements
                .iter()
                .filter(|e| e.1 == unit)
                .map(|e| e.0)
                .collect();
            assert_eq!(self.pattern.local_len(unit), indices.len());
            assert_eq!(self.pattern.global_index(unit, indices.len()), None);
            assert_eq!(
                self.pattern.clone().into_indices(unit).collect::<Vec<_>>(),
                indices
            );
            let coordinates = self.pattern.coordinates_of(unit);
            assert_eq!(
                coordinates.and_then(|at| self.pattern.unit_at(at)),
                (unit < self.pattern.units()).then_some(unit)
            );
        }
    }

    fn check_selection(&self, cuts: [(usize, usize); N]) {
        let origin: [usize; N] = from_fn(|n| cuts[n].0 % (self.pattern.shape()[n] / 2 + 1));
        let bounds = Bounds {
            origin,
            shape: from_fn(|n| cuts[n].1.min(self.pattern.shape()[n] - origin[n])),
        };
        let inside = |index: [usize; N]| (0..N).all(|n| bounds.range(n).contains(&index[n]));
        let places: Vec<_> = self
            .elements
            .iter()
            .filter(|e| inside(e.0))
            .map(|e| (e.1, e.2))
            .collect();
        let locator = Locator::new(self.pattern.clone(), "a".into());
        let pieces = locator.pieces_at(bounds, 0..bounds.len());
        assert!(
            pieces
                .flat_map(|p| (0..p.len).map(move |n| (p.unit, p.offset + n)))
                .eq(places.iter().copied())
        );

        for unit in 0..=self.pattern.units() {
            let layout: &dyn Layout = &Selection::new(self.pattern.clone(), bounds, unit);
            let ours: Vec<_> = (0..places.len())
                .filter(|&p| places[p].0 == unit)
                .map(|p| (p, places[p].1))
                .collect();
            assert_eq!(
                (layout.len(), layout.local_len()),
                (places.len(), ours.len())
            );
            assert!(!layout.is_in_unit_order() || places.is_sorted());
            for position in 0..=places.len() {
                assert_eq!(
                    layout.rank_of(position),
                    ours.partition_point(|&(ours, _)| ours < position)
                );
            }
            if let Some(cycle) = layout.cycle() {
                let row_of = |position: usize| position / bounds.shape[N - 1];
                for row in ours.chunk_by(|a, b| row_of(a.0) == row_of(b.0)) {
                    for pair in row.windows(2) {
                        assert_eq!(pair[1], (pair[0].0 + cycle, pair[0].1 + 1));
                    }
                }
            }
            for rank in 0..ours.len() {
                let run = layout.run(rank);
                assert_eq!(layout.locate(run.position).len, run.len);
                assert!(
                    (0..run.len)
                        .map(|n| (run.position + n, run.offset + n))
                        .eq(ours[rank..][..run.len].to_vec())
                );
                let span = layout.span(rank);
                assert!(
                    span.len() >= run.len
                        && ours[rank..][..span.len()].iter().map(|e| e.1).eq(span)
                );
            }
        }
    }
}

fn cut() -> impl Strategy<Value = (usize, usize)> + Clone {
    (0..8usize, 0..16usize)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

    #[test]
    fn an_axis_lists_its_runs((axis, parts) in axis()) {
        for part in 0..=axis.parts() {
            let expected: Vec<_> = (0..parts.len()).filter(|&index| parts[index] == part).collect();
            prop_assert_eq!(axis.runs(part).flatten().collect::<Vec<_>>(), expected);
        }
        prop_assert_eq!(axis.is_contiguous(), parts.is_sorted());
    }

    #[test]
    fn one_axis_matches_the_model(axis in axis(), cut in cut()) {
        let model = PatternModel::new([axis]);
        model.check_pattern();
        model.check_selection([cut]);
    }

    #[test]
    fn two_axes_match_the_model(a in axis(), b in axis(), cuts in [cut(), cut()]) {
        let model = PatternModel::new([a, b]);
        model.check_pattern();
        model.check_selection(cuts);
    }

    #[test]
    fn three_axes_match_the_model(a in axis(), b in axis(), c in axis(), cuts in [cut(), cut(), cut()]) {
        let model = PatternModel::new([a, b, c]);
        model.check_pattern();
        model.check_selection(cuts);
    }

    #[test]
    fn a_divisor_divides_exactly(n in 0..=usize::MAX / 2, d in 0..=usize::MAX / 2, shift in 0..usize::BITS) {
        let d = (d >> shift).max(1);
        for n in [n, n / d * d, (n / d * d).saturating_sub(1), usize::MAX / 2] {
            prop_assert_eq!(Divisor::new(d).div_rem(n), (n / d, n % d));
        }
    }

    #[test]
    fn huge_axes_locate_and_return(len in 1..=usize::MAX / 2, block in 1usize.., shift in 0..usize::BITS, parts in 1..999usize) {
        let pattern = Pattern::new([len], Distribution::BlockCyclic((block >> shift).max(1)), parts).unwrap();
        let (unit, offset) = pattern.locate([len - 1]).unwrap();
        prop_assert_eq!(pattern.global_index(unit, offset), Some([len - 1]));
        prop_assert_eq!((0..parts).map(|unit| pattern.local_len(unit)).sum::<usize>(), len);
    }
}

#[test]
fn default_grids_are_balanced() {
    assert_eq!(grid::balanced(12, 2), [4, 3]);
    assert_eq!(grid::balanced(72, 2), [9, 8]);
    assert_eq!(grid::balanced(7, 2), [7, 1]);
    assert_eq!(grid::balanced(8, 3), [2, 2, 2]);
    assert_eq!(grid::balanced(100_000, 3), [50, 50, 40]);
    let rows_whole = Pattern::new(
        [4, 4, 4],
        [
            Distribution::Whole,
            Distribution::Cyclic,
            Distribution::Blocked,
        ],
        6,
    );
    assert_eq!(rows_whole.unwrap().grid(), [1, 3, 2]);
}

#[test]
fn blocked_selections_are_known_to_be_in_unit_order() {
    let is_in_order = |origin, shape| {
        let pattern = Pattern::new([8, 8], [Distribution::Blocked; 2], 4).unwrap();
        Selection::new(pattern, Bounds { origin, shape }, 0).is_in_unit_order()
    };
    assert!(
        is_in_order([3, 0], [1, 8]) && is_in_order([0, 4], [8, 4]) && !is_in_order([0, 0], [8, 8])
    );
}

#[test]
fn impossible_patterns_are_errors() {
    assert!(Pattern::new([4], Distribution::BlockCyclic(0), 2).is_err());
    assert!(Pattern::new([4], Distribution::Blocked, 0).is_err());
    assert!(Pattern::new([usize::MAX], Distribution::Blocked, 2).is_err());
    assert!(Pattern::new([1 << 40, 0, 1 << 40], [Distribution::Blocked; 3], 2).is_err());
    assert!(Pattern::with_grid([4], Distribution::Whole, [2]).is_err());
    assert!(Axis::irregular(&[]).is_err() && Axis::irregular(&[usize::MAX, 2]).is_err());
}
