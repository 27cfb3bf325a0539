//! Writing entries. Each unit formats its own twice: once to learn where they go, and once to put them there.

use std::fmt::{Debug, Write};

use bytemuck::bytes_of;
use dart::{Context, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::{Element, is_integer};

use super::MatrixMarket;
use crate::SparseMatrix;
use crate::io::draft::Draft;
use crate::io::failure::cannot;
use crate::io::original::Original;
use crate::io::raw::RawWriter;
use crate::io::{agree, pages, same_file, sys};

const BUFFER_BYTES: usize = 1 << 20;

#[track_caller]
pub(super) fn matrix<T: Element + PartialEq + Debug>(
    ctx: &Context,
    file: &MatrixMarket,
    matrix: &SparseMatrix<T>,
) -> Result<()> {
    let (path, [rows, columns]) = (&file.path, matrix.shape());
    if file.is_symmetric && !(rows == columns && is_symmetric(ctx, matrix, file.is_pattern)?) {
        let message = format!("cannot write {path:?}: matrix {} is not symmetric. Leave that option out.", matrix.id());
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let triplets = matrix.local_triplets().filter(|&(row, column, _)| !file.is_symmetric || column <= row);
    let mut bytes = 0;
    format(triplets.clone(), file.is_pattern, |text| {
        bytes += text.len() as u64;
        Ok(())
    })?;
    let sizes = ctx.all_gather([triplets.clone().count() as u64, bytes])?;
    let entries: u64 = sizes.iter().map(|[entries, _]| entries).sum();

    let field = if file.is_pattern {
        "pattern"
    } else if is_integer::<T>() {
        "integer"
    } else {
        "real"
    };
    let symmetry = if file.is_symmetric { "symmetric" } else { "general" };
    let header = format!("%%MatrixMarket matrix coordinate {field} {symmetry}\n{rows} {columns} {entries}\n");
    // Unit 0's text begins with the header.
    let (me, mut starts, mut end) = (ctx.team().unit(), vec![0], header.len() as u64);
    starts.extend(sizes.iter().map(|[_, bytes]| {
        end += bytes;
        end
    }));
    let draft = Draft::new(ctx, path)?;
    agree::first(ctx, || {
        let file = draft.create(Original::hold(draft.target())?.as_ref()).map_err(cannot("write", path))?;
        sys::reserve(&file, 0..end).and_then(|()| sys::close(file)).map(|()| 0).map_err(cannot("write", path))
    })?;
    same_file::check_witness(ctx, draft.path(), path)?;
    let ((head_len, earlier), mut head, mut position) = (pages::shared_head(&starts, me), Vec::new(), starts[me]);
    let written = RawWriter::open(draft.path(), path, None).and_then(|mut writer| {
        let mut put = |text: &str| {
            let (shared, own) = text.as_bytes().split_at(text.len().min(head_len - head.len()));
            head.extend_from_slice(shared);
            position += text.len() as u64;
            writer.write_at(position - own.len() as u64, own)
        };
        put(if me == 0 { &header } else { "" })?;
        format(triplets, file.is_pattern, put).map(|()| writer)
    });
    let mut writer = agree::all(ctx, written)?;
    let heads = ctx.all_to_all_sparse::<u8>(&Vec::from_iter((!head.is_empty()).then_some((earlier, head))))?;
    let written = heads.iter().try_for_each(|(unit, head)| writer.write_at(starts[*unit], head));
    agree::all(ctx, written.and_then(|()| writer.finish(file.durable)))?;
    agree::first(ctx, || draft.publish(Original::hold(draft.target())?, file.durable).map(|()| 0)).map(drop)
}

/// Hands `sink` the lines, a buffer at a time.
fn format<T: Debug>(
    triplets: impl Iterator<Item = (usize, usize, T)>,
    is_pattern: bool,
    mut sink: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let mut text = String::new();
    for (row, column, value) in triplets {
        let (row, column) = (row + 1, column + 1);
        // `Debug` gives the fewest digits that read back exactly, and an exponent where `Display` gives hundreds.
        let _ = if is_pattern { writeln!(text, "{row} {column}") } else { writeln!(text, "{row} {column} {value:?}") };
        if text.len() >= BUFFER_BYTES {
            sink(&text)?;
            text.clear();
        }
    }
    sink(&text)
}

/// Sums hash(entry) - hash(transposed entry), which is 0 for a symmetric matrix. So units need not exchange entries.
#[track_caller]
fn is_symmetric<T: Element + PartialEq>(ctx: &Context, matrix: &SparseMatrix<T>, ignores_values: bool) -> Result<bool> {
    let hash = |(row, column, value): (usize, usize, T)| {
        let value = if ignores_values { &[] } else { bytes_of(&value) };
        fingerprint(&(row, column, value)).wrapping_sub(fingerprint(&(column, row, value)))
    };
    // A stored zero needs no mirror image.
    let entries = matrix.local_triplets().filter(|(.., value)| ignores_values || *value != T::zeroed());
    Ok(ctx.all_reduce(entries.map(hash).fold(0, u64::wrapping_add), u64::wrapping_add)? == 0)
}
