//! The XDMF file, which tells ParaView and VisIt where a series has its frames. It can be rebuilt from the HDF5 file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use dart::Result;

use super::layout::{Contents, Geometry, Summary, frame_path};
use crate::io::draft::{Draft, fresh_token};
use crate::io::failure::cannot;
use crate::io::info::ArrayInfo;
use crate::io::original::Original;
use crate::io::sys;
use crate::io::types::{Dtype, Number};

const HEAD: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<Xdmf Version="2.0">
<Domain>
<Grid Name="frames" GridType="Collection" CollectionType="Temporal">
"#;
const TAIL: &str = "</Grid>\n</Domain>\n</Xdmf>\n";
pub(super) const EXTENSION: &str = "xdmf";

/// Whether a reference `FILE:DATASET` can hold `name`. Readers cut it at the colon and trim it, and XML has no escape for
/// most control characters.
pub(super) fn can_refer_to(name: &str) -> bool {
    name.trim() == name && !name.contains(|it: char| it.is_control() || [':', '\u{fffe}', '\u{ffff}'].contains(&it))
}

#[derive(Debug)]
pub(super) struct Xdmf {
    path: PathBuf,
    /// The name of the series' file, which lies beside it.
    series: String,
    /// The XDMF file's inode and length after our last write, to notice if someone else has changed it.
    written: Option<(u64, u64)>,
}

impl Xdmf {
    pub fn beside(series: &Path) -> Self {
        let name = series.file_name().unwrap_or_default().to_string_lossy();
        Self { path: series.with_extension(EXTENSION), series: name.into_owned(), written: None }
    }

    /// Replaces the file atomically.
    pub fn rewrite(&mut self, contents: &Contents) -> Result<()> {
        let draft = Draft::named(&self.path, fresh_token())?;
        let original = Original::hold(draft.target())?;
        let write = || {
            let mut file = io::BufWriter::new(draft.create(original.as_ref())?);
            let frames = contents.frames.iter().map(|(&step, frame)| self.grid(step, frame, &contents.geometry));
            let mut pieces = [HEAD.to_owned()].into_iter().chain(frames).chain([TAIL.to_owned()]);
            pieces.try_for_each(|piece| file.write_all(piece.as_bytes()))?;
            close(file.into_inner()?)
        };
        self.written = Some(write().map_err(cannot("write", &self.path))?);
        draft.publish(original, false)
    }

    /// Adds the last frame of `contents`, at a cost that does not depend on the others.
    pub fn extend(&mut self, contents: &Contents) -> Result<()> {
        // Appending fails if the user has removed or edited the file. `rewrite` mends that, and reports other errors.
        self.written = self.append(contents);
        if self.written.is_some() { Ok(()) } else { self.rewrite(contents) }
    }

    fn append(&self, contents: &Contents) -> Option<(u64, u64)> {
        let ((&step, frame), (inode, len)) = (contents.frames.last_key_value()?, self.written?);
        let file = File::options().write(true).open(&self.path).ok()?;
        file.metadata().ok().filter(|about| (about.ino(), about.len()) == (inode, len))?;
        let text = self.grid(step, frame, &contents.geometry) + TAIL;
        file.write_all_at(text.as_bytes(), len - TAIL.len() as u64).and_then(|()| close(file)).ok()
    }

    /// Fields of one shape share a grid. A frame with several is a collection of them.
    fn grid(&self, step: u64, frame: &Summary, geometry: &Geometry) -> String {
        let mut grids = BTreeMap::<&[usize], String>::new();
        for (name, info) in frame.fields.iter().filter(|(name, _)| can_refer_to(name)) {
            let Some((kind, number_type)) = viewable(info) else { continue };
            let (dimensions, place) =
                (in_three_axes(&info.shape, 1), format!("{}:{}/{name}", self.series, frame_path(step)));
            *grids.entry(&info.shape[..info.shape.len().min(3)]).or_default() += &format!(
                "<Attribute Name=\"{}\" AttributeType=\"{kind}\" Center=\"Node\">\
                 <DataItem Format=\"HDF\" {number_type} Dimensions=\"{dimensions}\">{}</DataItem></Attribute>\n",
                escaped(name),
                escaped(&place),
            );
        }
        let time = format!("<Time Value=\"{:?}\"/>\n", frame.time);
        let uniform = |shape: &[usize], attributes: &str, time: &str| {
            let item = |numbers: &[f64], default| {
                let numbers = in_three_axes(if numbers.len() == shape.len() { numbers } else { &[] }, default);
                format!(
                    "<DataItem Format=\"XML\" NumberType=\"Float\" Precision=\"8\" Dimensions=\"3\">{numbers}</DataItem>"
                )
            };
            let (origin, spacing) = (item(&geometry.origin, 0.0), item(&geometry.spacing, 1.0));
            let dimensions = in_three_axes(shape, 1);
            format!(
                "<Grid Name=\"{}\" GridType=\"Uniform\">\n{time}\
                 <Topology TopologyType=\"3DCoRectMesh\" Dimensions=\"{dimensions}\"/>\n\
                 <Geometry GeometryType=\"ORIGIN_DXDYDZ\">{origin}{spacing}</Geometry>\n{attributes}</Grid>\n",
                Vec::from_iter(shape.iter().map(usize::to_string)).join("x"),
            )
        };
        if grids.len() <= 1 {
            return grids.iter().map(|(shape, attributes)| uniform(shape, attributes, &time)).collect();
        }
        let all = String::from_iter(grids.iter().map(|(shape, attributes)| uniform(shape, attributes, "")));
        format!("<Grid Name=\"frame\" GridType=\"Collection\" CollectionType=\"Spatial\">\n{time}{all}</Grid>\n")
    }
}

fn close(file: File) -> io::Result<(u64, u64)> {
    let about = file.metadata()?;
    sys::close(file).map(|()| (about.ino(), about.len()))
}

/// A field's `AttributeType` and the XML attributes for its number type, or `None` if XDMF cannot describe the field.
fn viewable(info: &ArrayInfo) -> Option<(&'static str, String)> {
    let kind = match info.shape[..] {
        _ if info.shape.contains(&0) => return None,
        [_] | [_, _] | [_, _, _] => "Scalar",
        [_, _, _, 3] => "Vector",
        _ => return None,
    };
    let Dtype::Number { number, .. } = info.dtype else { return None };
    let name = match number {
        Number::I8 => "Char",
        Number::U8 => "UChar",
        Number::I16 | Number::I32 | Number::I64 => "Int",
        Number::U16 | Number::U32 | Number::U64 => "UInt",
        Number::F32 | Number::F64 => "Float",
        _ => return None,
    };
    Some((kind, format!("NumberType=\"{name}\" Precision=\"{}\"", number.bytes())))
}

/// Readers put a mesh with two axes in the y-z plane, so every mesh gets three.
fn in_three_axes<T: Copy + std::fmt::Debug>(numbers: &[T], default: T) -> String {
    let padded = std::iter::repeat_n(default, 3usize.saturating_sub(numbers.len())).chain(numbers.iter().copied());
    Vec::from_iter(padded.map(|number| format!("{number:?}"))).join(" ")
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
