//! Where the elements of a field on a regular grid lie in space.

use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};

use dash_algorithms::internal::Layout;

/// In the order of the array's axes. Both lists are empty if nothing is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Geometry {
    pub origin: Vec<f64>,
    pub spacing: Vec<f64>,
}

impl Hash for Geometry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for number in self.origin.iter().chain(&self.spacing) {
            number.to_bits().hash(state);
        }
    }
}

impl Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "origin {:?} and spacing {:?}", self.origin, self.spacing)
    }
}

impl Geometry {
    pub fn rank(&self) -> usize {
        self.origin.len()
    }

    pub fn is_valid(&self) -> bool {
        let are_finite = self
            .origin
            .iter()
            .chain(&self.spacing)
            .all(|number| number.is_finite());
        are_finite
            && self.origin.len() == self.spacing.len()
            && self.spacing.iter().all(|&step| step > 0.0)
    }

    /// This one if it has `rank` axes, and otherwise that of the indices themselves.
    pub fn with_rank(&self, rank: usize) -> Self {
        if self.rank() == rank {
            self.clone()
        } else {
            Self {
                origin: vec![0.0; rank],
                spacing: vec![1.0; rank],
            }
        }
    }

    /// From the geometry of an array, that of a view of it.
    pub fn of_view(mut self, view: &dyn Layout) -> Self {
        for axis in 0..self.rank() {
            self.origin[axis] += view.origin()[axis] as f64 * self.spacing[axis];
            self.spacing[axis] *= view.steps()[axis] as f64;
        }
        self
    }

    /// How many of the axes in `shape` lie in space, under the geometry of a series. The others are
    /// the components of a vector or a tensor. `has_field` tells whether the frame has another
    /// field of some shape.
    pub fn axes_in_space(&self, shape: &[usize], has_field: impl Fn(&[usize]) -> bool) -> usize {
        let rank = self.rank();
        match shape {
            _ if rank > 0 && matches!(shape.get(rank..), Some([] | [2] | [3] | [3, 3])) => rank,
            [_, _, _, 2 | 3] => 3,
            // Hardly any grid in three dimensions is two points wide.
            [_, _, 2] => 2,
            [_, _, 3] if has_field(&shape[..2]) => 2,
            _ => shape.len(),
        }
    }
}

/// Equally spaced points on a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct GridAxis {
    pub len: usize,
    pub origin: f64,
    pub spacing: f64,
}

impl GridAxis {
    pub fn point(&self, index: usize) -> f64 {
        self.origin + index as f64 * self.spacing
    }
}

/// A regular grid as viewers get it: always with three axes, since they put one with two in the y-z
/// plane.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SeriesGrid {
    pub z: GridAxis,
    pub y: GridAxis,
    pub x: GridAxis,
}

impl SeriesGrid {
    /// A list of points is stored for no longer an axis than this. It would rival the field itself.
    const LONGEST_LIST: usize = 1 << 20;

    /// On the first axes of `shape`. `None` if that has too few, or the geometry has not one to
    /// three.
    pub fn new(shape: &[usize], geometry: &Geometry) -> Option<Self> {
        let rank = geometry.rank();
        if !(1..=shape.len().min(3)).contains(&rank) {
            return None;
        }
        let from_end = |back: usize| match rank.checked_sub(back) {
            Some(axis) => GridAxis {
                len: shape[axis],
                origin: geometry.origin[axis],
                spacing: geometry.spacing[axis],
            },
            None => GridAxis {
                len: 1,
                origin: 0.0,
                spacing: 1.0,
            },
        };
        let mut grid = Self {
            z: from_end(3),
            y: from_end(2),
            x: from_end(1),
        };
        // One point has no spacing, and equal ones often spare the lists.
        if grid.z.len == 1 {
            grid.z.spacing = grid.x.spacing;
        } else if grid.x.len == 1 {
            grid.x.spacing = grid.z.spacing;
        }
        Some(grid)
    }

    pub fn axes(&self) -> [GridAxis; 3] {
        [self.z, self.y, self.x]
    }

    /// Whether the points of each axis are to be listed. VTK reads an origin and spacings with z
    /// first, and VisIt with x first, so those suffice only if the order makes no difference.
    pub fn needs_lists(&self) -> bool {
        let is_symmetric = self.z.origin == self.x.origin && self.z.spacing == self.x.spacing;
        !is_symmetric
            && self
                .axes()
                .iter()
                .all(|axis| axis.len <= Self::LONGEST_LIST)
    }
}
