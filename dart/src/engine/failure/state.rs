//! What is known of failures, and which waits they end.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::base::error::{Error, ErrorKind, Lineage, Result};
use crate::base::failure::Failure;
use crate::base::members::Members;
use crate::base::wait::{Reliance, Standing, Wait};
use crate::sync::clock::Moment;
use crate::sync::{Acquire, AtomicBool, Mutex, MutexGuard, Release};
use crate::transport::wire::agreement::AgreementKey;

/// A unit may fail just after its part in a collective. The others get this long to finish theirs.
const TIME_TO_FINISH: Duration = Duration::from_millis(400);
/// A context that is dropped by `?` cannot say why. Its unit gets this long to leave `run` with the
/// reason.
const TIME_TO_EXPLAIN: Duration = Duration::from_millis(1000);
/// Bounds the list of poisons, as one that arrives after its stream has closed is never removed.
/// Dropping the oldest is safe: the failure also spreads by the stream's end markers.
const MOST_POISONS: usize = 1024;
/// How many of the errors that the program has been given are kept, to know them when it fails.
const MOST_REMEMBERED: usize = 16;
/// A message can be late for the end of its failure scope, but not for so many more.
const MOST_FAILED_SCOPES: usize = 1024;

/// How another unit has gone. The error in `Failed` is a *cause*: it names the failed unit, with
/// its own message.
#[derive(Clone)]
pub(crate) enum Fate {
    Left,
    Failed(Error),
    Died,
}

/// What the calls that depend on a failed unit return.
pub(crate) fn blame(cause: &Error, team: &Members) -> Error {
    if cause.kind() == ErrorKind::PeerDied {
        return cause.clone();
    }
    let unit = cause
        .unit()
        .map_or("a unit".to_owned(), |unit| team.call(unit));
    let kind = if cause.kind() == ErrorKind::Timeout {
        ErrorKind::Timeout
    } else {
        ErrorKind::PeerFailed
    };
    cause.caused(kind, cause.unit(), format!("{unit} failed: {cause}"))
}

impl Fate {
    fn error(&self, unit: usize, team: &Members) -> Error {
        let (kind, text) = match self {
            Fate::Failed(cause) => return blame(cause, team),
            Fate::Left => (
                ErrorKind::PeerLeft,
                "left `run` without making this call. Every unit must make it.",
            ),
            Fate::Died => (
                ErrorKind::PeerDied,
                "has died. The survivors can `shrink` the team and go on.",
            ),
        };
        Error::with_unit(kind, Some(unit), format!("{} {text}", team.call(unit)))
    }
}

/// Whether what a wait is for can still come.
pub(crate) enum WaitStatus {
    Clear,
    /// It may be lost once more time has passed.
    Unsure,
    Lost(Error),
}

impl WaitStatus {
    /// The worse of the two; this one if both are lost.
    pub fn or(self, other: impl FnOnce() -> WaitStatus) -> WaitStatus {
        match self {
            WaitStatus::Lost(_) => self,
            _ => Some(other())
                .filter(|other| !matches!(other, WaitStatus::Clear))
                .unwrap_or(self),
        }
    }
}

impl From<Option<Error>> for WaitStatus {
    fn from(error: Option<Error>) -> Self {
        error.map_or(WaitStatus::Clear, WaitStatus::Lost)
    }
}

/// The news, behind a flag that spares a healthy job the lock.
#[derive(Default)]
pub(crate) struct Failures {
    known: Mutex<FailureState>,
    has_news: AtomicBool,
}

impl Failures {
    pub fn known(&self) -> MutexGuard<'_, FailureState> {
        self.known.lock()
    }

    /// Applies a change that may end waits. The caller must then wake all waits.
    pub fn report<R>(&self, change: impl FnOnce(&mut FailureState) -> R) -> R {
        let mut known = self.known.lock();
        self.has_news.store(true, Release);
        let outcome = change(&mut known);
        // Clear the flag once nothing is left, so that a job that has recovered stops taking the
        // lock.
        self.has_news.store(!known.is_quiet(), Release);
        outcome
    }

    #[inline]
    pub fn any_news(&self) -> Option<MutexGuard<'_, FailureState>> {
        self.has_news.load(Acquire).then(|| self.known.lock())
    }
}

/// A notice that the collectives of the stream with `token` fail from number `from` on. Some unit
/// had begun only `begun` collectives when it ended the stream.
pub(crate) struct Poison {
    pub token: u64,
    pub from: u64,
    pub begun: u64,
    pub cause: Error,
}

/// A unit waits in `shrink`.
struct ShrinkAlarm {
    unit: usize,
    agreement: AgreementKey,
    cause: Error,
    since: Moment,
}

/// A unit has failed in a failure scope (a phase, a work item or a service's clients), and waits at
/// its exit.
struct Desertion {
    unit: usize,
    failure_scope: u64,
    cause: Error,
    /// When it arrived, if it is a rumour. That stands for all units that have failed there.
    rumoured_at: Option<Moment>,
}

impl Desertion {
    fn concerns(&self, wait: &Wait<'_>) -> bool {
        wait.standing == Standing::Inside(self.failure_scope) || wait.owner == self.failure_scope
    }

    /// Whether `wait` belongs to the failure scope and depends on the failed unit. That unit's
    /// earlier messages arrived before this notice, so no more will come. Waits for other units end
    /// as the failure spreads along the edges.
    fn ends(&self, wait: &Wait<'_>, from: Option<usize>) -> bool {
        self.rumoured_at.is_none()
            && self.concerns(wait)
            && from.map_or_else(
                || wait.team.unit_of(self.unit).is_some(),
                |from| from == self.unit,
            )
    }
}

#[derive(Default)]
pub(crate) struct FailureState {
    /// As each unit has told itself, or the transport. Its earlier messages have all arrived.
    fates: BTreeMap<usize, Fate>,
    /// The units that failed or died, in the order of the news, rumours included.
    casualties: Vec<(usize, Fate, Moment)>,
    /// The dead units that no `shrink` has left behind yet.
    unrecovered: Vec<usize>,
    poisons: Vec<Poison>,
    alarms: Vec<ShrinkAlarm>,
    desertions: Vec<Desertion>,
    /// The latest failure scopes that this unit has left with an error. News of them, and their
    /// letters, may come late.
    failed_scopes: VecDeque<u64>,
    /// What calls return since this unit has left or broken down.
    refusal: Option<Error>,
    /// The failure with which it has left.
    departure: Option<Error>,
    /// Why and when this unit's runtime broke down, as after a timeout or a transport error.
    pub breakdown: Option<(Error, Moment)>,
    /// The first panic on this unit that ended a context.
    pub first_panic: Option<Error>,
    /// A logical clock: the greatest `Lineage::depth` among the failures that this unit has heard
    /// of.
    depth: u32,
    /// The lineage of this unit's latest failure. A phase, a context and `run` may each announce
    /// the same failure as it unwinds, and all must give it the same depth.
    last_own: Option<Lineage>,
    /// The latest errors that other units have brought about here, the newest first.
    remembered: VecDeque<Error>,
}

impl FailureState {
    fn is_quiet(&self) -> bool {
        let lengths = [
            self.fates.len() + self.casualties.len(),
            self.poisons.len(),
            self.alarms.len(),
            self.desertions.len(),
        ];
        lengths == [0; 4] && self.refusal.is_none() && self.breakdown.is_none()
    }

    pub fn hear_of(&mut self, cause: &Error) {
        self.depth = self.depth.max(cause.lineage().depth);
    }

    pub fn remember(&mut self, error: &Error) {
        if self
            .remembered
            .front()
            .is_none_or(|last| last.message() != error.message())
        {
            self.remembered.truncate(MOST_REMEMBERED - 1);
            self.remembered.push_front(error.clone());
        }
    }

    /// Completes a failure whose error is of the program's own making: it may quote one of ours.
    pub fn trace(&self, failure: Failure) -> Failure {
        if failure.inner.as_ref().is_some_and(Error::stems_from_a_unit) {
            return failure;
        }
        // The `Debug` form of a string escapes its quotation marks.
        let is_quoted = |error: &&Error| {
            let escaped = error.message().replace('"', "\\\"");
            failure.text.contains(error.message()) || failure.text.contains(&escaped)
        };
        let quoted = self.remembered.iter().find(is_quoted).cloned();
        Failure {
            inner: quoted.or(failure.inner),
            text: failure.text,
        }
    }

    /// The cause with which unit `me` announces its own panic or error.
    pub fn own_cause(&mut self, me: usize, failure: Failure) -> Error {
        let Failure { text, inner } = self.trace(failure);
        let cause = match &inner {
            Some(inner) => inner.caused(ErrorKind::PeerFailed, Some(me), text),
            None => Error::with_unit(ErrorKind::PeerFailed, Some(me), text),
        };
        let root = cause.lineage().root;
        let is_echo = inner.is_some_and(|inner| inner.unit().is_some_and(|unit| unit != me));
        let depth = self
            .last_own
            .filter(|last| last.root == root)
            .map_or(self.depth + 1, |last| last.depth);
        cause.with_lineage(*self.last_own.insert(Lineage {
            root,
            is_echo,
            depth,
        }))
    }

    /// `error`, ranked behind every failure that this unit has heard of, as it may well follow from
    /// one.
    pub fn rank_last(&self, error: Error) -> Error {
        let lineage = Lineage {
            depth: self.depth + 1,
            ..error.lineage()
        };
        error.with_lineage(lineage)
    }

    /// In rising order.
    pub fn dead_units(&self) -> Vec<usize> {
        self.fates
            .iter()
            .filter(|(_, fate)| matches!(fate, Fate::Died))
            .map(|(&unit, _)| unit)
            .collect()
    }

    pub fn record(&mut self, unit: usize, fate: Fate, now: Moment) {
        match self
            .casualties
            .iter_mut()
            .find(|(known, ..)| *known == unit)
        {
            Some((_, known, _)) => *known = fate.clone(),
            None if matches!(fate, Fate::Left) => (),
            None => self.casualties.push((unit, fate.clone(), now)),
        }
        if matches!(fate, Fate::Died) {
            self.unrecovered.push(unit);
        }
        self.fates.insert(unit, fate);
    }

    /// A rumour says that `unit` has left with a failure.
    pub fn suspect(&mut self, unit: usize, cause: Error, now: Moment) {
        if !self.fates.contains_key(&unit) {
            self.casualties.push((unit, Fate::Failed(cause), now));
        }
    }

    pub fn note_recovery(&mut self, survivors: &Members) {
        self.unrecovered
            .retain(|&unit| survivors.unit_of(unit).is_some());
    }

    /// The error for the oldest death that no `shrink` has dealt with. Even outside `team`, it
    /// explains why a member gives up on its calls.
    fn recent_death(&self, team: &Members) -> Option<Error> {
        self.unrecovered
            .first()
            .map(|&unit| Fate::Died.error(unit, team))
    }

    pub fn poison(&mut self, new: Poison) {
        if self
            .poisons
            .iter()
            .any(|old| old.token == new.token && old.from <= new.from && old.begun <= new.begun)
        {
            return;
        }
        if self.poisons.len() == MOST_POISONS {
            self.poisons.remove(0);
        }
        self.poisons.push(new);
    }

    /// The fewest collectives that a unit is known to have begun on the stream before it ended it.
    pub fn fewest_begun(&self, token: u64) -> Option<u64> {
        self.poisons
            .iter()
            .filter(|poison| poison.token == token)
            .map(|poison| poison.begun)
            .min()
    }

    pub fn alarm(&mut self, unit: usize, agreement: AgreementKey, cause: Error, since: Moment) {
        if !self
            .alarms
            .iter()
            .any(|alarm| (alarm.unit, alarm.agreement) == (unit, agreement))
        {
            self.alarms.push(ShrinkAlarm {
                unit,
                agreement,
                cause,
                since,
            });
        }
    }

    pub fn forget_alarms(&mut self, agreement: AgreementKey) {
        self.alarms.retain(|alarm| alarm.agreement != agreement);
    }

    pub fn desertion(
        &mut self,
        unit: usize,
        failure_scope: u64,
        cause: Error,
        rumoured_at: Option<Moment>,
    ) {
        if !self.has_failed(failure_scope) {
            self.desertions.push(Desertion {
                unit,
                failure_scope,
                cause,
                rumoured_at,
            });
        }
    }

    /// Whether this unit has lately left the failure scope with an error.
    pub fn has_failed(&self, failure_scope: u64) -> bool {
        self.failed_scopes.contains(&failure_scope)
    }

    pub fn forget_desertions(&mut self, failure_scope: u64) {
        self.desertions
            .retain(|desertion| desertion.failure_scope != failure_scope);
        self.failed_scopes.truncate(MOST_FAILED_SCOPES - 1);
        self.failed_scopes.push_front(failure_scope);
    }

    pub fn deserters(&self) -> Vec<(usize, Error)> {
        self.desertions
            .iter()
            .map(|desertion| (desertion.unit, desertion.cause.clone()))
            .collect()
    }

    pub fn forget(&mut self, token: u64) {
        self.poisons.retain(|poison| poison.token != token);
    }

    pub fn note_breakdown(&mut self, error: &Error, now: Moment) {
        self.breakdown.get_or_insert_with(|| (error.clone(), now));
    }

    /// Returns false if the unit had closed before.
    pub fn close(&mut self, refusal: Error, cause: Option<Error>) -> bool {
        if self.refusal.is_some() {
            return false;
        }
        self.refusal = Some(refusal);
        self.departure = cause;
        true
    }

    /// Once this unit has left, its failure if it had one.
    pub fn departure(&self) -> Option<Option<Error>> {
        self.refusal.as_ref().map(|_| self.departure.clone())
    }

    /// The failure of this unit that `error` follows from, if that is a call's refusal after the
    /// unit has failed.
    pub fn departure_behind(&self, error: &Error) -> Option<&Error> {
        self.departure.as_ref().filter(|_| {
            self.refusal
                .as_ref()
                .is_some_and(|refusal| refusal.kind() == error.kind())
        })
    }

    pub fn fate(&self, unit: usize) -> Option<&Fate> {
        self.fates.get(&unit)
    }

    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.as_ref()
    }

    /// The causes that other units left with, in the order of the news.
    pub fn failures(&self) -> impl Iterator<Item = &Error> {
        self.casualties.iter().filter_map(|(_, fate, _)| {
            if let Fate::Failed(cause) = fate {
                Some(cause)
            } else {
                None
            }
        })
    }

    pub fn first_failure(&self) -> Option<&Error> {
        self.failures().next()
    }

    /// Whether the team's other units know, or soon will, that the stream is over.
    pub fn is_common_knowledge(&self, token: u64, team: &Members) -> bool {
        self.poisons.iter().any(|poison| poison.token == token) || self.admit(Some(team)).is_err()
    }

    /// Whether a member has failed, or any unit has died and no `shrink` has dealt with it.
    pub fn disturbs(&self, team: &Members) -> bool {
        !self.unrecovered.is_empty() || self.casualty(team).is_some()
    }

    pub fn casualty(&self, team: &Members) -> Option<(Error, Moment)> {
        let (unit, fate, since) = self
            .casualties
            .iter()
            .find(|(unit, ..)| team.unit_of(*unit).is_some())?;
        Some((fate.error(*unit, team), *since))
    }

    pub fn admit(&self, team: Option<&Members>) -> Result<()> {
        self.refusal
            .clone()
            .or_else(|| Some(self.casualty(team?)?.0))
            .map_or(Ok(()), Err)
    }

    /// Whether `wait`, which began at `since`, can still get its message from `from`.
    pub fn status(
        &self,
        wait: &Wait<'_>,
        from: Option<usize>,
        since: Moment,
        now: Moment,
    ) -> WaitStatus {
        let team = wait.team;
        if matches!(wait.reliance, Reliance::Nobody | Reliance::Queue) {
            return WaitStatus::Clear;
        }
        if let Some(refusal) = &self.refusal {
            return WaitStatus::Lost(refusal.clone());
        }
        let fate = from.and_then(|unit| Some((unit, self.fates.get(&unit)?)));
        if wait.reliance == Reliance::Service {
            // A unit that has left or failed serves on until all have.
            let death = fate.filter(|(_, fate)| matches!(fate, Fate::Died));
            return death.map(|(unit, fate)| fate.error(unit, team)).into();
        }
        if let Some(poison) = self
            .poisons
            .iter()
            .find(|poison| poison.token == wait.token && poison.from <= wait.seq)
        {
            return WaitStatus::Lost(poison.cause.clone());
        }
        if let Some(desertion) = self
            .desertions
            .iter()
            .find(|desertion| desertion.ends(wait, from))
        {
            return WaitStatus::Lost(blame(&desertion.cause, team));
        }
        let casualty = self.casualty(team);
        if let Some((unit, fate)) = fate {
            return WaitStatus::Lost(
                casualty.map_or_else(|| fate.error(unit, team), |(error, _)| error),
            );
        }
        let after = |since, period, error| {
            if now.is_past(since, period) {
                WaitStatus::Lost(error)
            } else {
                WaitStatus::Unsure
            }
        };
        casualty
            .map_or(WaitStatus::Clear, |(error, since)| {
                after(since, TIME_TO_FINISH, error)
            })
            .or(|| {
                let concerning = self
                    .desertions
                    .iter()
                    .filter(|desertion| desertion.concerns(wait));
                let mut rumours = concerning
                    .filter_map(|desertion| desertion.rumoured_at.zip(Some(&desertion.cause)));
                rumours.next().map_or(WaitStatus::Clear, |(since, cause)| {
                    after(since, TIME_TO_FINISH, blame(cause, team))
                })
            })
            .or(|| {
                let blocks = |alarm: &&ShrinkAlarm| team.unit_of(alarm.unit).is_some();
                let Some(alarm) = self.alarms.iter().find(blocks) else {
                    return WaitStatus::Clear;
                };
                // The sender may have called `shrink` before it knew who died. If this unit knows,
                // name the death.
                let death = self
                    .recent_death(team)
                    .filter(|_| alarm.cause.unit().is_none());
                after(
                    since.max(alarm.since),
                    TIME_TO_EXPLAIN,
                    death.unwrap_or_else(|| blame(&alarm.cause, team)),
                )
            })
    }

    /// Why `unit` will not make a call, having ended its stream at `since` without saying why.
    pub fn explain(&self, unit: usize, since: Moment, team: &Members, now: Moment) -> WaitStatus {
        let fate = || self.fates.get(&unit).map(|fate| fate.error(unit, team));
        if let Some(error) = self.casualty(team).map(|(error, _)| error).or_else(fate) {
            return WaitStatus::Lost(error);
        }
        if !now.is_past(since, TIME_TO_EXPLAIN) {
            return WaitStatus::Unsure;
        }
        let text = "dropped this context without making this call. Every unit must make the same \
                    calls on it.";
        let dropped = || {
            Error::with_unit(
                ErrorKind::PeerLeft,
                Some(unit),
                format!("{} {text}", team.call(unit)),
            )
        };
        WaitStatus::Lost(self.recent_death(team).unwrap_or_else(dropped))
    }
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn unclaimed_poison_does_not_pile_up() {
    let mut known = FailureState::default();
    for token in (1..=3 * MOST_POISONS as u64).flat_map(|token| [token; 2]) {
        known.poison(Poison {
            token,
            from: 0,
            begun: 0,
            cause: Error::other("late"),
        });
    }
    let newest = 2 * MOST_POISONS as u64 + 1..=3 * MOST_POISONS as u64;
    assert!(known.poisons.iter().map(|poison| poison.token).eq(newest));
}
