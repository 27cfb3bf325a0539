//! A range's layout as a file sees it: an element such as `[f64; 3]` is three scalars along one
//! more axis.

use dart::{Call, Context, Result};
use dash_algorithms::internal::{Layout, LocalAxis, LocalBox};

use crate::io::strided::dense_strides;
use crate::io::types::ElementType;

/// Its positions, ranks and offsets are those of [`Layout`], but count scalars.
pub(in crate::io) struct ScalarLayout<'a> {
    elements: &'a dyn Layout,
    /// The number of scalars in an element.
    width: usize,
    shape: Vec<usize>,
}

impl<'a> ScalarLayout<'a> {
    pub fn new(elements: &'a dyn Layout, element: &ElementType) -> Self {
        Self {
            elements,
            width: element.width(),
            shape: element.shape_in_file(elements.shape()),
        }
    }

    /// Collective. It must come before `locate`.
    #[track_caller]
    pub fn learn_owners(&self, ctx: &Context) -> Result<()> {
        self.elements.learn_owners(ctx, &Call::new("survey", &[]))
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn len(&self) -> usize {
        self.elements.len() * self.width
    }

    pub fn local_len(&self) -> usize {
        self.elements.local_len() * self.width
    }

    /// The array's own index at `place` along `axis`.
    pub fn index(&self, axis: usize, place: usize) -> usize {
        match self.elements.origin().get(axis) {
            Some(origin) => origin + place * self.elements.steps()[axis],
            None => place,
        }
    }

    pub fn local_box(&self) -> LocalBox {
        let mut local = self.elements.local_box();
        local.offset *= self.width;
        for axis in &mut local.axes {
            axis.stride *= self.width;
        }
        let inner = &self.shape[self.elements.shape().len()..];
        for (&len, stride) in inner.iter().zip(dense_strides(inner)) {
            local.axes.push(LocalAxis {
                len,
                stride,
                step: 1,
                ..LocalAxis::default()
            });
        }
        local
    }

    /// The owner of `position`, and how many positions from there on are surely its own.
    pub fn locate(&self, position: usize) -> (usize, usize) {
        let (element, within) = self.split(position);
        let piece = self.elements.locate(element);
        (piece.unit, piece.len * self.width - within)
    }

    /// The position of this unit's scalar `rank`, and how many positions from there on are surely
    /// its own.
    pub fn run(&self, rank: usize) -> (usize, usize) {
        let (element, within) = self.split(rank);
        let run = self.elements.run(element);
        (
            run.position * self.width + within,
            run.len * self.width - within,
        )
    }

    /// How many of this unit's scalars come before `position`.
    pub fn rank_of(&self, position: usize) -> usize {
        let (element, within) = self.split(position);
        let before = self.elements.rank_of(element);
        let is_inside_own = within > 0 && self.elements.rank_of(element + 1) > before;
        before * self.width + if is_inside_own { within } else { 0 }
    }

    /// A cyclic array comes here for each element, so the usual width is spared the division.
    fn split(&self, scalars: usize) -> (usize, usize) {
        if self.width == 1 {
            (scalars, 0)
        } else {
            (scalars / self.width, scalars % self.width)
        }
    }
}
