//! The XML of an XDMF file, in the forms that VTK's reader gets right.

use crate::io::hdf5::series::geometry::GridAxis;
use crate::io::hdf5::series::history::Summary;
use crate::io::hdf5::series::layout::{Contents, axis_path, frame_path};
use crate::io::hdf5::series::scene::{self, OnGrid, Points, SceneItem, Unstructured};
use crate::io::types::StoredNumber;

const PROLOGUE: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<Xdmf Version=\"2.0\">\n";
const OPENING: &str =
    "<Domain>\n<Grid Name=\"frames\" GridType=\"Collection\" CollectionType=\"Temporal\">\n";
pub(super) const TAIL: &str = "</Grid>\n</Domain>\n</Xdmf>\n";
/// VTK crashes on a temporal collection without members.
pub(super) const NO_FRAMES: &str =
    "<Grid Name=\"frame\" GridType=\"Collection\" CollectionType=\"Spatial\"/>\n";
const AS_F64: &str = "NumberType=\"Float\" Precision=\"8\"";

const FRAME: &str = "<Grid Name=\"frame\" GridType=\"Collection\" CollectionType=\"Spatial\">\n";

/// Whether a reference `FILE:DATASET` can hold `name`. Readers cut it at the colon and trim it, and
/// XML has no escape for most control characters.
pub(in crate::io::hdf5::series) fn can_refer_to(name: &str) -> bool {
    name.trim() == name
        && !name.contains(|it: char| it.is_control() || [':', '\u{fffe}', '\u{ffff}'].contains(&it))
}

/// The text for the series whose file has the name `series`.
#[derive(Debug)]
pub(super) struct XdmfText {
    pub series: String,
}

impl XdmfText {
    pub fn head(&self) -> String {
        let warning = "<!-- DASH replaces this file for as long as it has the next line. -->\n";
        format!("{PROLOGUE}{warning}{}\n{OPENING}", self.signature())
    }

    fn signature(&self) -> String {
        format!(
            "<Information Name=\"dash_series\" Value=\"{}\"/>",
            escaped(&self.series)
        )
    }

    /// Whether a file that begins with `start` was written for this series.
    pub fn is_own(&self, start: &str) -> bool {
        // Beside format 1 it has no signature, and starts no frame as today's does.
        let frames = start
            .strip_prefix(PROLOGUE)
            .and_then(|rest| rest.strip_prefix(OPENING));
        let frames = frames.filter(|frames| !frames.starts_with(FRAME));
        let reference = format!(">{}:/frames/", escaped(&self.series));
        start.contains(&self.signature())
            || frames.is_some_and(|frames| frames == TAIL || frames.contains(&reference))
    }

    /// Every frame is a collection, even of one block or none: VTK takes the first frame's type and
    /// extent for all.
    pub fn frame(&self, step: u64, frame: &Summary, contents: &Contents) -> String {
        let blocks = TextBlocks {
            series: &self.series,
            step,
        };
        let mut text = FRAME.to_owned();
        text += &format!("<Time Value=\"{:?}\"/>\n", frame.time);
        for grid in scene::grids(frame, &contents.geometry) {
            text.extend(blocks.grid(&grid, contents));
        }
        for group in scene::groups(frame).iter().flatten() {
            text.extend(blocks.unstructured(group));
        }
        text + "</Grid>\n"
    }
}

/// The text for the parts of one frame. What cannot be shown gives `None`.
struct TextBlocks<'a> {
    series: &'a str,
    step: u64,
}

impl TextBlocks<'_> {
    fn grid(
        &self,
        OnGrid { grid, rank, fields }: &OnGrid<'_>,
        contents: &Contents,
    ) -> Option<String> {
        let extents = grid.axes().map(|axis| axis.len);
        let attributes = String::from_iter(
            fields
                .iter()
                .filter_map(|&it| self.attribute(it, "Node", &extents, *rank)),
        );
        if attributes.is_empty() {
            return None;
        }
        let has_lists = grid.needs_lists()
            && grid
                .axes()
                .iter()
                .all(|axis| contents.axes.contains(&axis_path(axis)));
        let (topology, geometry, items) = if has_lists {
            let list = |axis: GridAxis| self.dataset(&axis_path(&axis), AS_F64, &[axis.len]);
            (
                "3DRectMesh",
                "VXVYVZ",
                [grid.x, grid.y, grid.z].map(list).concat(),
            )
        } else {
            let origin = inline(grid.axes().map(|axis| axis.origin));
            let spacing = inline(grid.axes().map(|axis| axis.spacing));
            ("3DCoRectMesh", "ORIGIN_DXDYDZ", origin + &spacing)
        };
        let body = format!(
            "<Topology TopologyType=\"{topology}\" Dimensions=\"{}\"/>\n<Geometry \
             GeometryType=\"{geometry}\">{items}</Geometry>\n{attributes}",
            joined(&extents, " ")
        );
        Some(block(&joined(&extents[3 - rank..], "x"), &body))
    }

    fn unstructured(
        &self,
        Unstructured {
            name,
            points,
            cells,
        }: &Unstructured<'_>,
    ) -> Option<String> {
        let count = cells
            .as_ref()
            .map_or(points.count, |cells| cells.connectivity.shape()[0]);
        if count == 0 || points.count == 0 || !can_refer_to(name) {
            return None;
        }
        let mut body = match cells {
            None => {
                format!(
                    "<Topology TopologyType=\"Polyvertex\" NumberOfElements=\"{count}\" \
                     NodesPerElement=\"1\"/>\n"
                )
            }
            Some(cells) => format!(
                "<Topology TopologyType=\"{}\" NumberOfElements=\"{count}\" \
                 NodesPerElement=\"{}\">{}</Topology>\n",
                cells.topology,
                cells.connectivity.shape()[1],
                self.field(
                    cells.connectivity,
                    "NumberType=\"Int\" Precision=\"8\"",
                    cells.connectivity.shape()
                )
            ),
        };
        body += &self.positions(points);
        body.extend(
            points
                .fields
                .iter()
                .filter_map(|&field| self.attribute(field, "Node", &[points.count], 1)),
        );
        let on_cells = cells.iter().flat_map(|cells| &cells.fields);
        body.extend(on_cells.filter_map(|&field| self.attribute(field, "Cell", &[count], 1)));
        Some(block(name, &body))
    }

    fn positions(&self, points: &Points<'_>) -> String {
        let geometry = match &points.positions[..] {
            [all] if all.shape()[1] == 2 => "XY",
            [_] => "XYZ",
            [_, _] => "X_Y",
            _ => "X_Y_Z",
        };
        // The reader would convert every coordinate to the type of the first.
        let items = String::from_iter(
            points
                .positions
                .iter()
                .map(|&item| self.field(item, AS_F64, item.shape())),
        );
        format!("<Geometry GeometryType=\"{geometry}\">{items}</Geometry>\n")
    }

    /// The first `rank` axes of `field` become `extents`. The others hold its components.
    fn attribute(
        &self,
        field: SceneItem<'_>,
        center: &str,
        extents: &[usize],
        rank: usize,
    ) -> Option<String> {
        let components: usize = field.shape()[rank..].iter().product();
        let (kind, dimensions) = match components {
            1 => ("Scalar", extents.to_vec()),
            2 | 3 => ("Vector", [extents, &[components]].concat()),
            9 => ("Tensor", [extents, &[components]].concat()),
            // VTK takes all values of a "Matrix" for those of one point.
            _ => return None,
        };
        let item = self.field(field, &number_type(field)?, &dimensions);
        let name = escaped(field.name());
        can_refer_to(field.name()).then(|| {
            format!(
                "<Attribute Name=\"{name}\" AttributeType=\"{kind}\" \
                 Center=\"{center}\">{item}</Attribute>\n"
            )
        })
    }

    /// A mesh too is named by its path in this frame. For a path that it has read before, VTK
    /// reuses that frame's fields.
    fn field(&self, field: SceneItem<'_>, number_type: &str, dimensions: &[usize]) -> String {
        self.dataset(
            &format!("{}/{}", frame_path(self.step), field.path),
            number_type,
            dimensions,
        )
    }

    fn dataset(&self, path: &str, number_type: &str, dimensions: &[usize]) -> String {
        let place = escaped(&format!("{}:{path}", self.series));
        format!(
            "<DataItem Format=\"HDF\" {number_type} Dimensions=\"{}\">{place}</DataItem>",
            joined(dimensions, " ")
        )
    }
}

fn block(name: &str, body: &str) -> String {
    format!(
        "<Grid Name=\"{}\" GridType=\"Uniform\">\n{body}</Grid>\n",
        escaped(name)
    )
}

fn inline([z, y, x]: [f64; 3]) -> String {
    format!("<DataItem Format=\"XML\" {AS_F64} Dimensions=\"3\">{z:?} {y:?} {x:?}</DataItem>")
}

/// The type to which a reader is to convert the numbers.
fn number_type(field: SceneItem<'_>) -> Option<String> {
    let (name, bytes) = match field.number()? {
        StoredNumber::Bool | StoredNumber::I8 => ("Char", 1),
        StoredNumber::U8 => ("UChar", 1),
        // XDMF has no unsigned integer of 8 bytes, and a conversion clips what does not fit.
        StoredNumber::U64 if field.stored.notes.exceeds_i64 => ("Float", 8),
        StoredNumber::U64 => ("Int", 8),
        number @ (StoredNumber::I16 | StoredNumber::I32 | StoredNumber::I64) => {
            ("Int", number.bytes())
        }
        number @ (StoredNumber::U16 | StoredNumber::U32) => ("UInt", number.bytes()),
        StoredNumber::F16 | StoredNumber::F32 => ("Float", 4),
        StoredNumber::F64 => ("Float", 8),
        StoredNumber::C32 | StoredNumber::C64 => return None,
    };
    Some(format!("NumberType=\"{name}\" Precision=\"{bytes}\""))
}

fn joined(numbers: &[usize], separator: &str) -> String {
    Vec::from_iter(numbers.iter().map(usize::to_string)).join(separator)
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
