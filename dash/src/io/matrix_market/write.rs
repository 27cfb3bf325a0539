//! Writing entries. Each unit formats its own twice: once to learn where they go, and once to put
//! them there.
//!
//! A gzip file may consist of many members, which readers join. So each unit compresses its own
//! buffers.

use std::fmt::Write as _;
use std::io::Write as _;

use bytemuck::bytes_of;
use dart::internal::files;
use dart::{Context, Error, ErrorKind, Result, fingerprint};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::{MatrixMarket, MatrixValue};
use crate::SparseMatrix;
use crate::io::draft::Draft;
use crate::io::failure::cannot;
use crate::io::original::Original;
use crate::io::raw::RawWriter;
use crate::io::{agree, pages, same_file};

const BUFFER_BYTES: usize = 1 << 20;
/// Higher levels take several times as long on digits, and gain little.
const GZIP_LEVEL: u32 = 3;
/// Readers would expect these to be compressed in a way that is not written.
const OTHER_EXTENSIONS: [&str; 4] = ["bz2", "xz", "zip", "zst"];

#[track_caller]
pub(super) fn matrix<T: MatrixValue>(
    ctx: &Context,
    file: &MatrixMarket,
    matrix: &SparseMatrix<T>,
) -> Result<()> {
    let (path, [rows, columns]) = (&file.path, matrix.shape());
    if file.is_symmetric && !(rows == columns && is_symmetric(ctx, matrix, file.is_pattern)?) {
        let message = format!(
            "cannot write {path:?}: matrix {} is not symmetric. Leave that option out.",
            matrix.id()
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let has_extension = |extension: &&str| {
        path.extension()
            .is_some_and(|it| it.eq_ignore_ascii_case(extension))
    };
    if let Some(extension) = OTHER_EXTENSIONS.into_iter().find(has_extension) {
        let message = format!(
            "cannot write {path:?}: .{extension} files are not written. Use .mtx or .mtx.gz."
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let me = ctx.team().unit();
    let triplets = matrix
        .local_triplets()
        .filter(|&(row, column, _)| !file.is_symmetric || column <= row);
    let entries = ctx.all_reduce(triplets.clone().count(), |a, b| a + b)?;
    let field = if file.is_pattern { "pattern" } else { T::FIELD };
    let symmetry = if file.is_symmetric {
        "symmetric"
    } else {
        "general"
    };
    let header = format!(
        "%%MatrixMarket matrix coordinate {field} {symmetry}\n{rows} {columns} {entries}\n"
    );
    let encoder = Encoder {
        header: if me == 0 { &header } else { "" },
        is_pattern: file.is_pattern,
        is_gzip: has_extension(&"gz"),
    };

    let mut own_len = 0;
    encoder.encode(triplets.clone(), |bytes| {
        own_len += bytes.len() as u64;
        Ok(())
    })?;
    let mut starts = Vec::new();
    let mut end = 0;
    for len in ctx.all_gather(own_len)? {
        starts.push(end);
        end += len;
    }
    let draft = Draft::new(ctx, path)?;
    agree::first(ctx, || {
        let file = draft
            .create(Original::hold(draft.target())?.as_ref())
            .map_err(cannot("write", path))?;
        files::reserve(&file, 0..end)
            .and_then(|()| files::close(file))
            .map(|()| 0)
            .map_err(cannot("write", path))
    })?;
    same_file::check_witness(ctx, draft.path(), path)?;
    let ((head_len, earlier), mut head, mut position) =
        (pages::shared_head(&starts, me), Vec::new(), starts[me]);
    let written = RawWriter::open(draft.path(), path, None).and_then(|mut writer| {
        let put = |bytes: &[u8]| {
            let (shared, own) = bytes.split_at(bytes.len().min(head_len - head.len()));
            head.extend_from_slice(shared);
            position += bytes.len() as u64;
            writer.write_at(position - own.len() as u64, own)
        };
        encoder.encode(triplets, put).map(|()| writer)
    });
    let mut writer = agree::all(ctx, written)?;
    let heads = ctx.all_to_all_sparse::<u8>(&Vec::from_iter(
        (!head.is_empty()).then_some((earlier, head)),
    ))?;
    let written = heads
        .iter()
        .try_for_each(|(unit, head)| writer.write_at(starts[*unit], head));
    agree::all(ctx, written.and_then(|()| writer.finish(file.durable)))?;
    agree::first(ctx, || {
        draft
            .publish(Original::hold(draft.target())?, file.durable)
            .map(|()| 0)
    })
    .map(drop)
}

/// Makes one unit's part of the file.
struct Encoder<'a> {
    header: &'a str,
    is_pattern: bool,
    is_gzip: bool,
}

impl Encoder<'_> {
    /// Hands `sink` the bytes, a buffer at a time.
    fn encode<T: MatrixValue>(
        &self,
        triplets: impl Iterator<Item = (usize, usize, T)>,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut flush = |text: &str| {
            if self.is_gzip {
                sink(&gzip(text))
            } else {
                sink(text.as_bytes())
            }
        };
        let mut text = self.header.to_owned();
        for (row, column, value) in triplets {
            let _ = write!(text, "{} {}", row + 1, column + 1);
            if !self.is_pattern {
                text.push(' ');
                value.print(&mut text);
            }
            text.push('\n');
            if text.len() >= BUFFER_BYTES {
                flush(&text)?;
                text.clear();
            }
        }
        if text.is_empty() {
            Ok(())
        } else {
            flush(&text)
        }
    }
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(GZIP_LEVEL));
    encoder
        .write_all(text.as_bytes())
        .and_then(|()| encoder.finish())
        .expect("a `Vec` takes any bytes")
}

/// Sums hash(entry) - hash(transposed entry), which is 0 for a symmetric matrix. So units need not
/// exchange entries.
#[track_caller]
fn is_symmetric<T: MatrixValue>(
    ctx: &Context,
    matrix: &SparseMatrix<T>,
    ignores_values: bool,
) -> Result<bool> {
    let hash = |(row, column, value): (usize, usize, T)| {
        // The sum turns -0.0 into 0.0, in either part of a complex number.
        let value = value + T::zero();
        let value = if ignores_values {
            &[]
        } else {
            bytes_of(&value)
        };
        fingerprint(&(row, column, value)).wrapping_sub(fingerprint(&(column, row, value)))
    };
    // A stored zero needs no mirror image.
    let entries = matrix
        .local_triplets()
        .filter(|(.., value)| ignores_values || !value.is_zero());
    Ok(ctx.all_reduce(
        entries.map(hash).fold(0, u64::wrapping_add),
        u64::wrapping_add,
    )? == 0)
}
