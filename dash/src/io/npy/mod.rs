//! NumPy's `.npy` files.

pub(super) mod data;
mod header;

use std::path::{Path, PathBuf};

use dart::{AllocId, Arg, Call, Context, Result};
use dash_algorithms::{Element, GlobalRange};

use self::data::{Assurance, Opened};
use super::draft::Draft;
use super::failure::cannot;
use super::info::ArrayInfo;
use super::original::Original;
use super::progress::{Pacing, pacing_options};
use super::{agree, transfer};
use crate::{Coordinates, NArray, Padded};

/// A NumPy `.npy` file. Making and configuring one is local and touches no file.
///
/// It reads versions 1 to 3, in either byte order and in C or Fortran order. Integers and floats are stored as such,
/// and any other element type as opaque bytes.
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
    pacing: Pacing<'a>,
}

impl<'a> Npy<'a> {
    /// The file at `path`, which all units must spell alike. Local.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::paced(path.as_ref().to_owned(), Pacing::default())
    }

    pub(super) fn paced(path: PathBuf, pacing: Pacing<'a>) -> Self {
        Self { path, durable: false, flattened: false, pacing }
    }

    /// Whether `write` waits until the file is on the disk, so that it survives a power cut. Off by default.
    /// All units must choose the same. Local.
    pub fn durable(mut self, durable: bool) -> Self {
        self.durable = durable;
        self
    }

    /// Reads the file as if it had one axis, with its elements in the order in which they are stored. All
    /// units must choose the same. Local.
    pub fn flattened(mut self) -> Self {
        self.flattened = true;
        self
    }

    pacing_options!('a);

    /// The file's shape and element type. Collective.
    #[track_caller]
    pub fn info(&self, ctx: &Context) -> Result<ArrayInfo> {
        let name = self.name();
        agree::begin(ctx, &Call::new("Npy::info", &[agree::arg("file", &name), self.flattened_arg()]), Ok(()), || {
            Ok(Opened::new(ctx, &self.path, self.flattened)?.info().clone())
        })
    }

    /// Reads the file into a new array with the default distribution. Collective.
    #[track_caller]
    pub fn read<T: Element, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        id: impl Into<AllocId>,
    ) -> Result<NArray<T, N, I>> {
        let (name, id) = (self.name(), id.into());
        let [element, rank, named] = agree::new_array::<T, N>(&id);
        let args = [agree::arg("file", &name), element, rank, named, self.flattened_arg(), self.pacing.arg()];
        agree::begin(ctx, &Call::new("Npy::read", &args), Ok(()), || {
            let file = Opened::new(ctx, &self.path, self.flattened)?;
            let mut array = NArray::new(ctx.team(), &id, I::from_array(file.info().shape_for::<T, N>(&name)?))?;
            let mut meter = self.pacing.meter(transfer::bytes_of(&array));
            file.read(ctx, &mut array, &mut meter).map(|()| array)
        })
    }

    /// Reads the file into an array of its shape and element type, with any distribution. Collective.
    ///
    /// If the file is missing, short or does not fit, the array is untouched.
    #[track_caller]
    pub fn read_into<T: Element, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        array: &mut NArray<T, N, I>,
    ) -> Result<()> {
        let (name, about) = (self.name(), array.parts().0);
        let (usable, label) = (about.check(ctx), about.to_string());
        let target = Arg::shown("array", about.fingerprint, &label);
        let args = [agree::arg("file", &name), target, self.flattened_arg(), self.pacing.arg()];
        agree::begin(ctx, &Call::new("Npy::read_into", &args), usable, || {
            let file = Opened::new(ctx, &self.path, self.flattened)?;
            file.info().expect::<T, N>(&name, array.shape())?;
            file.read(ctx, array, &mut self.pacing.meter(transfer::bytes_of(array)))
        })
    }

    /// Writes `array` in C order, replacing the file atomically: on failure the old one stays whole. Collective.
    ///
    /// A file that is write-protected, or that another writer has locked, is refused.
    #[track_caller]
    pub fn write<T: Element, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        array: &NArray<T, N, I>,
    ) -> Result<()> {
        let (name, about) = (self.name(), array.parts().0);
        let args = [
            agree::arg("file", &name),
            about.arg("array"),
            agree::flag("option `durable`", self.durable),
            self.pacing.arg(),
        ];
        agree::begin(ctx, &Call::new("Npy::write", &args), about.check(ctx), || {
            let draft = Draft::new(ctx, &self.path)?;
            let make = || draft.create(Original::hold(draft.target())?.as_ref()).map_err(cannot("write", &self.path));
            let assurance = if self.durable { Assurance::Durable } else { Assurance::Written };
            let mut meter = self.pacing.meter(transfer::bytes_of(array));
            data::create(ctx, (draft.path(), &self.path), make, array, assurance, &mut meter)?;
            agree::first(ctx, || draft.publish(Original::hold(draft.target())?, self.durable).map(|()| 0)).map(drop)
        })
    }

    /// As [`Self::read_into`], for the blocks of a padded array. Collective.
    #[track_caller]
    pub fn read_into_padded<T: Element, const N: usize>(&self, ctx: &Context, array: &mut Padded<T, N>) -> Result<()> {
        self.read_into(ctx, &mut array.array)
    }

    /// As [`Self::write`], for the blocks of a padded array. Collective.
    #[track_caller]
    pub fn write_padded<T: Element, const N: usize>(&self, ctx: &Context, array: &Padded<T, N>) -> Result<()> {
        self.write(ctx, &array.array)
    }

    fn flattened_arg(&self) -> Arg<'static> {
        agree::flag("option `flattened`", self.flattened)
    }

    fn name(&self) -> String {
        format!("{:?}", self.path)
    }
}
