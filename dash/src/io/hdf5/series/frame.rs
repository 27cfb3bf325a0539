//! What one frame is to hold.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use dart::{Context, Error, ErrorKind, Result};
use dash_algorithms::GlobalRange;
use dash_algorithms::internal::DescriptorExt;

use super::cell::CellShape;
use super::geometry::Geometry;
use super::history::{Notes, Stored, Summary};
use super::layout::{CONNECTIVITY, NODES, NOTE_PREFIX, POSITION, STEP, TIME};
use super::{scene, xdmf};
use crate::io::elements::Elements;
use crate::io::hdf5::attribute::{Attribute, Attributes};
use crate::io::hdf5::dataset::StorageOptions;
use crate::io::types::{ElementType, Storable};

/// The fields and attributes of one step, for [`Series::append`](super::Series::append). Its
/// methods are local.
///
/// It borrows the fields and copies nothing. All units must make the same frame. A name may hold
/// any text but `/`, `:` and control characters, with no blank at either end. A field's path tells
/// where it lies:
///
/// | Field | Has a value for each |
/// |---|---|
/// | `"heat"` | point of a regular grid |
/// | `"atoms/mass"` | of the [`particles`](Self::particles) `"atoms"` |
/// | `"wing/nodes/speed"`, `"wing/cells/stress"` | node or cell of the [`mesh`](Self::mesh) `"wing"` |
///
/// ```
/// use dash::io::{CellShape, Frame, Series};
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("run.h5");
/// dash::run_in_process(2, |ctx| {
///     let mut nodes = dash::Array::<[f64; 2]>::new(ctx.team(), "nodes", 5)?;
///     let mut cells = dash::Array::<[usize; 2]>::new(ctx.team(), "cells", 4)?;
///     let strain = dash::Array::<f64>::new(ctx.team(), "strain", 4)?;
///     dash::generate(ctx, &mut nodes, |i| [i as f64, 0.0])?;
///     dash::generate(ctx, &mut cells, |i| [i, i + 1])?;
///
///     let frame = Frame::new(0, 0.0)
///         .mesh("rod", &nodes, CellShape::Line, &cells)
///         .field("rod/cells/strain", &strain);
///     Series::new(&path).append(ctx, frame)
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Frame<'a> {
    pub(in crate::io) labels: Labels,
    /// The datasets, by their paths from the frame's group.
    pub(in crate::io) fields: Vec<(String, Elements<'a>)>,
}

#[derive(Clone, Default)]
pub(in crate::io) struct Labels {
    pub(super) step: u64,
    pub(super) time: f64,
    pub(super) of_frame: Attributes,
    pub(super) of_fields: BTreeMap<String, Attributes>,
    geometries: BTreeMap<String, Geometry>,
    pub(super) meshes: BTreeMap<String, CellShape>,
}

impl<'a> Frame<'a> {
    /// A frame with no fields yet. The `step` names it, and viewers show the `time`.
    pub fn new(step: u64, time: f64) -> Self {
        Self {
            labels: Labels {
                step,
                time,
                ..Labels::default()
            },
            fields: Vec::new(),
        }
    }

    /// Adds an array, a view, a padded array or a list.
    pub fn field(
        mut self,
        name: impl Into<String>,
        range: &'a impl GlobalRange<Item: Storable>,
    ) -> Self {
        self.fields.push((name.into(), Elements::of(range)));
        self
    }

    /// As [`Self::field`], stored as `S` by the rules of
    /// [`Hdf5::converted`](crate::io::Hdf5::converted).
    pub fn field_as<S: Storable>(
        mut self,
        name: impl Into<String>,
        range: &'a impl GlobalRange<Item: Storable>,
    ) -> Self {
        self.fields.push((
            name.into(),
            Elements::of(range).stored_as(Some(&ElementType::of::<S>())),
        ));
        self
    }

    /// Adds particles, whose number may differ from frame to frame.
    ///
    /// `range` holds their positions, as two or three numbers with x first, which become the field
    /// `NAME/position`. Or it holds [records](crate::record) with a field `position`, or with
    /// fields `x`, `y` and perhaps `z`. Each field of the record then becomes a field `NAME/FIELD`
    /// of the frame.
    pub fn particles(
        mut self,
        name: impl Into<String>,
        range: &'a impl GlobalRange<Item: Storable>,
    ) -> Self {
        let name = name.into();
        let elements = Elements::of(range);
        let members = elements
            .members()
            .unwrap_or_else(|| vec![(POSITION.into(), elements)]);
        for (member, elements) in members {
            self.fields.push((format!("{name}/{member}"), elements));
        }
        self
    }

    /// Adds an unstructured mesh. Each of `nodes` is a position, as two or three numbers with x
    /// first. Each of `cells` lists the indices of its nodes.
    ///
    /// Give it to every frame that has fields on it. The file stores the nodes and the cells once,
    /// and again only if they change. They are the fields `NAME/nodes/position` and
    /// `NAME/connectivity`.
    pub fn mesh(
        mut self,
        name: impl Into<String>,
        nodes: &'a impl GlobalRange<Item: Storable>,
        shape: CellShape,
        cells: &'a impl GlobalRange<Item: Storable>,
    ) -> Self {
        let name = name.into();
        self.fields
            .push((format!("{name}/{NODES}/{POSITION}"), Elements::of(nodes)));
        self.fields
            .push((format!("{name}/{CONNECTIVITY}"), Elements::of(cells)));
        self.labels.meshes.insert(name, shape);
        self
    }

    /// As [`Series::geometry`](super::Series::geometry), for the array of one field, such as a
    /// staggered one. If the field has more than `N` axes, the others are its components.
    pub fn field_geometry<const N: usize>(
        mut self,
        field: impl Into<String>,
        origin: [f64; N],
        spacing: [f64; N],
    ) -> Self {
        self.labels.geometries.insert(
            field.into(),
            Geometry {
                origin: origin.into(),
                spacing: spacing.into(),
            },
        );
        self
    }

    /// Adds an attribute to the frame. `step` and `time` are taken.
    pub fn attribute(mut self, name: impl Into<String>, value: impl Into<Attribute>) -> Self {
        self.labels.of_frame.insert(name, value);
        self
    }

    /// Adds an attribute to one of the frame's fields. Names that start with `dash_` are taken.
    pub fn field_attribute(
        mut self,
        field: impl Into<String>,
        name: impl Into<String>,
        value: impl Into<Attribute>,
    ) -> Self {
        self.labels
            .of_fields
            .entry(field.into())
            .or_default()
            .insert(name, value);
        self
    }

    /// Equal on units that mean the same frame.
    pub(super) fn fingerprint(&self) -> u64 {
        let Labels {
            step,
            time,
            of_frame,
            of_fields,
            geometries,
            meshes,
        } = &self.labels;
        let fields = Vec::from_iter(
            self.fields
                .iter()
                .map(|(name, elements)| (name, elements.fingerprint())),
        );
        dart::fingerprint(&(
            step,
            time.to_bits(),
            of_frame,
            of_fields,
            geometries,
            meshes,
            fields,
        ))
    }

    /// What the file will say of it, as far as that does not depend on the elements.
    pub(super) fn summary(&self, of_series: &Geometry) -> Summary {
        let mut fields = BTreeMap::new();
        for (path, elements) in &self.fields {
            let notes = match path.split_once('/') {
                None => Notes {
                    geometry: self.geometry_of(path, elements, of_series),
                    ..Notes::default()
                },
                Some((mesh, CONNECTIVITY)) => Notes {
                    cell_shape: self.labels.meshes.get(mesh).copied(),
                    ..Notes::default()
                },
                Some(_) => Notes::default(),
            };
            fields.insert(
                path.clone(),
                Stored {
                    info: elements.info(),
                    notes,
                },
            );
        }
        Summary {
            time: self.labels.time,
            fields,
        }
    }

    /// `None` if the field has more axes in space than viewers do.
    fn geometry_of(
        &self,
        name: &str,
        elements: &Elements<'_>,
        of_series: &Geometry,
    ) -> Option<Geometry> {
        let view = elements.about.layout();
        let of_array = self
            .labels
            .geometries
            .get(name)
            .cloned()
            .unwrap_or_else(|| {
                let has_field =
                    |shape: &[usize]| self.fields.iter().any(|(_, other)| other.shape() == shape);
                // Components are an element's own axes, or else a whole last axis.
                let is_cut = view.origin().last() != Some(&0) || view.steps().last() != Some(&1);
                let rank = match elements.element.axes.is_empty() && !is_cut {
                    true => of_series.axes_in_space(view.shape(), has_field),
                    false => view.shape().len(),
                };
                of_series.with_rank(rank)
            });
        (1..=3)
            .contains(&of_array.rank())
            .then(|| of_array.of_view(view))
    }

    pub(super) fn check(&self, ctx: &Context, storage: &StorageOptions) -> Result<()> {
        let Labels {
            step,
            of_frame,
            of_fields,
            ..
        } = &self.labels;
        let refusal = |flaw| {
            Error::new(
                ErrorKind::InvalidArgument,
                format!("the frame of step {step} {flaw}."),
            )
        };
        self.check_names().map_err(refusal)?;
        for (name, elements) in &self.fields {
            storage.check(ctx, elements, &format!("field {name:?}"))?;
        }
        self.check_labels().map_err(refusal)?;
        for group in scene::groups(&self.summary(&Geometry::default())) {
            group.map_err(refusal)?;
        }
        of_fields
            .values()
            .chain([of_frame])
            .try_for_each(Attributes::check)
    }

    /// The error continues a sentence about the frame.
    fn check_names(&self) -> std::result::Result<(), String> {
        let is_usable = |name: &str| !["", "."].contains(&name) && xdmf::can_refer_to(name);
        let cure = "Use a name without '/', ':', control characters and blanks at its ends";
        if let Some(name) = self.labels.meshes.keys().find(|name| name.contains('/')) {
            return Err(format!("cannot have a mesh {name:?}. {cure}"));
        }
        for (number, (path, _)) in self.fields.iter().enumerate() {
            if !path.split('/').all(is_usable) {
                return Err(format!("cannot have a field {path:?}. {cure}"));
            }
            if self.fields[..number].iter().any(|(other, _)| other == path) {
                return Err(format!("has two fields named {path:?}. Rename one"));
            }
        }
        Ok(())
    }

    /// The error continues a sentence about the frame.
    fn check_labels(&self) -> std::result::Result<(), String> {
        let Labels {
            time,
            of_frame,
            of_fields,
            geometries,
            ..
        } = &self.labels;
        let field = |name: &String| {
            self.fields
                .iter()
                .find(|(other, _)| other == name)
                .map(|(_, elements)| elements)
        };
        if !time.is_finite() {
            return Err(format!("has the time {time}. Give it a finite one"));
        }
        if let Some(name) = [STEP, TIME]
            .into_iter()
            .find(|name| of_frame.get(name).is_some())
        {
            return Err(format!(
                "has an attribute {name:?}, which `Frame::new` sets. Rename it"
            ));
        }
        for (name, attributes) in of_fields {
            if field(name).is_none() {
                return Err(format!(
                    "has attributes for {name:?}, which is none of its fields. Add that field"
                ));
            }
            if let Some((taken, _)) = attributes
                .iter()
                .find(|(name, _)| name.starts_with(NOTE_PREFIX))
            {
                return Err(format!(
                    "cannot give {name:?} an attribute {taken:?}. Start its name otherwise"
                ));
            }
        }
        for (name, geometry) in geometries {
            let Some(elements) = field(name).filter(|_| !name.contains('/')) else {
                return Err(format!(
                    "has a geometry for {name:?}, which is none of its fields on a grid. Add that \
                     field"
                ));
            };
            let most = elements.about.layout().shape().len().min(3);
            if !geometry.is_valid() || !(1..=most).contains(&geometry.rank()) {
                let cure = format!("Use finite numbers for 1 to {most} axes, and spacings above 0");
                return Err(format!("cannot give {name:?} the {geometry}. {cure}"));
            }
        }
        Ok(())
    }
}

impl Display for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Labels {
            step,
            time,
            of_frame,
            of_fields,
            geometries,
            meshes,
        } = &self.labels;
        write!(f, "step {step} at time {time:?}")?;
        for (name, elements) in &self.fields {
            write!(f, ", {name} = {elements}")?;
            if let Some(attributes) = of_fields.get(name) {
                write!(f, " {attributes}")?;
            }
            if let Some(geometry) = geometries.get(name) {
                write!(f, " with {geometry}")?;
            }
        }
        for (name, shape) in meshes {
            write!(f, ", {name} = a mesh of the shape {shape:?}")?;
        }
        if of_frame.is_empty() {
            Ok(())
        } else {
            write!(f, ", {of_frame}")
        }
    }
}

impl fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Frame({self})")
    }
}
