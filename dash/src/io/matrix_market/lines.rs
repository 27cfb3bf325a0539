//! A text file's lines, from some byte on.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use dart::Error;
use flate2::read::MultiGzDecoder;

use crate::io::failure::{cannot, malformed};

const LONGEST_LINE: usize = 1 << 20;
const BUFFER_BYTES: usize = 1 << 16;
/// So much of a bad line is quoted.
const QUOTED_CHARS: usize = 80;

pub(super) struct Lines<'a> {
    reader: Box<dyn BufRead + 'a>,
    line: Vec<u8>,
    /// The byte at which the next line starts.
    pub position: u64,
    /// The lines read so far.
    pub count: u64,
}

impl<'a> Lines<'a> {
    pub fn new(reader: impl BufRead + 'a) -> Self {
        Self {
            reader: Box::new(reader),
            line: Vec::new(),
            position: 0,
            count: 0,
        }
    }

    /// The lines that start at byte `start` or later.
    pub fn from_byte(file: &File, start: u64) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, file.try_clone()?);
        let mut position = reader.seek(SeekFrom::Start(start.saturating_sub(1)))?;
        if start > 0 {
            // Skip the line that began before `start`. If it is too long to skip, the unit that
            // reads it reports that.
            position += reader
                .by_ref()
                .take(LONGEST_LINE as u64 + 2)
                .skip_until(b'\n')? as u64;
        }
        Ok(Self {
            position,
            ..Self::new(reader)
        })
    }

    /// The lines of a file that is compressed with gzip, and has just been opened.
    pub fn unpacked(file: &File) -> io::Result<Self> {
        Ok(Self::new(BufReader::with_capacity(
            BUFFER_BYTES,
            MultiGzDecoder::new(file.try_clone()?),
        )))
    }

    /// Takes the next `bytes`, and the rest of the line in which they end. It is empty at the end
    /// of the text.
    pub fn take_block(&mut self, bytes: usize) -> io::Result<Vec<u8>> {
        let mut block = Vec::new();
        self.reader
            .by_ref()
            .take(bytes as u64)
            .read_to_end(&mut block)?;
        self.reader
            .by_ref()
            .take(LONGEST_LINE as u64 + 1)
            .read_until(b'\n', &mut block)?;
        Ok(block)
    }

    /// Moves on to the next line, if there is one.
    pub fn advance(&mut self) -> io::Result<bool> {
        self.line.clear();
        let len = self
            .reader
            .by_ref()
            .take(LONGEST_LINE as u64 + 1)
            .read_until(b'\n', &mut self.line)?;
        (self.position, self.count) = (self.position + len as u64, self.count + u64::from(len > 0));
        Ok(len > 0)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.line
    }

    /// The line's text, or `None` if it is blank or a comment.
    pub fn content(&self) -> Result<Option<Cow<'_, str>>, String> {
        if self.line.len() > LONGEST_LINE {
            return Err("it is longer than 1 MiB".into());
        }
        let line = self.line.trim_ascii();
        Ok((!matches!(line, [] | [b'%', ..])).then(|| String::from_utf8_lossy(line)))
    }

    /// The error for this line, if `earlier` lines come before those that were read here.
    pub fn refuse(&self, path: &Path, earlier: u64, flaw: impl Display) -> Error {
        let quote: String = String::from_utf8_lossy(self.line.trim_ascii())
            .chars()
            .take(QUOTED_CHARS)
            .collect();
        malformed(
            path,
            format_args!("has a bad line {}, {quote:?}: {flaw}", earlier + self.count),
        )
    }
}

/// For `map_err` on what [`Lines`] returns.
pub(super) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error + '_ {
    move |cause| match cause.raw_os_error() {
        Some(_) => cannot("read", path)(cause),
        None => malformed(
            path,
            format!("is a truncated or damaged gzip file: {cause}. Copy or make it again"),
        ),
    }
}
