//! What a viewer is to show of a frame: its fields, sorted onto grids, particles and meshes.

use std::collections::BTreeSet;

use super::geometry::{Geometry, SeriesGrid};
use super::history::{Stored, Summary};
use super::layout::{CELLS, CONNECTIVITY, NODES, POSITION};
use crate::io::types::{Dtype, StoredNumber};

/// One dataset of a frame.
#[derive(Clone, Copy)]
pub(super) struct SceneItem<'a> {
    /// From the frame's group.
    pub path: &'a str,
    pub stored: &'a Stored,
}

impl SceneItem<'_> {
    pub fn name(&self) -> &str {
        self.path
            .rsplit_once('/')
            .map_or(self.path, |(_, name)| name)
    }

    pub fn shape(&self) -> &[usize] {
        &self.stored.info.shape
    }

    /// `None` unless it holds real numbers.
    pub fn number(&self) -> Option<StoredNumber> {
        match self.stored.info.dtype {
            Dtype::Number { number, .. } if number.letter() != 'c' => Some(number),
            _ => None,
        }
    }
}

/// Fields that share a regular grid.
pub(super) struct OnGrid<'a> {
    pub grid: SeriesGrid,
    /// How many axes of the fields lie in space.
    pub rank: usize,
    pub fields: Vec<SceneItem<'a>>,
}

/// The grids that have points. `of_series` places the fields that the file does not.
pub(super) fn grids<'a>(frame: &'a Summary, of_series: &Geometry) -> Vec<OnGrid<'a>> {
    let mut grids = Vec::<OnGrid>::new();
    for item in items_in(frame, "") {
        let shape = item.shape();
        let geometry = item
            .stored
            .notes
            .geometry
            .clone()
            .unwrap_or_else(|| inherited(frame, shape, of_series));
        let Some(grid) = SeriesGrid::new(shape, &geometry).filter(|_| !shape.contains(&0)) else {
            continue;
        };
        let rank = geometry.rank();
        match grids
            .iter_mut()
            .find(|other| other.grid == grid && other.rank == rank)
        {
            Some(other) => other.fields.push(item),
            None => grids.push(OnGrid {
                grid,
                rank,
                fields: vec![item],
            }),
        }
    }
    grids
}

/// The geometry of a field of `shape` that has none of its own, as in format 1.
fn inherited(frame: &Summary, shape: &[usize], of_series: &Geometry) -> Geometry {
    let has_field = |wanted: &[usize]| items_in(frame, "").any(|other| other.shape() == wanted);
    of_series.with_rank(of_series.axes_in_space(shape, has_field))
}

/// The fields on grids that lie where `of_series` puts them, each with that geometry.
pub(super) fn placed_by_series(frame: &Summary, of_series: &Geometry) -> Vec<(String, Geometry)> {
    let unplaced = items_in(frame, "").filter(|item| item.stored.notes.geometry.is_none());
    unplaced
        .map(|item| {
            (
                item.path.to_owned(),
                inherited(frame, item.shape(), of_series),
            )
        })
        .collect()
}

/// Particles, or the nodes of a mesh.
pub(super) struct Points<'a> {
    pub count: usize,
    /// One dataset with a column for each coordinate, or a dataset for each.
    pub positions: Vec<SceneItem<'a>>,
    pub fields: Vec<SceneItem<'a>>,
}

pub(super) struct SceneCells<'a> {
    /// XDMF's name for them.
    pub topology: &'static str,
    pub connectivity: SceneItem<'a>,
    pub fields: Vec<SceneItem<'a>>,
}

/// Particles, or a mesh if it has cells.
pub(super) struct Unstructured<'a> {
    pub name: &'a str,
    pub points: Points<'a>,
    pub cells: Option<SceneCells<'a>>,
}

/// Each group of the frame, or what is wrong with it. That continues a sentence about the frame.
pub(super) fn groups(frame: &Summary) -> Vec<Result<Unstructured<'_>, String>> {
    let names = BTreeSet::from_iter(
        frame
            .fields
            .keys()
            .filter_map(|path| Some(path.split_once('/')?.0)),
    );
    names.into_iter().map(|name| group(frame, name)).collect()
}

fn group<'a>(frame: &'a Summary, name: &'a str) -> Result<Unstructured<'a>, String> {
    if frame.fields.contains_key(name) {
        return Err(format!(
            "has both a field and particles or a mesh named {name:?}. Rename one"
        ));
    }
    let connectivity = item(frame, &format!("{name}/{CONNECTIVITY}"))
        .filter(|it| it.stored.notes.cell_shape.is_some());
    let Some(connectivity) = connectivity else {
        check_places(frame, name, |place| !place.contains('/'))?;
        return Ok(Unstructured {
            name,
            points: points(frame, &format!("{name}/"))?,
            cells: None,
        });
    };
    check_places(frame, name, |place| match place.split_once('/') {
        Some((group, field)) => [NODES, CELLS].contains(&group) && !field.contains('/'),
        None => place == CONNECTIVITY,
    })?;
    let points = points(frame, &format!("{name}/{NODES}/"))?;
    Ok(Unstructured {
        name,
        points,
        cells: Some(cells(frame, name, connectivity)?),
    })
}

/// Checks the paths from the group `name` to its datasets.
fn check_places(
    frame: &Summary,
    name: &str,
    is_allowed: impl Fn(&str) -> bool,
) -> Result<(), String> {
    let prefix = format!("{name}/");
    let is_stray = |path: &&String| {
        path.strip_prefix(&prefix)
            .is_some_and(|place| !is_allowed(place))
    };
    match frame.fields.keys().find(is_stray) {
        None => Ok(()),
        Some(path) => Err(format!(
            "cannot have a field {path:?}. Use \"{name}/NAME\" beside `particles({name:?}, ..)`, \
             and \"{name}/{NODES}/NAME\" or \"{name}/{CELLS}/NAME\" beside `mesh({name:?}, ..)`"
        )),
    }
}

fn points<'a>(frame: &'a Summary, prefix: &str) -> Result<Points<'a>, String> {
    let find = |name| item(frame, &format!("{prefix}{name}"));
    let positions = match (find(POSITION), find("x"), find("y")) {
        (Some(all), ..) => vec![all],
        (None, Some(x), Some(y)) => [x, y].into_iter().chain(find("z")).collect(),
        _ => {
            let some = items_in(frame, prefix)
                .next()
                .map_or(prefix, |item| item.path);
            return Err(format!(
                "has a field {some:?}, but no positions for it. Give them with \
                 `Frame::particles`. A record needs a field `{POSITION}`, or fields `x` and `y`"
            ));
        }
    };
    for item in &positions {
        let has_its_shape = if positions.len() == 1 {
            matches!(item.shape(), [_, 2 | 3])
        } else {
            item.shape().len() == 1
        };
        if !has_its_shape || item.number().is_none() {
            let Stored { info, .. } = item.stored;
            return Err(format!(
                "cannot take positions from {:?}, which is {:?} of {}. Give each point two or \
                 three real numbers",
                item.path, info.shape, info.dtype
            ));
        }
    }
    let count = positions[0].shape()[0];
    let mut fields = with_rows(frame, prefix, count, "points")?;
    fields.retain(|field| positions.iter().all(|position| position.path != field.path));
    Ok(Points {
        count,
        positions,
        fields,
    })
}

fn cells<'a>(
    frame: &'a Summary,
    name: &str,
    connectivity: SceneItem<'a>,
) -> Result<SceneCells<'a>, String> {
    let shape = connectivity
        .stored
        .notes
        .cell_shape
        .expect("it is a mesh's");
    let has_integers = connectivity
        .number()
        .is_some_and(|number| ['i', 'u'].contains(&number.letter()));
    for &(nodes, topology) in shape.topologies() {
        if let &[count, columns] = connectivity.shape()
            && columns == nodes
            && has_integers
        {
            let fields = with_rows(frame, &format!("{name}/{CELLS}/"), count, "cells")?;
            return Ok(SceneCells {
                topology,
                connectivity,
                fields,
            });
        }
    }
    let Stored { info, .. } = connectivity.stored;
    let counts = Vec::from_iter(
        shape
            .topologies()
            .iter()
            .map(|(nodes, _)| nodes.to_string()),
    )
    .join(" or ");
    Err(format!(
        "cannot take the cells of the mesh {name:?} from {:?} of {}. Give each {} the {counts} \
         numbers of its nodes, as integers",
        info.shape,
        info.dtype,
        shape.name()
    ))
}

/// The datasets of a group, each of which must have a row for each of `count` `things`.
fn with_rows<'a>(
    frame: &'a Summary,
    prefix: &str,
    count: usize,
    things: &str,
) -> Result<Vec<SceneItem<'a>>, String> {
    let items = Vec::from_iter(items_in(frame, prefix));
    match items
        .iter()
        .find(|item| item.shape().first() != Some(&count))
    {
        None => Ok(items),
        Some(item) => Err(format!(
            "has a field {:?} of shape {:?} for {count} {things}. Give it one value for each",
            item.path,
            item.shape()
        )),
    }
}

fn item<'a>(frame: &'a Summary, path: &str) -> Option<SceneItem<'a>> {
    frame
        .fields
        .get_key_value(path)
        .map(|(path, stored)| SceneItem { path, stored })
}

/// The datasets that lie directly in a group. `prefix` is empty, or its path and a slash.
fn items_in<'a>(frame: &'a Summary, prefix: &str) -> impl Iterator<Item = SceneItem<'a>> {
    let items = frame
        .fields
        .iter()
        .map(|(path, stored)| SceneItem { path, stored });
    items.filter(move |item| {
        item.path
            .strip_prefix(prefix)
            .is_some_and(|name| !name.contains('/'))
    })
}
