//! The asynchronous calls under way. A task is polled only after it was woken, by whichever thread
//! drives the engine.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};

use crate::base::counters::without_bytes_of_this_thread;
use crate::base::wait::CURRENT_CALL;
use crate::sync::{Acquire, AtomicUsize, Mutex, Relaxed, Release};

pub(crate) type Protocol = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A task that waits is owned by its wakers.
struct Task {
    state: Mutex<TaskState>,
    tasks: Weak<Tasks>,
}

enum TaskState {
    Waiting(Protocol),
    Queued,
    /// Being polled. The state's lock is not held meanwhile, so a reduction's operation in the task
    /// may itself wait.
    Running {
        is_woken: bool,
    },
    Done,
}

#[derive(Default)]
pub(crate) struct Tasks {
    ready: Mutex<VecDeque<(Arc<Task>, Protocol)>>,
    /// The length of `ready`. A thread that adds to it runs the tasks next, or rings the doorbell.
    ready_count: AtomicUsize,
    unfinished: AtomicUsize,
    /// How many are in `ready`, or have been taken from there and are being polled.
    awake: std::sync::atomic::AtomicUsize,
    polls: std::sync::atomic::AtomicUsize,
}

impl Tasks {
    /// Makes `protocol` a task, and polls it at once on this thread. Returns whether it is still
    /// unfinished.
    pub fn spawn(self: &Arc<Self>, protocol: Protocol) -> bool {
        self.unfinished.fetch_add(1, Relaxed);
        self.poll(
            Arc::new(Task {
                state: Mutex::new(TaskState::Queued),
                tasks: Arc::downgrade(self),
            }),
            protocol,
        )
    }

    pub fn any_unfinished(&self) -> bool {
        self.unfinished.load(Relaxed) > 0
    }

    /// Whether every task waits to be woken.
    pub fn all_wait(&self) -> bool {
        self.awake.load(Acquire) == 0
    }

    /// How often any task has been polled.
    pub fn polls(&self) -> usize {
        self.polls.load(Relaxed)
    }

    /// Returns whether there was any to run.
    #[inline]
    pub fn run_ready(&self) -> bool {
        let count = self.ready_count.load(Relaxed);
        for _ in 0..count {
            let mut ready = self.ready.lock();
            let Some((task, protocol)) = ready.pop_front() else {
                break;
            };
            self.ready_count.store(ready.len(), Relaxed);
            drop(ready);
            // The task is no part of the call in which this thread happens to wait.
            let call = CURRENT_CALL.take();
            without_bytes_of_this_thread(|| _ = self.poll(task, protocol));
            CURRENT_CALL.set(call);
            self.awake.fetch_sub(1, Release);
        }
        count > 0
    }

    fn poll(&self, task: Arc<Task>, mut protocol: Protocol) -> bool {
        let waker = Waker::from(task.clone());
        self.polls.fetch_add(1, Relaxed);
        *task.state.lock() = TaskState::Running { is_woken: false };
        while protocol
            .as_mut()
            .poll(&mut Context::from_waker(&waker))
            .is_pending()
        {
            let mut state = task.state.lock();
            if matches!(*state, TaskState::Running { is_woken: false }) {
                *state = TaskState::Waiting(protocol);
                return true;
            }
            *state = TaskState::Running { is_woken: false };
        }
        *task.state.lock() = TaskState::Done;
        self.unfinished.fetch_sub(1, Relaxed);
        false
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        let mut state = self.state.lock();
        match std::mem::replace(&mut *state, TaskState::Queued) {
            TaskState::Waiting(protocol) => {
                drop(state);
                if let Some(tasks) = self.tasks.upgrade() {
                    tasks.awake.fetch_add(1, Relaxed);
                    let mut ready = tasks.ready.lock();
                    ready.push_back((self, protocol));
                    tasks.ready_count.store(ready.len(), Relaxed);
                }
            }
            TaskState::Running { .. } => *state = TaskState::Running { is_woken: true },
            other => *state = other,
        }
    }
}
