//! The shapes of a mesh's cells.

/// The shape of all cells of a mesh, for [`Frame::mesh`](super::Frame::mesh).
///
/// A cell lists its nodes in VTK's order. Their number tells whether it is linear or quadratic.
///
/// ```
/// use dash::io::{CellShape, Frame};
///
/// fn frame<'a>(nodes: &'a dash::Array<[f64; 2]>, cells: &'a dash::Array<[u32; 3]>) -> Frame<'a> {
///     Frame::new(0, 0.0).mesh("plate", nodes, CellShape::Triangle, cells)
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CellShape {
    /// With 2 or 3 nodes.
    Line,
    /// With 3 or 6 nodes.
    Triangle,
    /// With 4, 8 or 9 nodes.
    Quadrilateral,
    /// With 4 or 10 nodes.
    Tetrahedron,
    /// With 5 or 13 nodes.
    Pyramid,
    /// With 6, 15 or 18 nodes.
    Wedge,
    /// With 8, 20 or 27 nodes.
    Hexahedron,
}

impl CellShape {
    const ALL: [Self; 7] = [
        Self::Line,
        Self::Triangle,
        Self::Quadrilateral,
        Self::Tetrahedron,
        Self::Pyramid,
        Self::Wedge,
        Self::Hexahedron,
    ];

    /// Its name in a file.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Line => "line",
            Self::Triangle => "triangle",
            Self::Quadrilateral => "quadrilateral",
            Self::Tetrahedron => "tetrahedron",
            Self::Pyramid => "pyramid",
            Self::Wedge => "wedge",
            Self::Hexahedron => "hexahedron",
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|shape| shape.name() == name)
    }

    /// Each number of nodes that it may have, with XDMF's name for that cell.
    pub(super) fn topologies(self) -> &'static [(usize, &'static str)] {
        match self {
            Self::Line => &[(2, "Polyline"), (3, "Edge_3")],
            Self::Triangle => &[(3, "Triangle"), (6, "Triangle_6")],
            Self::Quadrilateral => &[
                (4, "Quadrilateral"),
                (8, "Quadrilateral_8"),
                (9, "Quadrilateral_9"),
            ],
            Self::Tetrahedron => &[(4, "Tetrahedron"), (10, "Tetrahedron_10")],
            Self::Pyramid => &[(5, "Pyramid"), (13, "Pyramid_13")],
            Self::Wedge => &[(6, "Wedge"), (15, "Wedge_15"), (18, "Wedge_18")],
            Self::Hexahedron => &[
                (8, "Hexahedron"),
                (20, "Hexahedron_20"),
                (27, "Hexahedron_27"),
            ],
        }
    }
}
