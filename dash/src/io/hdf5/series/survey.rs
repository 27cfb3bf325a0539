//! What must be known of a frame's elements before it is stored.

use std::hash::BuildHasher;

use dart::internal::CallExt;
use dart::{Call, Context, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::internal::DescriptorExt;
use foldhash::quality::FixedState;

use super::frame::Frame;
use super::history::Summary;
use super::layout::{CONNECTIVITY, NODES, POSITION};
use crate::io::elements::Elements;
use crate::io::types::{ElementType, StoredNumber};

/// Elements are looked at in pieces of about this size, which stay in the cache.
const PIECE_BYTES: usize = 64 << 10;

/// For each field of a frame, the sum of its elements' hashes and its largest number. Each is 0
/// unless it is needed.
pub(super) struct Survey(Vec<[u64; 2]>);

#[derive(Clone, Copy, PartialEq)]
enum ArrayRole<'a> {
    Positions,
    /// Of the mesh with this name.
    Connectivity(&'a str),
    Unsigned64,
    Other,
}

fn role<'a>(frame: &Frame<'_>, path: &'a str, elements: &Elements<'_>) -> ArrayRole<'a> {
    match path
        .split_once('/')
        .filter(|(mesh, _)| frame.labels.meshes.contains_key(*mesh))
    {
        Some((mesh, CONNECTIVITY)) => ArrayRole::Connectivity(mesh),
        Some((_, place)) if place.split_once('/') == Some((NODES, POSITION)) => {
            ArrayRole::Positions
        }
        _ if elements.stored.dtype == StoredNumber::U64.into() => ArrayRole::Unsigned64,
        _ => ArrayRole::Other,
    }
}

impl Survey {
    /// Fails if a cell has a node that its mesh lacks, on which a viewer would crash. Collective.
    #[track_caller]
    pub fn of(ctx: &Context, frame: &Frame<'_>) -> Result<Self> {
        let roles = Vec::from_iter(
            frame
                .fields
                .iter()
                .map(|(path, elements)| role(frame, path, elements)),
        );
        let mut mine = Vec::new();
        for (role, (_, elements)) in roles.iter().zip(&frame.fields) {
            mine.push(match role {
                ArrayRole::Positions => [hash_sum(elements), 0],
                ArrayRole::Connectivity(_) => [hash_sum(elements), largest(elements)],
                ArrayRole::Unsigned64 => [0, largest(elements)],
                ArrayRole::Other => [0, 0],
            });
        }
        if roles.iter().all(|&role| role == ArrayRole::Other) {
            return Ok(Self(mine));
        }
        let all =
            Call::new("survey of a frame", &[]).reduce_vec(ctx, Ok(mine), |lower, upper| {
                lower
                    .iter()
                    .zip(upper)
                    .map(|(a, b)| [a[0].wrapping_add(b[0]), a[1].max(b[1])])
                    .collect()
            })?;
        for ((role, (_, elements)), &[_, largest]) in roles.iter().zip(&frame.fields).zip(&all) {
            if let ArrayRole::Connectivity(mesh) = role
                && elements.stored_bytes() > 0
            {
                check_nodes(frame, mesh, largest)?;
            }
        }
        Ok(Self(all))
    }

    pub fn add_notes(&self, frame: &Frame<'_>, summary: &mut Summary) {
        for ((path, elements), &[sum, largest]) in frame.fields.iter().zip(&self.0) {
            let stored = summary
                .fields
                .get_mut(path)
                .expect("it summarises this frame");
            match role(frame, path, elements) {
                ArrayRole::Positions | ArrayRole::Connectivity(_) => {
                    // Datasets that are stored once share their attributes too.
                    let attributes = frame.labels.of_fields.get(path);
                    stored.notes.digest = Some(fingerprint(&(
                        sum,
                        &stored.info,
                        stored.notes.cell_shape,
                        attributes,
                    )));
                }
                ArrayRole::Unsigned64 => stored.notes.exceeds_i64 = i64::try_from(largest).is_err(),
                ArrayRole::Other => {}
            }
        }
    }
}

fn check_nodes(frame: &Frame<'_>, mesh: &str, largest: u64) -> Result<()> {
    let positions = format!("{mesh}/{NODES}/{POSITION}");
    let (_, nodes) = frame
        .fields
        .iter()
        .find(|(path, _)| *path == positions)
        .expect("`Frame::mesh` adds both");
    let count = nodes.shape()[0];
    if largest < count as u64 {
        return Ok(());
    }
    let node = if largest == u64::MAX {
        "a negative node".into()
    } else {
        format!("the node {largest}")
    };
    let step = frame.labels.step;
    let message = format!(
        "in the frame of step {step}, a cell of the mesh {mesh:?} has {node}, but there are \
         {count} nodes. Number them from 0, over all units."
    );
    Err(Error::new(ErrorKind::InvalidArgument, message))
}

/// Shows `visit` this unit's elements piece by piece, with the rank of each piece's first.
fn for_each_piece(elements: &Elements<'_>, mut visit: impl FnMut(usize, &[u8])) {
    let len = elements.about.layout().local_len();
    let piece_len = (PIECE_BYTES / elements.element_bytes().max(1)).max(1);
    let mut buffer = Vec::new();
    for first in (0..len).step_by(piece_len) {
        visit(
            first,
            elements.piece(first..len.min(first + piece_len), &mut buffer),
        );
    }
}

/// Each element is hashed with its position, so the sum over all units does not depend on the
/// distribution.
fn hash_sum(elements: &Elements<'_>) -> u64 {
    let size = elements.element_bytes();
    let hasher = FixedState::default();
    let mut sum = 0u64;
    for_each_piece(elements, |first, bytes| {
        let runs = elements
            .about
            .layout()
            .runs(first..first + bytes.len() / size);
        let positions = runs.flat_map(|run| run.position..run.position + run.len);
        for element in positions.zip(bytes.chunks_exact(size)) {
            sum = sum.wrapping_add(hasher.hash_one(element));
        }
    });
    sum
}

/// A number that is no `u64` counts as the largest there is.
fn largest(elements: &Elements<'_>) -> u64 {
    let as_u64 = elements.clone().stored_as(Some(&ElementType::of::<u64>()));
    let Ok(conversion) = as_u64.conversion() else {
        return u64::MAX;
    };
    let mut buffer = Vec::new();
    let mut largest = 0;
    for_each_piece(elements, |_, bytes| {
        let numbers = conversion
            .apply(bytes, &mut buffer)
            .map(|bytes| bytes.as_chunks().0.iter().copied());
        largest = numbers.map_or(u64::MAX, |numbers| {
            numbers.map(u64::from_ne_bytes).fold(largest, u64::max)
        });
    });
    largest
}
