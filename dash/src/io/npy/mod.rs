//! NumPy's `.npy` files, and the members of `.npz` files.

#[cfg(feature = "npz")]
mod archive;
pub(super) mod create;
mod descr;
mod header;
mod literal;
mod opened;

use std::path::{Path, PathBuf};

use dart::{AllocId, Arg, Call, Context, Error, ErrorKind, Result};
use dash_algorithms::{GlobalRange, GlobalRangeMut};

use self::create::{Assurance, create};
use super::agree;
use super::draft::Draft;
use super::elements::Elements;
use super::failure::cannot;
use super::info::ArrayInfo;
use super::original::Original;
use super::progress::{Pacing, pacing_options};
use super::reading::{ReadOptions, Reading, selection_options};
use super::types::{ElementType, Storable};
use crate::{Coordinates, NArray};

/// A NumPy `.npy` file. Making and configuring one is local and touches no file.
///
/// It reads versions 1 to 3, in either byte order and in C or Fortran order. Its elements are any
/// [`Storable`] type.
///
/// ```
/// use dash::io::Npy;
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("squares.npy");
/// dash::run_in_process(3, |ctx| {
///     let mut squares = dash::Array::<u64>::new(ctx.team(), "squares", 100)?;
///     dash::generate(ctx, &mut squares, |i| (i * i) as u64)?;
///     Npy::new(&path).write(ctx, &squares)?;
///
///     let again: dash::Array<u64> = Npy::new(&path).read(ctx, "again")?;
///     assert_eq!(dash::find(ctx, &again, 49)?, Some(7));
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "no file is touched until `read`, `write` or `info`"]
pub struct Npy<'a> {
    path: PathBuf,
    durable: bool,
    flattened: bool,
    member: Option<String>,
    reading: ReadOptions,
    stored: Option<ElementType>,
    pacing: Pacing<'a>,
}

impl<'a> Npy<'a> {
    /// The file at `path`, which all units must spell alike. Local.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::paced(path.as_ref().to_owned(), Pacing::default())
    }

    pub(super) fn paced(path: PathBuf, pacing: Pacing<'a>) -> Self {
        Self {
            path,
            durable: true,
            flattened: false,
            member: None,
            reading: ReadOptions::default(),
            stored: None,
            pacing,
        }
    }

    /// Whether a write waits until the new file is on the disk before it replaces the old one. On
    /// by default. Turn it off only for scratch files: the crash of a host can then lose both. All
    /// units must choose the same. Local.
    pub fn durable(mut self, durable: bool) -> Self {
        self.durable = durable;
        self
    }

    /// Reads the file as if it had one axis, with its elements in row-major order, as `numpy.ravel`
    /// has them. The axes of an element such as `[f64; 3]` stay. All units must choose the same.
    /// Local.
    pub fn flattened(mut self) -> Self {
        self.flattened = true;
        self
    }

    /// Reads the array `name` of a `.npz` file, as `numpy.savez` or `savez_compressed` makes it.
    /// Unit 0 alone unpacks a compressed one, up to the last element that is read. Writing is then
    /// refused. Needs the feature `npz`. Local.
    #[cfg(feature = "npz")]
    pub fn member(mut self, name: impl Into<String>) -> Self {
        self.member = Some(name.into());
        self
    }

    selection_options!();
    pacing_options!('a);

    /// The names of the arrays in a `.npz` file. Needs the feature `npz`. Collective.
    #[cfg(feature = "npz")]
    #[track_caller]
    pub fn list(&self, ctx: &Context) -> Result<Vec<String>> {
        let (path, name) = (&self.path, self.name());
        agree::begin(
            ctx,
            &Call::new("Npy::list", &[agree::arg("file", &name)]),
            Ok(()),
            || {
                let list = || {
                    super::raw::open(path)
                        .and_then(|(file, _)| archive::names(&file, path).map(|it| (file, it)))
                };
                let names = super::same_file::open(ctx, path, list)?.contents;
                super::same_file::compare(ctx, path, &names).map(|()| names)
            },
        )
    }

    /// The whole file's shape and element type. Collective.
    #[track_caller]
    pub fn info(&self, ctx: &Context) -> Result<ArrayInfo> {
        let name = self.name();
        agree::begin(
            ctx,
            &Call::new(
                "Npy::info",
                &[agree::arg("file", &name), self.flattened_arg()],
            ),
            Ok(()),
            || {
                let mut info = self.open(ctx)?.header.info();
                if self.flattened {
                    info.shape = vec![info.shape.iter().copied().fold(1, usize::saturating_mul)];
                }
                Ok(info)
            },
        )
    }

    /// Reads the file into a new array with the default distribution. Collective.
    #[track_caller]
    pub fn read<T: Storable, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        id: impl Into<AllocId>,
    ) -> Result<NArray<T, N, I>> {
        self.reading(ctx, "Npy::read").new_array(ctx, id.into())
    }

    /// Reads the file into an array of its shape and element type, with any distribution.
    /// Collective.
    ///
    /// If the file is missing, short or does not fit, the array is untouched.
    #[track_caller]
    pub fn read_into<T: Storable, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        array: &mut NArray<T, N, I>,
    ) -> Result<()> {
        self.reading(ctx, "Npy::read_into")
            .fill_range(ctx, array, true)
    }

    /// As [`Self::read_into`], for a view, a padded array or a list. The shapes may differ in axes
    /// of extent 1, and a list takes the length of what is read. Collective.
    #[track_caller]
    pub fn read_into_range(
        &self,
        ctx: &Context,
        range: &mut impl GlobalRangeMut<Item: Storable>,
    ) -> Result<()> {
        self.reading(ctx, "Npy::read_into_range")
            .fill_range(ctx, range, false)
    }

    /// Writes `array` in C order, replacing the file atomically: on failure the old one stays
    /// whole. Collective.
    ///
    /// A file that is write-protected, or that another writer has locked, is refused.
    #[track_caller]
    pub fn write<T: Storable, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        array: &NArray<T, N, I>,
    ) -> Result<()> {
        self.write_range(ctx, array)
    }

    /// As [`Self::write`], for a view, a padded array or a list. The file gets its shape.
    /// Collective.
    #[track_caller]
    pub fn write_range(
        &self,
        ctx: &Context,
        range: &impl GlobalRange<Item: Storable>,
    ) -> Result<()> {
        self.write_elements(ctx, &Elements::of(range).stored_as(self.stored.as_ref()))
    }

    #[track_caller]
    fn write_elements(&self, ctx: &Context, elements: &Elements<'_>) -> Result<()> {
        let name = self.name();
        let durable = agree::flag("option `durable`", self.durable);
        let args = [
            agree::arg("file", &name),
            elements.arg(),
            durable,
            self.pacing.arg(),
        ];
        let usable = match self.member {
            Some(_) => Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("cannot write {name}. Write a .npy file."),
            )),
            None => self
                .reading
                .check_whole(&name)
                .and_then(|()| elements.check(ctx)),
        };
        agree::begin(ctx, &Call::new("Npy::write", &args), usable, || {
            let draft = Draft::new(ctx, &self.path)?;
            let make = || {
                draft
                    .create(Original::hold(draft.target())?.as_ref())
                    .map_err(cannot("write", &self.path))
            };
            let assurance = if self.durable {
                Assurance::Durable
            } else {
                Assurance::Written
            };
            let mut meter = self.pacing.meter(elements.stored_bytes());
            create(
                ctx,
                (draft.path(), &self.path),
                make,
                elements,
                assurance,
                &mut meter,
            )?;
            agree::first(ctx, || {
                draft
                    .publish(Original::hold(draft.target())?, self.durable)
                    .map(|()| 0)
            })
            .map(drop)
        })
    }

    fn reading<'b>(&'b self, ctx: &'b Context, op: &'static str) -> Reading<'b> {
        let args = vec![self.flattened_arg()];
        let open = Box::new(|| self.source(ctx));
        Reading {
            op,
            name: self.name(),
            options: &self.reading,
            is_flattened: self.flattened,
            pacing: &self.pacing,
            args,
            open,
        }
    }

    fn flattened_arg(&self) -> Arg<'static> {
        agree::flag("option `flattened`", self.flattened)
    }

    fn name(&self) -> String {
        let path = &self.path;
        self.member.as_ref().map_or_else(
            || format!("{path:?}"),
            |member| format!("member {member:?} of {path:?}"),
        )
    }
}
