//! Where a unit's elements of one operand lie, without the axes of extent 1.

use crate::layout::Layout;
use crate::local_box::{LocalAxis, LocalBox};

/// What a zip knows of one operand.
#[derive(Clone, Debug)]
pub struct Geometry {
    pub(super) local: LocalBox,
    /// The range's axes that a zip walks. There is at least one.
    pub(super) walked: Vec<usize>,
    /// The range's extent on each of these.
    pub(super) shape: Vec<usize>,
    /// The positions along each that this unit holds, as indices from 0. Empty if it holds no
    /// element.
    pub(super) positions: Vec<LocalAxis>,
}

impl Geometry {
    /// Local.
    pub fn of(layout: &dyn Layout) -> Self {
        let (local, shape) = (layout.local_box(), layout.shape());
        let mut walked = Vec::from_iter((0..shape.len()).filter(|&axis| shape[axis] != 1));
        walked.extend(walked.is_empty().then_some(0));
        let positions = walked
            .iter()
            .filter(|_| layout.local_len() > 0)
            .map(|&axis| {
                let (own, step) = (local.axes[axis], layout.steps()[axis]);
                let rise = if own.len > 1 { own.step / step } else { 1 };
                LocalAxis {
                    first: (own.first - layout.origin()[axis]) / step,
                    step: rise,
                    stride: 0,
                    ..own
                }
            });
        Self {
            shape: walked.iter().map(|&axis| shape[axis]).collect(),
            positions: positions.collect(),
            walked,
            local,
        }
    }

    /// This unit's places on each walked axis, or nothing if it holds no element.
    pub(super) fn local_shape(&self) -> Vec<usize> {
        self.positions.iter().map(|axis| axis.len).collect()
    }
}
