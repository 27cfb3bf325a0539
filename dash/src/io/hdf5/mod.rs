//! HDF5 files, on the serial library.

mod attribute;
mod chunks;
mod conventions;
mod dataset;
mod datatype;
mod edit;
mod elsewhere;
mod failure;
mod legacy;
mod listing;
mod opening;
mod placement;
mod series;
mod source;
mod transaction;
mod turns;
mod untyped;

use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};

use dart::{AllocId, Arg, Call, Context, Result};
use dash_algorithms::{GlobalRange, GlobalRangeMut};

pub use self::attribute::{Attribute, Attributes};
use self::conventions::Update;
use self::dataset::{Destination, StorageOptions};
use self::failure::{absent, unreadable};
pub use self::listing::Member;
use self::placement::Plan;
pub use self::series::{CellShape, Frame, Series};
use self::source::OpenedDataset;
use super::agree;
use super::elements::Elements;
use super::info::ArrayInfo;
use super::progress::{Pacing, pacing_options};
use super::reading::{ReadOptions, Reading, selection_options};
use super::types::{ElementType, Storable};
use crate::{Coordinates, NArray};

/// A dataset or a group in an HDF5 file. Making and configuring one is local and touches no file.
///
/// It reads and writes contiguous, chunked and compressed datasets of any [`Storable`] type, as
/// h5py stores them. Each write copies the file; for many frames use a [`Series`].
///
/// ```
/// use dash::io::Hdf5;
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("run.h5");
/// dash::run_in_process(3, |ctx| {
///     let mut heat = dash::Matrix::<f32>::new(ctx.team(), "heat", [4, 5])?;
///     dash::fill(ctx, &mut heat, 1.5)?;
///     Hdf5::new(&path, "fields/heat").write(ctx, &heat)?;
///
///     let again: dash::Matrix<f32> = Hdf5::new(&path, "fields/heat").read(ctx, "again")?;
///     assert_eq!(dash::sum(ctx, &again)?, 30.0);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "no file is touched until `read`, `write` or `info`"]
pub struct Hdf5<'a> {
    path: PathBuf,
    dataset: String,
    durable: bool,
    is_raw: bool,
    reading: ReadOptions,
    stored: Option<ElementType>,
    storage: StorageOptions,
    attributes: Attributes,
    pacing: Pacing<'a>,
}

impl<'a> Hdf5<'a> {
    /// The `dataset`, such as `group/name`, in the file at `path`. All units must spell both alike.
    /// Local.
    ///
    /// For attributes and lists it may also be a group, and `/` is the file itself.
    pub fn new(path: impl AsRef<Path>, dataset: impl Into<String>) -> Self {
        Self {
            is_raw: false,
            ..Self::paced(path.as_ref(), dataset.into(), Pacing::default())
        }
    }

    /// For a series, which gives back the very numbers that it was given.
    fn paced(path: &Path, dataset: String, pacing: Pacing<'a>) -> Self {
        Self {
            path: path.to_owned(),
            dataset,
            durable: true,
            is_raw: true,
            reading: Default::default(),
            stored: None,
            storage: StorageOptions::default(),
            attributes: Attributes::default(),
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

    /// Takes the dataset's numbers as they are stored, whatever netCDF's attributes say. All units
    /// must choose the same. Local.
    ///
    /// Without it, a read gives NaN for a `_FillValue` or `missing_value`, and applies
    /// `scale_factor` and `add_offset` if it is [`converted`](Self::converted). A write then
    /// removes the packing of the dataset that it replaces.
    pub fn raw(mut self) -> Self {
        self.is_raw = true;
        self
    }

    /// Makes `write` store chunks with the filters `shuffle` and `gzip`, which every reader has.
    /// `level` is 1 (fastest) to 9 (smallest). All units compress, and must choose the same. Local.
    pub fn compressed(mut self, level: u8) -> Self {
        self.storage.level = Some(level);
        self
    }

    /// Makes `write` store chunks of this shape. It need not have the axes of an element such as
    /// `[f64; 3]`. Without it, compressed ones are near cubes of up to 1 MiB. All units must choose
    /// the same. Local.
    pub fn chunks<const N: usize>(mut self, shape: [usize; N]) -> Self {
        self.storage.chunk = Some(shape.into());
        self
    }

    /// Adds an attribute for `write` or [`write_attributes`](Self::write_attributes) to set. All
    /// units must add the same. Local.
    pub fn attribute(mut self, name: impl Into<String>, value: impl Into<Attribute>) -> Self {
        self.attributes.insert(name, value);
        self
    }

    selection_options!();
    pacing_options!('a);

    /// The whole dataset's shape, and the type of its elements as they are stored. Collective.
    #[track_caller]
    pub fn info(&self, ctx: &Context) -> Result<ArrayInfo> {
        let name = self.name();
        agree::begin(
            ctx,
            &Call::new("Hdf5::info", &[agree::arg("file", &name)]),
            Ok(()),
            || {
                Ok(OpenedDataset::new(ctx, &self.path, &self.dataset, &name)?
                    .contents
                    .info)
            },
        )
    }

    /// Reads the dataset into a new array with the default distribution. Collective.
    #[track_caller]
    pub fn read<T: Storable, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        id: impl Into<AllocId>,
    ) -> Result<NArray<T, N, I>> {
        self.reading(ctx, "Hdf5::read").new_array(ctx, id.into())
    }

    /// Reads the dataset into an array of its shape and element type, with any distribution.
    /// Collective.
    ///
    /// If the dataset is missing or does not fit, the array is untouched.
    #[track_caller]
    pub fn read_into<T: Storable, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        array: &mut NArray<T, N, I>,
    ) -> Result<()> {
        self.reading(ctx, "Hdf5::read_into")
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
        self.reading(ctx, "Hdf5::read_into_range")
            .fill_range(ctx, range, false)
    }

    /// Writes `array` as the dataset, making the file and groups if needed and keeping all else in
    /// it. Collective.
    ///
    /// It edits a copy that then replaces the file atomically, so on failure the old one stays
    /// whole. A dataset of that name passes on its attributes and the references to it. The call is
    /// refused if the file is open for writing or is write-protected, or if an external link leads
    /// the dataset's group into another file.
    #[track_caller]
    pub fn write<T: Storable, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        array: &NArray<T, N, I>,
    ) -> Result<()> {
        self.write_range(ctx, array)
    }

    /// As [`Self::write`], for a view, a padded array or a list. The dataset gets its shape.
    /// Collective.
    #[track_caller]
    pub fn write_range(
        &self,
        ctx: &Context,
        range: &impl GlobalRange<Item: Storable>,
    ) -> Result<()> {
        self.write_elements(ctx, &Elements::of(range).stored_as(self.stored.as_ref()))
    }

    /// The attributes of the dataset, the group or the file. Collective.
    ///
    /// ```
    /// use dash::io::Hdf5;
    /// # let dir = tempfile::tempdir()?;
    /// # let path = dir.path().join("run.h5");
    /// dash::run_in_process(2, |ctx| {
    ///     Hdf5::new(&path, "/")
    ///         .attribute("title", "cooling")
    ///         .attribute("size", [4, 5])
    ///         .write_attributes(ctx)?;
    ///     let labels = Hdf5::new(&path, "/").attributes(ctx)?;
    ///     assert_eq!(
    ///         (labels.text("title")?, labels.values::<usize>("size")?),
    ///         ("cooling", vec![4, 5])
    ///     );
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn attributes(&self, ctx: &Context) -> Result<Attributes> {
        let name = format!("{:?} in {:?}", self.dataset, self.path);
        self.inspect(
            ctx,
            "Hdf5::attributes",
            &name,
            placement::object,
            |object| Attributes::read(&object, name.clone()),
        )
    }

    /// Sets the [attributes](Self::attribute) of the dataset, the group or the file, and keeps its
    /// others. If there is nothing of that name it makes a group. It replaces the file as
    /// [`Self::write`] does. Collective.
    #[track_caller]
    pub fn write_attributes(&self, ctx: &Context) -> Result<()> {
        let name = self.name();
        let durable = agree::flag("option `durable`", self.durable);
        let args = [agree::arg("file", &name), self.attributes.arg(), durable];
        let what = format!("label {:?}", self.dataset);
        agree::begin(
            ctx,
            &Call::new("Hdf5::write_attributes", &args),
            self.attributes.check(),
            || {
                let plan = |file: &hdf5::File| placement::has_object(file, &self.dataset).map(drop);
                edit::replace(ctx, (&self.path, self.durable), (&what, plan), |edit| {
                    let label = |file: &hdf5::File| {
                        if !placement::has_object(file, &self.dataset)? {
                            file.create_group(&self.dataset)?;
                        }
                        self.attributes
                            .write(&placement::object(file, &self.dataset)?)
                    };
                    agree::all(
                        ctx,
                        edit.begun
                            .map_or(Ok(()), |(transaction, ())| transaction.edit(&what, label)),
                    )
                })
            },
        )
    }

    /// Everything in the group and below it, by its path from there. Collective.
    ///
    /// ```
    /// use dash::io::{Hdf5, Member};
    /// # let dir = tempfile::tempdir()?;
    /// # let path = dir.path().join("run.h5");
    /// dash::run_in_process(2, |ctx| {
    ///     Hdf5::new(&path, "mesh/x").write(ctx, &dash::Array::<f32>::new(ctx.team(), "x", 7)?)?;
    ///     let members = Hdf5::new(&path, "/").list(ctx)?;
    ///     assert_eq!(members["mesh"], Member::Group);
    ///     assert!(matches!(&members["mesh/x"], Member::Dataset(info) if info.shape() == [7]));
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn list(&self, ctx: &Context) -> Result<BTreeMap<String, Member>> {
        let name = format!("group {:?} in {:?}", self.dataset, self.path);
        let open =
            |file: &hdf5::File, path: &str| file.group(if path.is_empty() { "/" } else { path });
        self.inspect(ctx, "Hdf5::list", &name, open, |group| {
            listing::list(&group)
        })
    }

    /// Each unit opens the object with `open` and runs `read` on it; all must get the same result.
    /// Messages call it `name`.
    #[track_caller]
    fn inspect<Object, R: Hash>(
        &self,
        ctx: &Context,
        op: &'static str,
        name: &str,
        open: impl Fn(&hdf5::File, &str) -> hdf5::Result<Object>,
        read: impl Fn(Object) -> hdf5::Result<R>,
    ) -> Result<R> {
        let path = &self.path;
        let inner = &self.dataset;
        agree::begin(
            ctx,
            &Call::new(op, &[agree::arg("file", &name)]),
            Ok(()),
            || {
                let look = |_: &_, in_library: &hdf5::File| {
                    let object =
                        open(in_library, inner).map_err(absent(in_library, path, inner, name))?;
                    read(object).map_err(unreadable(path, name))
                };
                Ok(opening::open(ctx, path, look, |found| dart::fingerprint(found))?.contents)
            },
        )
    }

    #[track_caller]
    fn write_elements(&self, ctx: &Context, elements: &Elements<'_>) -> Result<()> {
        let name = self.name();
        let args = [
            agree::arg("file", &name),
            elements.arg(),
            agree::flag("option `durable`", self.durable),
            self.raw_arg(),
            agree::arg("storage", &self.storage),
            self.attributes.arg(),
            self.pacing.arg(),
        ];
        let usable = self
            .reading
            .check_whole(&name)
            .and(self.storage.check(ctx, elements, &name))
            .and(self.attributes.check());
        agree::begin(ctx, &Call::new("Hdf5::write", &args), usable, || {
            let what = format!("create dataset {:?}", self.dataset);
            let chunking = self.storage.chunking(elements);
            let plan = |file: &hdf5::File| {
                let info = elements.info();
                let plan = Plan::new(file, &self.dataset, &info, chunking.is_none())?;
                let update = match plan {
                    Plan::Add => Update::default(),
                    _ => Update::new(
                        &file.dataset(&self.dataset)?,
                        &info.dtype,
                        &self.attributes,
                        self.is_raw,
                    )?,
                };
                Ok((plan, update))
            };
            edit::replace(ctx, (&self.path, self.durable), (&what, plan), |edit| {
                let made = edit.begun.map(|(transaction, (plan, update))| {
                    let dataset = transaction.edit(&what, |file| {
                        let dataset =
                            plan.carry_out(file, &self.dataset, elements, chunking.as_ref())?;
                        update.apply(&dataset)?;
                        self.attributes.write(&dataset).map(|()| dataset)
                    });
                    dataset.map(|dataset| (transaction, dataset))
                });
                let made = agree::all(ctx, made.transpose())?;
                let made = made
                    .as_ref()
                    .map(|(transaction, dataset)| (*transaction, dataset));
                let destination = Destination {
                    path: edit.draft,
                    name: &self.path,
                    durable: self.durable,
                };
                destination.fill(
                    ctx,
                    made,
                    (elements, chunking.as_ref()),
                    &mut self.pacing.meter(elements.stored_bytes()),
                )
            })
        })
    }

    fn reading<'b>(&'b self, ctx: &'b Context, op: &'static str) -> Reading<'b> {
        let open = Box::new(|| {
            let opened = OpenedDataset::new(ctx, &self.path, &self.dataset, &self.name())?;
            opened.contents.into_source(
                ctx,
                (opened.file, opened.copies),
                &self.path,
                self.name(),
                self.is_raw,
            )
        });
        Reading {
            op,
            name: self.name(),
            options: &self.reading,
            is_flattened: false,
            pacing: &self.pacing,
            args: vec![self.raw_arg()],
            open,
        }
    }

    fn raw_arg(&self) -> Arg<'static> {
        agree::flag("option `raw`", self.is_raw)
    }

    fn name(&self) -> String {
        format!("dataset {:?} in {:?}", self.dataset, self.path)
    }
}
