//! A named, ordered stream of collectives.

use std::cell::Cell;
use std::fmt::{self, Debug};
use std::sync::Arc;

use crate::base::error::{Error, Result, error};
use crate::base::id::{AllocId, Space};
use crate::base::mishap::Mishap;
use crate::stream::state::{Name, Stream};
use crate::stream::team::Team;
use crate::sync::Relaxed;
use crate::waiting::wait::Origin;

/// Whether algorithms spread a unit's local work over its threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// From a size at which that pays even for cheap closures.
    #[default]
    Auto,
    /// Never: the calling thread does all.
    Sequential,
    /// At any size, for costly closures.
    Parallel,
}

/// A named, ordered stream of collectives on a team.
///
/// The n-th collective on a context meets the n-th on the context of the same name on every other unit, whatever other
/// threads do. A context can move to another thread but not be shared, so give each thread its own. Dropping it waits for
/// nobody, and cancels its unfinished asynchronous calls.
///
/// ```
/// dart::run_in_process(2, |ctx| {
///     let team = ctx.team();
///     std::thread::scope(|s| {
///         let work = move |t: u32| team.context(("worker", t))?.all_reduce(t, |a, b| a + b);
///         let sums = [1, 2].map(|t| s.spawn(move || work(t))).map(|thread| thread.join().unwrap().unwrap());
///         assert_eq!(sums, [2, 4]);
///     });
///     Ok(())
/// })
/// .unwrap();
/// ```
pub struct Context {
    pub(crate) stream: Arc<Stream>,
    /// The call that the program made, while it runs collectives of its own.
    pub(crate) outer: Cell<Option<Origin>>,
    policy: Cell<Policy>,
    _name: Name,
}

impl Team {
    /// Makes a context. Local: it waits for nobody. The name must not be in use on this unit.
    #[track_caller]
    pub fn context(&self, id: impl Into<AllocId>) -> Result<Context> {
        let id = id.into();
        self.engine().step(Origin::here("Team::context"), Some(&id))?;
        Context::new(self, id)
    }

    /// Runs `work` with a new context. If it returns an error, the calls that other units make on the context fail at
    /// once with its text, which merely dropping a context cannot tell them. Local.
    ///
    /// ```
    /// let errors = dart::run_in_process(2, |ctx| {
    ///     let outcome = ctx.team().with_context("job", |job| match job.team().unit() {
    ///         0 => job.barrier(),
    ///         _ => Err(dart::Error::other("no input")),
    ///     });
    ///     Ok(outcome.unwrap_err().to_string())
    /// });
    /// assert!(errors.unwrap()[0].contains("unit 1 failed: no input"));
    /// ```
    #[track_caller]
    pub fn with_context<R, E: From<Error> + Debug>(
        &self,
        id: impl Into<AllocId>,
        work: impl FnOnce(&Context) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        let ctx = self.context(id)?;
        work(&ctx).inspect_err(|error| ctx.fail(&self.engine().failure_in(self.members(), Mishap::of_error(error))))
    }
}

impl Context {
    pub(crate) fn new(team: &Team, id: AllocId) -> Result<Self> {
        let (stream, name) = Stream::open(team, Space::Context, id)?;
        crate::machine::cores::note_calling_thread(&team.engine().site);
        Ok(Context { stream: Arc::new(stream), outer: Cell::new(None), policy: Cell::default(), _name: name })
    }

    pub(crate) fn fail(&self, cause: &Error) {
        self.stream.fail(self.stream.calls.load(Relaxed), cause);
    }

    /// The team whose units take part. Local.
    #[inline]
    pub fn team(&self) -> &Team {
        &self.stream.team
    }

    /// The context's name. Local.
    pub fn id(&self) -> &AllocId {
        &self.stream.key.id
    }

    /// How algorithms called with this context do their local work. Local.
    #[inline]
    pub fn policy(&self) -> Policy {
        self.policy.get()
    }

    /// Sets the policy. Local: units may differ.
    pub fn set_policy(&self, policy: Policy) {
        self.policy.set(policy);
    }

    /// For the crates above: refuses the allocation `id` unless its `team` is this context's.
    #[doc(hidden)]
    #[inline]
    pub fn expect_team(&self, team: &Team, id: &AllocId) -> Result<()> {
        if team != self.team() {
            return Err(error!(
                WrongTeam,
                "{id} belongs to team {:?}, but the context belongs to team {:?}. Use a context of the array's own team.",
                team.name(),
                self.team().name()
            ));
        }
        Ok(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.stream.fail_by_panic(self.stream.calls.load(Relaxed));
        }
        self.stream.close();
    }
}

impl Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("id", self.id()).field("team", self.team()).finish()
    }
}
