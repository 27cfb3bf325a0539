//! Whether any thread of this process could go on by itself.
//!
//! Each thread is one of three things. A [`Bystander`] never acts for the program. A thread in one
//! of DASH's waits says so itself, through a [`Presence`]. Of any other the kernel is asked, and
//! only an endless sleep that nothing outside the process can end counts as blocked. Whatever
//! cannot be told counts as able to go on.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::proc::{self, Process};
use super::threads::{BirthMark, own_id};

/// How long no census is taken after one has found a thread at work, or one that has yet to answer.
/// So a busy job hardly pays for them, even with hundreds of units in one process.
const REST_AFTER_WORK: Duration = Duration::from_secs(1);
const REST_AFTER_SILENCE: Duration = Duration::from_millis(50);

/// Rises with each [`call_roll`].
static ROLL_CALL: AtomicU64 = AtomicU64::new(1);
static REGISTER: Mutex<Register> = Mutex::new(Register {
    bystanders: Vec::new(),
    tests: 0,
    signals_of_mpi: 0,
    waits: BTreeMap::new(),
    waits_so_far: 0,
});
/// Whoever takes a census holds the lock.
static RESTS_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);

struct Register {
    bystanders: Vec<u32>,
    /// How many [`TestHarness`]es there are.
    tests: usize,
    /// The signals for which MPI has set handlers, as a mask.
    signals_of_mpi: u64,
    /// By thread and by the wait's number. Where waits are nested, the thread is in the last.
    waits: BTreeMap<(u32, u64), Arc<Answer>>,
    waits_so_far: u64,
}

/// A waiting thread's latest word that it has looked, and found nothing to do.
#[derive(Default)]
struct Answer {
    /// The roll call after which the look began; 0 before the first.
    roll_call: AtomicU64,
    /// How much had happened on the thread's unit by its end.
    activity: AtomicU64,
}

/// Marks a thread as one that can end none of the program's waits, until dropped. Such a thread may
/// sleep and do I/O without hiding a deadlock.
#[derive(Debug)]
pub struct Bystander(u32);

impl Bystander {
    fn thread(id: u32) -> Self {
        REGISTER.lock().bystanders.push(id);
        Bystander(id)
    }

    /// Local.
    pub fn this_thread() -> Self {
        Self::thread(own_id())
    }

    /// Runs `start`, and returns the threads that MPI has started in it. The program's other
    /// threads may start some meanwhile, so MPI's are told by a mark that they inherit.
    #[cfg_attr(not(has_mpi), expect(dead_code))]
    pub(crate) fn of_mpi<R>(start: impl FnOnce() -> R) -> (R, Vec<Self>) {
        let before = Process::read();
        let mark = BirthMark::set();
        let outcome = start();
        drop(mark);
        let Some((before, after)) = before.zip(Process::read()) else {
            return (outcome, Vec::new());
        };
        REGISTER.lock().signals_of_mpi |= after.caught_signals & !before.caught_signals;
        let is_of_mpi = |thread: &u32| {
            !before.threads.contains(thread) && proc::blocks(*thread, BirthMark::SIGNAL)
        };
        (
            outcome,
            after
                .threads
                .into_iter()
                .filter(is_of_mpi)
                .map(Self::thread)
                .collect(),
        )
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        let bystanders = &mut REGISTER.lock().bystanders;
        let place = bystanders
            .iter()
            .position(|&thread| thread == self.0)
            .expect("it was added");
        bystanders.swap_remove(place);
    }
}

/// Says that the process's first thread is that of Rust's test harness, until dropped. It waits for
/// the tests with a timeout, after which it only says that one is slow. So that wait counts as
/// endless.
pub(crate) struct TestHarness(());

impl TestHarness {
    /// Cargo keeps test programs in `deps`, and the harness runs each test on a thread with its
    /// name.
    pub fn if_this_is_a_test() -> Option<Self> {
        let is_in_deps = std::env::current_exe().ok()?.parent()?.ends_with("deps");
        let is_test = is_in_deps && std::thread::current().name()? != "main";
        REGISTER.lock().tests += usize::from(is_test);
        is_test.then(|| TestHarness(()))
    }
}

impl Drop for TestHarness {
    fn drop(&mut self) {
        REGISTER.lock().tests -= 1;
    }
}

/// Lists this thread as waiting in DASH, until dropped.
pub(crate) struct Presence {
    place: (u32, u64),
    answer: Arc<Answer>,
    /// The latest roll call before the look that is now under way.
    heard: u64,
}

impl Presence {
    /// Call it before a look.
    pub fn enter() -> Self {
        let answer = Arc::<Answer>::default();
        let mut register = REGISTER.lock();
        register.waits_so_far += 1;
        let place = (own_id(), register.waits_so_far);
        register.waits.insert(place, answer.clone());
        Presence {
            place,
            answer,
            heard: roll_call(),
        }
    }

    /// The thread has looked at all that it waits for, since `enter` or the last such call, and has
    /// to wait on.
    pub fn found_nothing(&mut self, activity: u64) {
        self.answer.activity.store(activity, SeqCst);
        self.answer.roll_call.store(self.heard, SeqCst);
        self.heard = roll_call();
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        REGISTER.lock().waits.remove(&self.place);
    }
}

/// Asks the waiting threads to look once more. Returns the number to pass to [`take`].
pub(crate) fn call_roll() -> u64 {
    ROLL_CALL.fetch_add(1, SeqCst) + 1
}

pub(crate) fn roll_call() -> u64 {
    ROLL_CALL.load(SeqCst)
}

/// A fingerprint of the threads' states, if all are blocked and those in DASH have looked since
/// `roll_call`. Between two equal fingerprints no thread has left its wait.
pub(crate) fn take(roll_call: u64) -> Option<u64> {
    let mut rests_until = RESTS_UNTIL.try_lock()?;
    if rests_until.is_some_and(|until| Instant::now() < until) {
        return None;
    }
    count(roll_call)
        .inspect_err(|&rest| *rests_until = Some(Instant::now() + rest))
        .ok()
}

/// The error says how long to rest.
fn count(roll_call: u64) -> Result<u64, Duration> {
    // Whoever has attached a debugger may change anything, or wants to look at the deadlock.
    let process = Process::read()
        .filter(|process| !process.is_traced)
        .ok_or(REST_AFTER_WORK)?;
    // A handler may wake any thread, as in a server that waits to be told to stop.
    let may_be_signalled = process.catches_signals_beyond(REGISTER.lock().signals_of_mpi);
    let harness = (REGISTER.lock().tests > 0).then(std::process::id);
    let sleep_of =
        |thread| proc::endless_sleep(thread, Some(thread) == harness).filter(|_| !may_be_signalled);
    let mut fingerprint = DefaultHasher::new();
    let mut all_have_answered = true;
    for &thread in &process.threads {
        match role_of(thread, roll_call.max(1)) {
            ThreadRole::Bystander => (),
            ThreadRole::HasLooked { wait, activity } => {
                (thread, wait, activity).hash(&mut fingerprint)
            }
            // From the first such thread on, the question is only how long to rest.
            ThreadRole::HasYetToLook if !all_have_answered => (),
            ThreadRole::HasYetToLook => match sleep_of(thread) {
                Some(sleep) => (thread, sleep).hash(&mut fingerprint),
                None => all_have_answered = false,
            },
            ThreadRole::Outside => {
                (thread, sleep_of(thread).ok_or(REST_AFTER_WORK)?).hash(&mut fingerprint)
            }
        }
    }
    if all_have_answered {
        Ok(fingerprint.finish())
    } else {
        Err(REST_AFTER_SILENCE)
    }
}

enum ThreadRole {
    Bystander,
    HasLooked {
        wait: u64,
        activity: u64,
    },
    /// It sleeps, or its wait runs code of the program's, which may block in its turn.
    HasYetToLook,
    Outside,
}

fn role_of(thread: u32, roll_call: u64) -> ThreadRole {
    let register = REGISTER.lock();
    match register
        .waits
        .range((thread, 0)..=(thread, u64::MAX))
        .next_back()
    {
        Some((&(_, wait), answer)) if answer.roll_call.load(SeqCst) >= roll_call => {
            ThreadRole::HasLooked {
                wait,
                activity: answer.activity.load(SeqCst),
            }
        }
        Some(_) => ThreadRole::HasYetToLook,
        None if register.bystanders.contains(&thread) => ThreadRole::Bystander,
        None => ThreadRole::Outside,
    }
}
