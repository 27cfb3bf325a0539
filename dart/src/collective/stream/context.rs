//! A named, ordered stream of collectives.

use std::cell::{Cell, OnceCell};
use std::fmt::{self, Debug};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use crate::base::error::{Error, Result, error};
use crate::base::failure::Failure;
use crate::base::id::{AllocId, Space};
use crate::base::wait::Origin;
use crate::collective::stream::identity::{CallSites, Work};
use crate::collective::stream::state::{Name, Stream};
use crate::collective::stream::team::Team;
use crate::engine::binding::note_calling_thread;
use crate::sync::Relaxed;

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
/// The n-th collective on a context meets the n-th on the context of the same name on every other
/// unit, whatever other threads do. A context can move to another thread but not be shared, so give
/// each thread its own. Dropping it waits for nobody, and cancels its unfinished asynchronous
/// calls.
///
/// ```
/// dart::run_in_process(2, |ctx| {
///     let team = ctx.team();
///     std::thread::scope(|s| {
///         let work = move |t: u32| team.context(("worker", t))?.all_reduce(t, |a, b| a + b);
///         let sums = [1, 2]
///             .map(|t| s.spawn(move || work(t)))
///             .map(|thread| thread.join().unwrap().unwrap());
///         assert_eq!(sums, [2, 4]);
///     });
///     Ok(())
/// })
/// .unwrap();
/// ```
pub struct Context {
    pub(crate) stream: Arc<Stream>,
    /// Set by `enter`: the program's own call, whose name and line the collectives inside it
    /// report.
    pub(crate) outer: Cell<Option<Origin>>,
    /// Set as a phase resumes a panic of which all units have heard, so the context can go on.
    pub(crate) has_told_of_panic: Cell<bool>,
    /// The stream's team. In a work item this handle carries the item's scope.
    team: Team,
    pub(crate) work_tag: Option<AllocId>,
    /// The work that made the context, or that it serves.
    made_for: Work,
    /// The unit's, kept here so that a call takes no lock to find them.
    call_sites: OnceCell<Arc<CallSites>>,
    policy: Cell<Policy>,
    /// `None` for the default.
    workers: Cell<Option<usize>>,
    /// `None` inside a [`Tagged`], which only borrows the stream.
    name: Option<Name>,
}

/// A context whose collectives also compare a tag. [`Context::tagged`] makes it; use it wherever a
/// `&Context` is wanted.
#[derive(Debug)]
pub struct Tagged<'a>(Context, PhantomData<&'a Context>);

impl Deref for Tagged<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

impl Team {
    /// Makes a context. Local: it waits for nobody. The name must not be in use on this unit.
    #[track_caller]
    pub fn context(&self, id: impl Into<AllocId>) -> Result<Context> {
        let id = id.into();
        self.engine()
            .step(Origin::here("Team::context"), Some(&id))?;
        Context::new(self, id)
    }

    /// Runs `work` with a new context. If it returns an error, the calls that other units make on
    /// the context fail at once with its text, which merely dropping a context cannot tell them.
    /// Local.
    ///
    /// ```
    /// let errors = dart::run_in_process(2, |ctx| {
    ///     let outcome = ctx
    ///         .team()
    ///         .with_context("job", |job| match job.team().unit() {
    ///             0 => job.barrier(),
    ///             _ => Err(dart::Error::other("no input")),
    ///         });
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
        work(&ctx).inspect_err(|error| {
            ctx.fail(
                &self
                    .engine()
                    .failure_in(self.members(), Failure::of_error(error)),
            )
        })
    }
}

impl Context {
    pub(crate) fn new(team: &Team, id: AllocId) -> Result<Self> {
        let (stream, name) = Stream::open(team, Space::Context, id)?;
        note_calling_thread(team.engine().site());
        Ok(Context {
            stream: Arc::new(stream),
            outer: Cell::default(),
            has_told_of_panic: Cell::default(),
            team: team.clone(),
            work_tag: None,
            made_for: Work::current(),
            call_sites: OnceCell::new(),
            policy: Cell::default(),
            workers: Cell::default(),
            name: Some(name),
        })
    }

    /// Readies the context for the next of the work items that it serves.
    #[inline]
    pub(crate) fn reset(&mut self, scope: u64, policy: Policy, workers: usize) {
        self.team.scope = scope;
        self.made_for = Work::Item(scope);
        self.policy.set(policy);
        self.workers.set(Some(workers));
    }

    /// Whether a call on this context, from this thread, is known to meet the same work on every
    /// unit.
    #[inline]
    pub(crate) fn is_identified(&self) -> bool {
        match Work::current() {
            _ if self.work_tag.is_some() => true,
            Work::Main => true,
            // Items may take turns on a context from outside, as behind a mutex, in any order.
            item @ Work::Item(_) => item == self.made_for,
            Work::Unknown => false,
        }
    }

    pub(crate) fn call_sites(&self) -> &CallSites {
        self.call_sites
            .get_or_init(|| self.team.engine().unit_state().get())
    }

    /// This context, with a tag that says what work its calls belong to. Local.
    ///
    /// Closures cannot be compared, but tags can. If threads that take their work from a queue meet
    /// with different work, all get an [`ErrorKind::Mismatch`](crate::ErrorKind) that shows both
    /// tags, and the context goes on. The closures of a tagged search or reduction are not tested
    /// against other units' elements, so they may differ by unit.
    ///
    /// ```
    /// dart::run_in_process(2, |ctx| {
    ///     assert_eq!(ctx.tagged(("query", 7)).all_reduce(1, |a, b| a + b)?, 2);
    ///     let error = ctx
    ///         .tagged(("query", ctx.team().unit()))
    ///         .barrier()
    ///         .unwrap_err();
    ///     assert_eq!(error.kind(), dart::ErrorKind::Mismatch);
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    pub fn tagged(&self, tag: impl Into<AllocId>) -> Tagged<'_> {
        let tag = match &self.work_tag {
            Some(outer) => (outer, tag).into(),
            None => tag.into(),
        };
        let tagged = Context {
            stream: self.stream.clone(),
            outer: self.outer.clone(),
            has_told_of_panic: Cell::default(),
            team: self.team.clone(),
            work_tag: Some(tag),
            made_for: self.made_for,
            call_sites: OnceCell::new(),
            policy: self.policy.clone(),
            workers: self.workers.clone(),
            name: None,
        };
        Tagged(tagged, PhantomData)
    }

    pub(crate) fn fail(&self, cause: &Error) {
        self.stream.fail(self.stream.calls.load(Relaxed), cause);
    }

    /// The team whose units take part. Local.
    #[inline]
    pub fn team(&self) -> &Team {
        &self.team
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

    /// How many items [`par_map`](crate::par_map) or [`serve`](crate::serve) runs at a time on this
    /// unit. Local.
    ///
    /// By default it is `DASH_THREADS`; 2 in a deterministic simulation; and 1 inside an item that
    /// has others beside it.
    pub fn workers(&self) -> usize {
        let engine = self.team.engine();
        let default = if engine.scheduler().is_some() {
            2
        } else {
            engine.site().threads
        };
        if engine.can_start_threads() {
            self.workers.get().unwrap_or(default).max(1)
        } else {
            1
        }
    }

    /// Sets the number of [`workers`](Self::workers); 0 counts as 1. Local: units may differ.
    pub fn set_workers(&self, workers: usize) {
        self.workers.set(Some(workers));
    }
}

/// What containers ask of a [`Context`].
pub trait ContextExt {
    /// Refuses the allocation `id` unless its `team` is this context's.
    fn expect_team(&self, team: &Team, id: &AllocId) -> Result<()>;
}

impl ContextExt for Context {
    #[inline]
    fn expect_team(&self, team: &Team, id: &AllocId) -> Result<()> {
        if team != self.team() {
            return Err(error!(
                WrongTeam,
                "{id} belongs to team {:?}, but the context belongs to team {:?}. Use a context \
                 of the array's own team.",
                team.name(),
                self.team().name()
            ));
        }
        Ok(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.name.is_none() {
            return;
        }
        self.stream.cancel_unwaited();
        if std::thread::panicking() {
            self.stream.fail_by_panic(self.stream.calls.load(Relaxed));
        }
        self.stream.close();
    }
}

impl Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("id", self.id())
            .field("team", self.team())
            .finish()
    }
}
