//! A set of units.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::base::counters::Counters;
use crate::base::error::{Result, error};
use crate::base::id::{AllocId, Space, StreamKey};
use crate::base::members::{Members, WORLD};
use crate::base::unit_list::UnitList;
use crate::engine::Engine;
use crate::engine::owner::segments::SegmentDirectory;
use crate::engine::site::{AccessPath, JobInfo};

/// A set of units. Clones are handles to one team, which lives until its last handle, context and
/// array are gone.
///
/// Any thread may call any method. All are local unless they say otherwise.
///
/// ```
/// let places = dart::run_in_process(3, |ctx| Ok((ctx.team().unit(), ctx.team().size()))).unwrap();
/// assert_eq!(places, [(0, 3), (1, 3), (2, 3)]);
/// ```
#[derive(Clone)]
pub struct Team {
    pub(crate) state: Arc<TeamState>,
    /// The work item to which the names given through this handle belong, or 0.
    pub(crate) scope: u64,
}

pub(crate) struct TeamState {
    pub engine: Arc<Engine>,
    pub members: Arc<Members>,
    pub directory: Arc<SegmentDirectory>,
    pub destroyed: AtomicBool,
    pub shrinks: AtomicU64,
}

impl Team {
    pub(crate) fn new(engine: Arc<Engine>, members: Members) -> Self {
        engine.join_team(&members);
        let members = Arc::new(members);
        let directory = engine.segments().add_team(&members);
        let state = TeamState {
            engine,
            members,
            directory,
            destroyed: false.into(),
            shrinks: 0.into(),
        };
        Team {
            state: Arc::new(state),
            scope: 0,
        }
    }

    pub(crate) fn in_scope(&self, scope: u64) -> Self {
        Team {
            state: self.state.clone(),
            scope,
        }
    }

    pub(crate) fn key(&self, space: Space, id: AllocId) -> StreamKey {
        StreamKey {
            team: self.members().id,
            scope: self.scope,
            space,
            id,
        }
    }

    pub(crate) fn world(engine: Arc<Engine>) -> Self {
        let nodes = &engine.site().nodes;
        let members = Members::new(
            WORLD,
            "world".into(),
            engine.site().me,
            UnitList::all(nodes.unit_count()),
            nodes,
        );
        Team::new(engine, members)
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.state.engine
    }

    #[inline]
    pub(crate) fn members(&self) -> &Arc<Members> {
        &self.state.members
    }

    pub(crate) fn check_unit(&self, role: &str, unit: usize) -> Result<()> {
        if unit >= self.size() {
            return Err(error!(
                OutOfBounds,
                "{role} is unit {unit}, but the team has units 0 to {}.",
                self.size() - 1
            ));
        }
        Ok(())
    }

    fn world_unit(&self, unit: usize) -> Option<usize> {
        (unit < self.size()).then(|| self.members().world_unit(unit))
    }

    /// This unit's number in the team, from 0.
    #[inline]
    pub fn unit(&self) -> usize {
        self.state.members.me
    }

    /// The number of units.
    #[inline]
    pub fn size(&self) -> usize {
        self.state.members.size()
    }

    /// The name that errors print: `world`, or the parent's name and the colour of the split.
    pub fn name(&self) -> &str {
        &self.state.members.name
    }

    /// The number that `unit` of this team has in `other`, if it is in both.
    pub fn translate(&self, unit: usize, other: &Team) -> Option<usize> {
        other.members().unit_of(self.world_unit(unit)?)
    }

    /// The node of `unit`, if the team has such a unit. Nodes are numbered from 0 over the whole
    /// job.
    pub fn node_of(&self, unit: usize) -> Option<usize> {
        Some(self.engine().site().nodes.node_of(self.world_unit(unit)?))
    }

    /// The units on this unit's node, itself included.
    pub fn node_units(&self) -> Vec<usize> {
        self.members().topology.neighbours.clone()
    }

    /// How one-sided calls reach `unit`, if the team has such a unit.
    pub fn path_to(&self, unit: usize) -> Option<AccessPath> {
        Some(self.engine().site().path_to(self.world_unit(unit)?))
    }

    /// Facts about the job and its settings.
    pub fn info(&self) -> JobInfo {
        JobInfo::from(self.engine().site())
    }

    /// What this unit has done so far.
    pub fn counters(&self) -> Counters {
        self.engine().counters()
    }

    /// Runs the program's own MPI calls while DASH makes none, as
    /// [`ThreadLevel::Serialized`](crate::ThreadLevel) demands. Other nodes are not served
    /// meanwhile, so call it after a barrier, and call nothing of DASH inside.
    pub fn exclusive_mpi<R>(&self, work: impl FnOnce() -> R) -> R {
        let (mut work, mut outcome) = (Some(work), None);
        self.engine()
            .transport()
            .exclusively(&mut || outcome = work.take().map(|work| work()));
        outcome.expect("the transport runs the work once")
    }
}

/// What containers ask of a [`Team`] about its job.
pub trait TeamExt {
    /// A random number that all units of this job share, and no other job.
    fn job_id(&self) -> u64;

    /// Whether this is a deterministic simulation, in which nothing may be left to chance.
    fn is_deterministic(&self) -> bool;

    /// Whether all units of the team share memory.
    fn is_on_one_node(&self) -> bool;

    /// This unit's one `T`, made on first use and let go when its `run` ends.
    fn unit_state<T: Default + Send + Sync + 'static>(&self) -> Arc<T>;
}

impl TeamExt for Team {
    fn job_id(&self) -> u64 {
        self.engine().site().job_id
    }

    fn is_deterministic(&self) -> bool {
        self.engine().scheduler().is_some()
    }

    fn is_on_one_node(&self) -> bool {
        self.members().topology.node_count() == 1
    }

    fn unit_state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.engine().unit_state().get()
    }
}

impl PartialEq for Team {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl Eq for Team {}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Team")
            .field("name", &self.name())
            .field("unit", &self.unit())
            .field("size", &self.size())
            .finish()
    }
}
