//! Frames of several fields in one HDF5 file.

mod frame;
mod keeper;
mod layout;
mod xdmf;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use dart::{Arg, Call, Context, Error, ErrorKind, Result, fingerprint};

pub use self::frame::Frame;
use self::keeper::Keeper;
use self::layout::{Contents, Geometry, frame_path};
use super::attribute::{Attribute, Attributes};
use super::dataset::{Destination, StorageOptions};
use super::{Hdf5, source};
use crate::io::agree;
use crate::io::progress::{Pacing, pacing_options};

/// A time series in one HDF5 file, with the XDMF file that ParaView and VisIt open. Needs the feature `hdf5`.
///
/// A frame costs the same however many came before. A kill at any moment loses no frame whose `append` has returned, and
/// a restarted job goes on in the same file. From its first write until it is dropped, a series keeps other writers out
/// of its file. Making and configuring one is local and touches no file; all units must configure it alike.
///
/// ```
/// use dash::io::{Frame, Series};
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("run.h5");
/// dash::run_in_process(2, |ctx| {
///     let mut heat = dash::Matrix::<f64>::new(ctx.team(), "heat", [8, 8])?;
///     let series = Series::new(&path).attribute("title", "cooling");
///     for step in [10, 20] {
///         dash::fill(ctx, &mut heat, 1.0 / step as f64)?;
///         series.append(ctx, Frame::new(step, 0.5 * step as f64).field("heat", &heat))?;
///     }
///     assert_eq!(series.frames(ctx)?, [(10, 5.0), (20, 10.0)]);
///     series.field(10, "heat").read_into(ctx, &mut heat)?;
///     assert_eq!(heat.local()[0], 0.1);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Debug)]
#[must_use = "no file is touched until `append`"]
pub struct Series<'a> {
    path: PathBuf,
    durable: bool,
    storage: StorageOptions,
    geometry: Geometry,
    attributes: Attributes,
    pacing: Pacing<'a>,
    /// Only unit 0 has one. A call takes it out and puts it back, so the mutex is not held during collectives.
    keeper: Mutex<Option<Keeper>>,
}

impl<'a> Series<'a> {
    /// The series in the file at `path`. Its XDMF file has the same name with the extension `xdmf`. Local.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let (storage, geometry, attributes, pacing, keeper) = Default::default();
        Self { path: path.as_ref().to_owned(), durable: false, storage, geometry, attributes, pacing, keeper }
    }

    /// Whether `append` waits until the frame is on the disk, so that the file also survives a power cut or the crash of a
    /// host. Off by default. Local.
    pub fn durable(mut self, durable: bool) -> Self {
        self.durable = durable;
        self
    }

    /// Compresses the fields as [`Hdf5::compressed`] does. Local.
    pub fn compressed(mut self, level: u8) -> Self {
        self.storage.level = Some(level);
        self
    }

    /// Where viewers put the first element of a field with `N` axes, and how far apart its elements are. The last axis
    /// is x. By default the file keeps what it has, and a new one has 0 and 1. Local.
    pub fn geometry<const N: usize>(mut self, origin: [f64; N], spacing: [f64; N]) -> Self {
        self.geometry = Geometry { origin: origin.into(), spacing: spacing.into() };
        self
    }

    /// Adds an attribute that the first write gives to the file. Local.
    pub fn attribute(mut self, name: impl Into<String>, value: impl Into<Attribute>) -> Self {
        self.attributes.insert(name, value);
        self
    }

    pacing_options!('a);

    /// Makes or repairs the file, sets its attributes and reserves it, as the first `append` does. Collective.
    ///
    /// Call it at the start, so that a bad path or a job that was started twice shows before the first frame is due.
    #[track_caller]
    pub fn claim(&self, ctx: &Context) -> Result<()> {
        self.begin(ctx, "Series::claim", None, Ok(()), || {
            agree::first(ctx, || self.take_keeper().map(|keeper| *self.keeper() = Some(keeper)).map(|()| 0)).map(drop)
        })
    }

    /// Adds `frame`, in place of one with the same step. Collective.
    ///
    /// If it fails, the file keeps the frames that it had, unless the error says that the frame is stored.
    #[track_caller]
    pub fn append(&self, ctx: &Context, frame: Frame<'_>) -> Result<()> {
        self.begin_append(ctx, &frame, Ok(()), || {
            let mut keeper = None;
            let outcome = self.write(ctx, &frame, &mut keeper);
            // Without a keeper the next call starts from what is in the file.
            if let Some(keeper) = keeper.filter(|keeper| outcome.is_ok() || keeper.is_sound()) {
                *self.keeper() = Some(keeper);
            }
            outcome
        })
    }

    /// Unit 0 moves its keeper from `self.keeper` to `keeper`, for the caller to put back even if this fails.
    fn write(&self, ctx: &Context, frame: &Frame<'_>, keeper: &mut Option<Keeper>) -> Result<()> {
        let mut new = None;
        agree::first(ctx, || {
            new = Some(keeper.insert(self.take_keeper()?).begin_frame(frame, &self.storage)?);
            Ok(0)
        })?;
        let destination = Destination { path: &self.path, name: &self.path, durable: self.durable };
        let mut meter = self.pacing.meter(frame.fields.iter().map(|(_, field)| field.stored_bytes()).sum());
        for (number, (_, field)) in frame.fields.iter().enumerate() {
            let made = new.as_ref().map(|new| (&new.transaction, &new.datasets[number]));
            destination.fill(ctx, made, (field, self.storage.chunking(field).as_ref()), &mut meter)?;
        }
        let commit = || {
            let (keeper, new) = keeper.as_mut().zip(new).expect("unit 0 began the frame");
            keeper.commit_frame(new, frame, self.durable).map(|()| 0)
        };
        agree::first(ctx, commit).map(drop)
    }

    /// The step and the time of each frame, by rising step. It writes nothing. Collective.
    #[track_caller]
    pub fn frames(&self, ctx: &Context) -> Result<Vec<(u64, f64)>> {
        let name = format!("{:?}", self.path);
        let read = || {
            let contents = Contents::read(&source::open_here(&self.path)?.1, &self.path)?.unwrap_or_default();
            Ok(contents.frames.iter().map(|(&step, frame)| [step, frame.time.to_bits()]).collect())
        };
        // One unit reads, as another job may be adding frames.
        let mine = if ctx.team().unit() == 0 { read() } else { Ok(Vec::new()) };
        let frames =
            Call::new("Series::frames", &[agree::arg("file", &name)]).reduce_vec(ctx, mine, |first, _| first)?;
        Ok(frames.into_iter().map(|[step, time]| (step, f64::from_bits(time))).collect())
    }

    /// The group of one frame, to read its attributes or to list its fields. Local.
    pub fn frame(&self, step: u64) -> Hdf5<'a> {
        Hdf5::paced(&self.path, frame_path(step), self.pacing.clone())
    }

    /// One field of a frame, to read it. Local.
    pub fn field(&self, step: u64, name: &str) -> Hdf5<'a> {
        Hdf5::paced(&self.path, format!("{}/{name}", frame_path(step)), self.pacing.clone())
    }

    /// Finishes the frame that a kill broke off in its last moment, and writes the XDMF file anew. Tells whether there was
    /// such a frame. A job that goes on with the series does this by itself. Local: it needs no `run`.
    pub fn repair(path: impl AsRef<Path>) -> Result<bool> {
        check_name(path.as_ref())?;
        let (mut keeper, was_repaired) = Keeper::take(path.as_ref(), false)?;
        keeper.describe().map(|()| was_repaired)
    }

    /// Runs `steps` once the units agree on the frame, and all are `ready`.
    #[track_caller]
    pub(in crate::io) fn begin_append<R>(
        &self,
        ctx: &Context,
        frame: &Frame<'_>,
        ready: Result<()>,
        steps: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let usable = ready.and_then(|()| frame.check(ctx, &self.storage));
        self.begin(ctx, "Series::append", Some(Arg::shown("frame", frame.fingerprint(), frame)), usable, steps)
    }

    #[track_caller]
    fn begin<R>(
        &self,
        ctx: &Context,
        op: &'static str,
        frame: Option<Arg<'_>>,
        usable: Result<()>,
        steps: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let (name, geometry) = (format!("{:?}", self.path), format!("{:?}", self.geometry));
        let options = [
            agree::flag("option `durable`", self.durable),
            agree::arg("storage", &self.storage),
            Arg::shown("geometry", fingerprint(&self.geometry), &geometry),
            self.attributes.arg(),
            self.pacing.arg(),
        ];
        let args = Vec::from_iter([agree::arg("file", &name)].into_iter().chain(frame).chain(options));
        let usable = usable.and_then(|()| check_name(&self.path)).and_then(|()| match self.geometry.is_valid() {
            true => self.attributes.check(),
            false => {
                Err(invalid(format!("{name} cannot have the {geometry}. Use finite numbers, and spacings above 0.")))
            }
        });
        agree::begin(ctx, &Call::new(op, &args), usable, steps)
    }

    fn take_keeper(&self) -> Result<Keeper> {
        let held = self.keeper().take();
        held.map_or_else(
            || {
                let mut keeper = Keeper::take(&self.path, true)?.0;
                keeper.label(&self.attributes, &self.geometry, self.durable).map(|()| keeper)
            },
            Ok,
        )
    }

    fn keeper(&self) -> MutexGuard<'_, Option<Keeper>> {
        self.keeper.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn check_name(path: &Path) -> Result<()> {
    let is_usable = path.file_name().is_none_or(|name| name.to_str().is_some_and(xdmf::can_refer_to));
    if is_usable && path.extension() != Some(xdmf::EXTENSION.as_ref()) {
        return Ok(());
    }
    let cure = "Use a name such as \"run.h5\": in UTF-8, without ':', and with another extension than \"xdmf\".";
    Err(invalid(format!("an XDMF file cannot refer to {path:?}. {cure}")))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}
