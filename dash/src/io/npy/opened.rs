//! A `.npy` file, or a member of an archive, that every unit has opened and found whole.

use std::fs::File;
use std::os::unix::fs::FileExt;

use dart::{Context, Result};

use super::Npy;
#[cfg(feature = "npz")]
use super::archive::{self, ArchiveMember};
use super::header::NpyHeader;
use crate::io::failure::cannot;
use crate::io::raw;
use crate::io::reading::Source;
use crate::io::same_file::{self, Copies};
use crate::io::transfer::FileAccess;

pub(super) struct OpenedNpy {
    file: File,
    pub header: NpyHeader,
    copies: Option<Copies>,
    #[cfg(feature = "npz")]
    member: Option<ArchiveMember>,
}

impl Npy<'_> {
    /// Collective.
    #[track_caller]
    pub(super) fn open(&self, ctx: &Context) -> Result<OpenedNpy> {
        let (path, name) = (&self.path, self.name());
        #[cfg(feature = "npz")]
        if let Some(member) = &self.member {
            let same_file::Opened {
                file,
                contents: (member, header),
                ..
            } = same_file::open(ctx, path, || {
                let file = raw::open(path)?.0;
                let member = ArchiveMember::find(&file, path, member)?;
                let bytes = member.open(&file).map_err(cannot("read", path))?;
                let header =
                    NpyHeader::decode(bytes, member.seal.len, &name, archive::unreadable(path))?;
                Ok((file, (member, header)))
            })?;
            // That includes the member's checksum, so copies need no other comparison.
            same_file::compare(ctx, path, &(&member, &header))?;
            return Ok(OpenedNpy {
                file,
                header,
                copies: None,
                member: Some(member),
            });
        }
        let same_file::Opened {
            file,
            contents: header,
            copies,
        } = same_file::open(ctx, path, || {
            let (file, len) = raw::open(path)?;
            NpyHeader::decode(&file, len, &name, cannot("read", path)).map(|header| (file, header))
        })?;
        same_file::compare(ctx, path, &header)?;
        Ok(OpenedNpy {
            file,
            header,
            copies,
            #[cfg(feature = "npz")]
            member: None,
        })
    }

    /// Collective.
    pub(super) fn source(&self, ctx: &Context) -> Result<Source<'_>> {
        let opened = self.open(ctx)?;
        let path = &self.path;
        let (
            file,
            NpyHeader {
                dtype,
                shape,
                fortran_order,
                offset,
            },
        ) = (opened.file, opened.header);
        // If at most one axis is longer than 1, both orders are the same.
        let is_column_major =
            fortran_order && shape.iter().filter(|&&extent| extent > 1).count() > 1;
        let source = |read, is_stream| Source {
            dtype,
            shape,
            copies: opened.copies,
            packing: None,
            access: FileAccess::Flat {
                read,
                is_column_major,
                is_stream,
            },
        };
        #[cfg(feature = "npz")]
        let offset = match opened.member {
            Some(member) if member.is_deflated => {
                let mut unpacker = None::<archive::Unpacker>;
                let mut read = move |at: u64, out: &mut [u8]| {
                    let reusable = unpacker.take().filter(|unpacker| unpacker.position <= at);
                    unpacker
                        .insert(reusable.map_or_else(|| member.open(&file), Ok)?)
                        .read_ahead(at, out)
                };
                return Ok(source(
                    Box::new(move |at, out| {
                        read(offset + at, out).map_err(archive::unreadable(path))
                    }),
                    true,
                ));
            }
            Some(member) => {
                self.verify(ctx, &file, &member)?;
                member.packed.start + offset
            }
            None => offset,
        };
        Ok(source(
            Box::new(move |at, out| {
                file.read_exact_at(out, offset + at)
                    .map_err(cannot("read", path))
            }),
            false,
        ))
    }

    /// Checks the CRC of an uncompressed member. That reads all of it, so it is skipped if only a
    /// part is wanted. Collective.
    #[cfg(feature = "npz")]
    fn verify(&self, ctx: &Context, file: &File, member: &ArchiveMember) -> Result<()> {
        if self.reading.part.is_some() {
            return Ok(());
        }
        let bytes = member.packed.start..member.packed.start + member.seal.len;
        let pacing = self.pacing.without_reports();
        let own = crate::io::checksum::of_share(
            ctx,
            (file, &self.path),
            bytes,
            (ctx.team().unit(), ctx.team().size()),
            &mut pacing.meter(0),
        )?;
        match ctx.all_reduce(own, |a, b| a ^ b)? == member.seal.crc {
            true => Ok(()),
            false => Err(archive::unreadable(&self.path)(std::io::Error::other(
                "its checksum is wrong",
            ))),
        }
    }
}
