//! Frames of several fields in one HDF5 file.

mod append;
mod cell;
mod frame;
mod geometry;
mod history;
mod keeper;
mod layout;
mod scene;
mod survey;
mod takeover;
mod xdmf;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use dart::internal::CallExt;
use dart::{Arg, Call, Context, Error, ErrorKind, Result};

pub use self::cell::CellShape;
pub use self::frame::Frame;
use self::geometry::Geometry;
use self::keeper::{Custody, Keeper, SeriesSettings};
use self::layout::frame_path;
pub(super) use self::layout::is_series;
use self::survey::Survey;
use super::attribute::{Attribute, Attributes};
use super::dataset::StorageOptions;
use super::{Hdf5, opening};
use crate::io::progress::{Pacing, pacing_options};
use crate::io::{agree, background};

/// A time series in one HDF5 file, with the XDMF file that ParaView and VisIt open. Needs the
/// feature `hdf5`.
///
/// A frame costs the same however many came before. Neither a kill nor a crash of a host loses a
/// frame whose `append` has returned, and a restarted job goes on in the same file. From its first
/// write until it is dropped, a series keeps other writers out of its file; any thread may read it
/// meanwhile. Making and configuring one is local and touches no file; all units must configure it
/// alike.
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
///         series.append(
///             ctx,
///             Frame::new(step, 0.5 * step as f64).field("heat", &heat),
///         )?;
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
    settings: SeriesSettings,
    pacing: Pacing<'a>,
    /// Only unit 0 uses it. A call takes it out and puts it back, so the mutex is not held during
    /// collectives.
    custody: Mutex<Custody>,
}

impl<'a> Series<'a> {
    /// The series in the file at `path`. Local.
    ///
    /// The XDMF file of `run.h5` is `run.xdmf`, or `run.h5.xdmf` if that is another's.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let settings = SeriesSettings {
            path: path.as_ref().to_owned(),
            durable: true,
            storage: StorageOptions::default(),
            geometry: Geometry::default(),
            attributes: Attributes::default(),
        };
        Self {
            settings,
            pacing: Pacing::default(),
            custody: Mutex::default(),
        }
    }

    /// Whether `append` waits until the frame is on the disk. On by default. Without it the file
    /// still survives a kill, but a power cut or the crash of a host can cost all its frames.
    /// Local.
    pub fn durable(mut self, durable: bool) -> Self {
        self.settings.durable = durable;
        self
    }

    /// Compresses the fields as [`Hdf5::compressed`] does. Local.
    pub fn compressed(mut self, level: u8) -> Self {
        self.settings.storage.level = Some(level);
        self
    }

    /// Where viewers put the first element of an array with `N` axes, and how far apart its
    /// elements are, in the frames from now on. The last axis is x. By default the file keeps what
    /// it has, and a new one has 0 and 1. Local.
    ///
    /// [`Frame::field_geometry`] places one field elsewhere.
    pub fn geometry<const N: usize>(mut self, origin: [f64; N], spacing: [f64; N]) -> Self {
        self.settings.geometry = Geometry {
            origin: origin.into(),
            spacing: spacing.into(),
        };
        self
    }

    /// Adds an attribute that the file gets with the first change to its frames. Local.
    pub fn attribute(mut self, name: impl Into<String>, value: impl Into<Attribute>) -> Self {
        self.settings.attributes.insert(name, value);
        self
    }

    pacing_options!('a);

    /// Makes or repairs the file and reserves it, as the first `append` does. Collective.
    ///
    /// Call it at the start, so that a bad path or a job that was started twice shows before the
    /// first frame is due. A file that has no frames also gets its attributes.
    #[track_caller]
    pub fn claim(&self, ctx: &Context) -> Result<()> {
        self.begin(ctx, "Series::claim", None, Ok(()), || {
            self.on_unit_0(ctx, |keeper| keeper.label_if_empty(&self.settings))
        })
    }

    /// Adds `frame`. Its step is beyond the last frame's, and its time is not before that frame's.
    /// Collective.
    ///
    /// A restarted job may also repeat a step. The series then goes on from there, as after
    /// [`Self::rewind`]. Any other step is refused, since it would mix two runs.
    ///
    /// If it fails, the file keeps the frames that it had, unless the error says that the frame is
    /// stored.
    #[track_caller]
    pub fn append(&self, ctx: &Context, frame: Frame<'_>) -> Result<()> {
        background::catch_up(ctx);
        self.begin_append(ctx, &frame, Ok(()), || {
            let survey = Survey::of(ctx, &frame)?;
            self.with_custody(ctx, |custody| {
                append::append(
                    ctx,
                    &self.settings,
                    &self.pacing,
                    (&frame, &survey),
                    custody,
                )
            })
        })
    }

    /// Takes the frames from `step` on out of the series, so that a run can go on with any steps
    /// from there. They stay in the file, in a new group within `/dash_superseded`. It claims the
    /// file as [`Self::claim`] does. Collective.
    ///
    /// ```
    /// use dash::io::{Frame, Series};
    /// # let dir = tempfile::tempdir()?;
    /// # let path = dir.path().join("run.h5");
    /// dash::run_in_process(2, |ctx| {
    ///     let series = Series::new(&path);
    ///     for step in [10, 20, 30] {
    ///         series.append(ctx, Frame::new(step, step as f64))?;
    ///     }
    ///     series.rewind(ctx, 11)?; // on resuming from a checkpoint of step 10
    ///     series.append(ctx, Frame::new(15, 15.0))?;
    ///     assert_eq!(series.frames(ctx)?, [(10, 10.0), (15, 15.0)]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn rewind(&self, ctx: &Context, step: u64) -> Result<()> {
        background::catch_up(ctx);
        self.begin(
            ctx,
            "Series::rewind",
            Some(Arg::number("step", step)),
            Ok(()),
            || self.on_unit_0(ctx, |keeper| keeper.rewind(&self.settings, step)),
        )
    }

    /// The step and the time of each frame, by rising step. It writes nothing. Collective.
    #[track_caller]
    pub fn frames(&self, ctx: &Context) -> Result<Vec<(u64, f64)>> {
        let path = &self.settings.path;
        let name = format!("{path:?}");
        let read = || {
            let (_, (times, _)) =
                opening::look_into(path, |_, file| layout::read_times(file, path))?;
            Ok(times
                .into_iter()
                .map(|(step, time)| [step, time.to_bits()])
                .collect())
        };
        // One unit reads, as another job may be adding frames.
        let mine = if ctx.team().unit() == 0 {
            read()
        } else {
            Ok(Vec::new())
        };
        let frames = Call::new("Series::frames", &[agree::arg("file", &name)]).reduce_vec(
            ctx,
            mine,
            |first, _| first,
        )?;
        Ok(frames
            .into_iter()
            .map(|[step, time]| (step, f64::from_bits(time)))
            .collect())
    }

    /// The group of one frame, to read its attributes or to list its fields. Local.
    pub fn frame(&self, step: u64) -> Hdf5<'a> {
        Hdf5::paced(&self.settings.path, frame_path(step), self.pacing.clone())
    }

    /// One field of a frame, to read it. Local.
    pub fn field(&self, step: u64, name: &str) -> Hdf5<'a> {
        Hdf5::paced(
            &self.settings.path,
            format!("{}/{name}", frame_path(step)),
            self.pacing.clone(),
        )
    }

    /// Finishes the frame that a kill broke off in its last moment, and writes the XDMF file anew.
    /// Tells whether there was such a frame. A job that goes on with the series does this by
    /// itself. Local: it needs no `run`.
    pub fn repair(path: impl AsRef<Path>) -> Result<bool> {
        check_name(path.as_ref())?;
        Keeper::repair(path.as_ref())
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
        let usable = ready.and_then(|()| frame.check(ctx, &self.settings.storage));
        self.begin(
            ctx,
            "Series::append",
            Some(Arg::shown("frame", frame.fingerprint(), frame)),
            usable,
            steps,
        )
    }

    #[track_caller]
    fn begin<R>(
        &self,
        ctx: &Context,
        op: &'static str,
        subject: Option<Arg<'_>>,
        usable: Result<()>,
        steps: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let SeriesSettings {
            path,
            durable,
            storage,
            geometry,
            attributes,
        } = &self.settings;
        let name = format!("{path:?}");
        let options = [
            agree::flag("option `durable`", *durable),
            agree::arg("storage", storage),
            agree::arg("geometry", geometry),
            attributes.arg(),
            self.pacing.arg(),
        ];
        let args = Vec::from_iter(
            [agree::arg("file", &name)]
                .into_iter()
                .chain(subject)
                .chain(options),
        );
        let usable =
            usable
                .and_then(|()| check_name(path))
                .and_then(|()| match geometry.is_valid() {
                    true => attributes.check(),
                    false => Err(invalid(format!(
                        "{name} cannot have the {geometry}. Use finite numbers, and spacings \
                         above 0."
                    ))),
                });
        agree::begin(ctx, &Call::new(op, &args), usable, steps)
    }

    /// Claims the file, and runs `change` on unit 0. Collective.
    #[track_caller]
    fn on_unit_0(
        &self,
        ctx: &Context,
        change: impl FnOnce(&mut Keeper) -> Result<()>,
    ) -> Result<()> {
        self.with_custody(ctx, |custody| {
            agree::first(ctx, || change(custody.keeper()).map(|()| 0)).map(drop)
        })
    }

    /// Claims the file, and runs the collective `steps`. Collective.
    #[track_caller]
    fn with_custody(
        &self,
        ctx: &Context,
        steps: impl FnOnce(&mut Custody) -> Result<()>,
    ) -> Result<()> {
        // The units of one process may share a `Series`.
        let mut custody = if ctx.team().unit() == 0 {
            std::mem::take(&mut *self.custody())
        } else {
            Custody::None
        };
        let outcome = custody
            .acquire(ctx, &self.settings)
            .and_then(|()| steps(&mut custody));
        if outcome.is_err() {
            custody.review();
        }
        // A call that another thread's has turned away must not undo what that one puts back.
        if !matches!(custody, Custody::None) {
            *self.custody() = custody;
        }
        outcome
    }

    fn custody(&self) -> MutexGuard<'_, Custody> {
        self.custody.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn check_name(path: &Path) -> Result<()> {
    let is_usable = path
        .file_name()
        .is_none_or(|name| name.to_str().is_some_and(xdmf::can_refer_to));
    if is_usable && path.extension() != Some(xdmf::EXTENSION.as_ref()) {
        return Ok(());
    }
    let cure = "Use a name such as \"run.h5\": in UTF-8, without ':', and with another extension \
                than \"xdmf\".";
    Err(invalid(format!(
        "an XDMF file cannot refer to {path:?}. {cure}"
    )))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}
