//! Finding the cuts of a bisection: a weighted selection for all nodes of one level at a time.
//!
//! Each round sorts a node's remaining points into bins, adds those up over all units, and goes on
//! with the bin in which the wanted weight is reached. No point leaves its unit.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use dart::{Context, Result};

use super::{bounds_of, join_bounds};

const BINS: usize = 32;
/// A cut may miss its weight by this fraction of one unit's.
const TOLERANCE: f64 = 1e-3;
/// A cut keeps its axis unless another is so many times as long, as a change moves most particles.
const AXIS_BONUS: f64 = 1.25;

pub(super) type Corners<const N: usize> = [[f64; N]; 2];

/// A plane across `axis`. Points that lie in it, as a crystal's do, are divided by the next axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cut<const N: usize> {
    pub axis: usize,
    /// The least point of the upper side, comparing from `axis` on.
    pub at: [f64; N],
}

impl<const N: usize> Cut<N> {
    /// Divides `corners` in proportion to the halves of `units`.
    pub fn even(corners: Corners<N>, units: &Range<usize>) -> Self {
        let axis = longest_axis(corners, None);
        let [lower, upper] = corners.map(|corner| corner[axis]);
        let mut at = [f64::NEG_INFINITY; N];
        at[axis] = upper.min(lower + (upper - lower) * lower_share(units));
        Cut { axis, at }
    }

    /// 0 for the lower side, and 1 for the upper.
    #[inline]
    pub fn side_of(&self, point: &[f64; N]) -> usize {
        let mut axes = (self.axis..N).chain(0..self.axis);
        let decisive = axes.find(|&axis| point[axis] != self.at[axis]);
        usize::from(decisive.is_none_or(|axis| point[axis] > self.at[axis]))
    }

    #[inline]
    pub fn divide(&self, corners: Corners<N>) -> [Corners<N>; 2] {
        let mut sides = [corners; 2];
        sides[0][1][self.axis] = self.at[self.axis];
        sides[1][0][self.axis] = self.at[self.axis];
        sides
    }
}

/// The two halves of a node's units. Its cut has the number of the lower half's last unit.
#[inline]
pub(super) fn halves(units: &Range<usize>) -> [Range<usize>; 2] {
    let middle = units.start + units.len() / 2;
    [units.start..middle, middle..units.end]
}

fn lower_share(units: &Range<usize>) -> f64 {
    halves(units)[0].len() as f64 / units.len() as f64
}

fn longest_axis<const N: usize>([lower, upper]: Corners<N>, favoured: Option<usize>) -> usize {
    let length = |axis: usize| {
        let bonus = if Some(axis) == favoured {
            AXIS_BONUS
        } else {
            1.0
        };
        bonus * (upper[axis] - lower[axis])
    };
    (1..N).fold(0, |best, axis| {
        if length(axis) > length(best) {
            axis
        } else {
            best
        }
    })
}

/// Some points: their weight, and the least box around them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct WeightedBox<const N: usize> {
    weight: f64,
    corners: Corners<N>,
}

impl<const N: usize> WeightedBox<N> {
    fn nothing() -> Self {
        WeightedBox {
            weight: 0.0,
            corners: bounds_of(std::iter::empty()),
        }
    }

    fn of(&(point, weight): &Weighted<N>) -> Self {
        WeightedBox {
            weight,
            corners: [point; 2],
        }
    }

    fn join(self, other: Self) -> Self {
        WeightedBox {
            weight: self.weight + other.weight,
            corners: join_bounds(self.corners, other.corners),
        }
    }

    fn span(self, axis: usize) -> [f64; 2] {
        let corners = self.corners;
        corners.map(|corner| corner[axis])
    }
}

/// A point of the domain, and its weight, which is positive.
pub(super) type Weighted<const N: usize> = ([f64; N], f64);

/// A node of the tree, with this unit's points in it.
struct Node<const N: usize> {
    units: Range<usize>,
    corners: Corners<N>,
    points: Vec<Weighted<N>>,
}

/// The search for one node's cut.
struct Search<const N: usize> {
    cut: Cut<N>,
    is_over: bool,
    /// The axis that is being divided. On those before it, all candidates are level with the cut.
    axis: usize,
    /// This unit's points among which the cut lies, and the tally of all units'.
    candidates: Vec<Weighted<N>>,
    all: WeightedBox<N>,
    /// The nearest coordinates of the points that are known to lie below and above, or of the faces.
    outer: [f64; 2],
    /// The candidates' weight that the lower side should get.
    wanted: f64,
    tolerance: f64,
}

impl<const N: usize> Search<N> {
    fn new(node: &Node<N>, all: WeightedBox<N>, earlier_axis: Option<usize>) -> Self {
        let is_empty = all.weight == 0.0;
        let mut cut = Cut::even(node.corners, &node.units);
        if !is_empty {
            cut.axis = longest_axis(all.corners, earlier_axis);
            cut.at = [f64::NEG_INFINITY; N];
        }
        Search {
            cut,
            is_over: is_empty,
            axis: cut.axis,
            candidates: node.points.clone(),
            all,
            outer: node.corners.map(|corner| corner[cut.axis]),
            wanted: all.weight * lower_share(&node.units),
            tolerance: TOLERANCE * all.weight / node.units.len() as f64,
        }
    }

    /// It never falls as the coordinate rises, and parts the lowest candidate from the highest.
    fn bin_of(&self, point: &[f64; N]) -> usize {
        let [lowest, highest] = self.all.span(self.axis);
        let fraction = (point[self.axis] - lowest) / (highest - lowest);
        ((fraction * BINS as f64) as usize).min(BINS - 1)
    }

    fn count(&self, bins: &mut [WeightedBox<N>]) {
        for point in &self.candidates {
            let bin = &mut bins[self.bin_of(&point.0)];
            *bin = bin.join(WeightedBox::of(point));
        }
    }

    /// Goes on with one of the `bins` of all units.
    fn narrow(&mut self, bins: &[WeightedBox<N>], corners: Corners<N>) {
        let mut filled = (0..BINS).filter(|&bin| bins[bin].weight > 0.0).peekable();
        let mut chosen = 0;
        while let Some(bin) = filled.next() {
            chosen = bin;
            let Some(&next) = filled.peek() else { break };
            if bins[bin].weight >= self.wanted {
                self.outer[1] = bins[next].span(self.axis)[0];
                break;
            }
            self.wanted -= bins[bin].weight;
            self.outer[0] = bins[bin].span(self.axis)[1];
        }
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.retain(|(point, _)| self.bin_of(point) == chosen);
        self.candidates = candidates;
        self.all = bins[chosen];

        let excess = self.all.weight - self.wanted;
        let span = self.all.corners;
        if self.wanted.min(excess) <= self.tolerance || span[0] == span[1] {
            return self.finish(excess < self.wanted);
        }
        while span[0][self.axis] == span[1][self.axis] {
            self.cut.at[self.axis] = span[0][self.axis];
            self.axis = (self.axis + 1) % N;
            self.outer = corners.map(|corner| corner[self.axis]);
        }
    }

    /// Cuts half-way between the candidates and the next point, so that small moves change nothing.
    fn finish(&mut self, are_candidates_below: bool) {
        let [lowest, highest] = self.all.span(self.axis);
        let [below, above] = match are_candidates_below {
            true => [highest, self.outer[1]],
            false => [self.outer[0], lowest],
        };
        let middle = below + (above - below) / 2.0;
        self.cut.at[self.axis] = if middle > below { middle } else { above };
        self.is_over = true;
    }
}

/// The cuts that give each unit an equal share of all units' `points`. `earlier` are those of the
/// last bisection, or none. Collective.
pub(super) fn find_cuts<const N: usize>(
    ctx: &Context,
    corners: Corners<N>,
    points: Vec<Weighted<N>>,
    earlier: &[Cut<N>],
) -> Result<Vec<Cut<N>>> {
    let units = 0..ctx.team().size();
    let mut cuts = vec![Cut::even(corners, &units); units.len() - 1];
    let mut level = vec![Node {
        units,
        corners,
        points,
    }];
    loop {
        level.retain(|node| node.units.len() > 1);
        if level.is_empty() {
            return Ok(cuts);
        }
        let found = cut_level(ctx, &level, earlier)?;
        let mut next = Vec::new();
        for (node, cut) in level.into_iter().zip(found) {
            let units = halves(&node.units);
            cuts[units[0].end - 1] = cut;
            let (below, above) = node
                .points
                .iter()
                .partition(|(point, _)| cut.side_of(point) == 0);
            let sides = units
                .into_iter()
                .zip(cut.divide(node.corners))
                .zip([below, above]);
            next.extend(sides.map(|((units, corners), points)| Node {
                units,
                corners,
                points,
            }));
        }
        level = next;
    }
}

fn cut_level<const N: usize>(
    ctx: &Context,
    level: &[Node<N>],
    earlier: &[Cut<N>],
) -> Result<Vec<Cut<N>>> {
    let tally = |node: &Node<N>| {
        node.points
            .iter()
            .map(WeightedBox::of)
            .fold(WeightedBox::nothing(), WeightedBox::join)
    };
    let mut totals = Vec::from_iter(level.iter().map(tally));
    ctx.all_reduce_slice(&mut totals, WeightedBox::join)?;
    let mut searches = Vec::from_iter(level.iter().zip(totals).map(|(node, total)| {
        let earlier = earlier.get(halves(&node.units)[0].end - 1);
        Search::new(node, total, earlier.map(|cut| cut.axis))
    }));
    loop {
        let open = searches
            .iter_mut()
            .zip(level)
            .filter(|(search, _)| !search.is_over);
        let open = Vec::from_iter(open);
        if open.is_empty() {
            return Ok(Vec::from_iter(searches.iter().map(|search| search.cut)));
        }
        let mut bins = vec![WeightedBox::nothing(); BINS * open.len()];
        for ((search, _), bins) in open.iter().zip(bins.chunks_mut(BINS)) {
            search.count(bins);
        }
        ctx.all_reduce_slice(&mut bins, WeightedBox::join)?;
        for ((search, node), bins) in open.into_iter().zip(bins.chunks(BINS)) {
            search.narrow(bins, node.corners);
        }
    }
}
