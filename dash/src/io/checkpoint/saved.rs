//! A checkpoint that was found intact.

use std::any::type_name;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use dart::internal::EnterExt;
use dart::{AllocId, Call, Context, Error, Result};
use dash_algorithms::GlobalRangeMut;

use super::directory::array_file;
use super::manifest::Manifest;
use crate::io::failure::malformed;
use crate::io::progress::Pacing;
use crate::io::types::Storable;
use crate::io::{agree, info::ArrayInfo, npy::Npy};
use crate::{Coordinates, NArray};

/// One checkpoint whose checksums have been verified, from
/// [`Checkpoints::latest`](super::Checkpoints::latest).
///
/// ```
/// use dash::io::{Checkpoints, Snapshot};
/// # let dir = tempfile::tempdir()?;
/// dash::run_in_process(2, |ctx| {
///     let store = Checkpoints::new(&dir);
///     store.save(ctx, Snapshot::new().value("seed", 42))?;
///     let saved = store.latest(ctx)?.expect("just saved");
///     assert_eq!((saved.number(), saved.value::<u32>("seed")?), (1, 42));
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Checkpoint<'a> {
    pub(super) number: u64,
    pub(super) path: PathBuf,
    pub(super) manifest: Manifest,
    pub(super) skipped: Vec<Error>,
    pub(super) pacing: Pacing<'a>,
}

impl<'a> Checkpoint<'a> {
    /// Its place in the series, counted from 1. Local.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Its directory. Local.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What was wrong with each newer checkpoint, newest first. Local.
    pub fn skipped(&self) -> &[Error] {
        &self.skipped
    }

    /// The value saved as `name`. Local.
    pub fn value<V: FromStr>(&self, name: &str) -> Result<V> {
        let text = self.part("value", &self.manifest.values, name)?;
        let misfit = |_| {
            malformed(
                &self.path,
                format!("has {name} = {text:?}, which is no {}", type_name::<V>()),
            )
        };
        text.parse().map_err(misfit)
    }

    /// The shape and element type of the array saved as `name`. Collective.
    #[track_caller]
    pub fn info(&self, ctx: &Context, name: &str) -> Result<ArrayInfo> {
        let _entered = ctx.enter("Checkpoint::info");
        self.file(ctx, name)?.info(ctx)
    }

    /// Restores the array saved as `name` into a new one with the default distribution. Collective.
    #[track_caller]
    pub fn read<T: Storable, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        name: &str,
        id: impl Into<AllocId>,
    ) -> Result<NArray<T, N, I>> {
        let _entered = ctx.enter("Checkpoint::read");
        self.file(ctx, name)?.read(ctx, id)
    }

    /// Restores the array saved as `name` into one of its shape and type, on any team and
    /// distribution. Collective.
    #[track_caller]
    pub fn read_into<T: Storable, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        name: &str,
        array: &mut NArray<T, N, I>,
    ) -> Result<()> {
        let _entered = ctx.enter("Checkpoint::read_into");
        self.file(ctx, name)?.read_into(ctx, array)
    }

    /// As [`Self::read_into`], for a view, a padded array or a list. A list takes the saved length.
    /// Collective.
    #[track_caller]
    pub fn read_into_range(
        &self,
        ctx: &Context,
        name: &str,
        range: &mut impl GlobalRangeMut<Item: Storable>,
    ) -> Result<()> {
        let _entered = ctx.enter("Checkpoint::read_into_range");
        self.file(ctx, name)?.read_into_range(ctx, range)
    }

    #[track_caller]
    fn file(&self, ctx: &Context, name: &str) -> Result<Npy<'a>> {
        let path = format!("{:?}", self.path);
        let args = [
            agree::arg("checkpoint", &path),
            agree::arg("name of the array", &name),
        ];
        Call::new("Checkpoint::read", &args).check(
            ctx,
            self.part("array", &self.manifest.arrays, name).map(drop),
        )?;
        Ok(Npy::paced(
            array_file(&self.path, name),
            self.pacing.clone(),
        ))
    }

    fn part<'p, P>(&self, kind: &str, parts: &'p BTreeMap<String, P>, name: &str) -> Result<&'p P> {
        let missing = || {
            malformed(
                &self.path,
                format!("has no {kind} {name:?}; its {kind}s are {:?}", parts.keys()),
            )
        };
        parts.get(name).ok_or_else(missing)
    }
}
