//! Small tools for test bodies.

pub mod samples;
pub mod seeded;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::FileExt;
use std::pin::pin;
use std::sync::{Arc, Once};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use dash::{Context, Error, ErrorKind, Result, Simulation};

/// Runs `body(0)` to `body(count - 1)` on a thread each.
pub fn on_threads<R: Send>(
    count: usize,
    body: impl Fn(usize) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let body = &body;
    dash::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|t| scope.spawn(move || body(t))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a test thread panicked"))
            .collect()
    })
}

/// Runs `body` in this process on each number of units, and returns what unit 0 has returned.
pub fn on_each_count<R: Send>(
    counts: &[usize],
    body: impl Fn(&Context) -> Result<R> + Sync,
) -> Vec<R> {
    let run = |&units: &usize| {
        let job = Simulation::new(units).settings(dash::Builder::new().threads(2));
        job.run(&body).unwrap().swap_remove(0)
    };
    counts.iter().map(run).collect()
}

pub fn pause(milliseconds: u64) {
    dash::thread::sleep(Duration::from_millis(milliseconds));
}

/// Makes it deterministic. `TEST_SCHEDULE` is added to the seed, or is `none` to leave the order to
/// the system.
pub fn scheduled(simulation: Simulation, seed: u64) -> Simulation {
    let offset = match std::env::var("TEST_SCHEDULE").as_deref() {
        Ok("none") => return simulation,
        Ok(text) => text.parse().expect("TEST_SCHEDULE is a number or `none`"),
        Err(_) => 0,
    };
    simulation
        .deterministic(seed.wrapping_add(offset))
        .step_limit(u64::MAX)
}

/// An executor that polls only when it is woken, so a lost wake-up hangs.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Bell(dash::thread::Sender<()>);
    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    let (bell, rung) = dash::thread::channel();
    let (waker, mut future) = (Waker::from(Arc::new(Bell(bell))), pin!(future));
    loop {
        match future
            .as_mut()
            .poll(&mut std::task::Context::from_waker(&waker))
        {
            Poll::Ready(output) => return output,
            Poll::Pending => rung.recv().expect("the waker is alive"),
        }
    }
}

/// The error of a call that must fail with this kind, and say all these things.
#[track_caller]
pub fn fails<T>(result: Result<T>, kind: ErrorKind, says: &[&str]) -> Error {
    let Err(error) = result else {
        panic!("expected an error of kind {kind:?}, but the call succeeded")
    };
    assert_eq!(error.kind(), kind, "{error}");
    for text in says {
        assert!(
            error.to_string().contains(text),
            "{text:?} is not in: {error}"
        );
    }
    error
}

/// Like `fails`, and every unit has the same message, and `ctx` still works.
#[track_caller]
pub fn fails_everywhere<T>(
    ctx: &Context,
    result: Result<T>,
    kind: ErrorKind,
    says: &[&str],
) -> Result<()> {
    let message = fails(result, kind, says).to_string();
    let mut hasher = DefaultHasher::new();
    message.hash(&mut hasher);
    let hashes = ctx.all_gather(hasher.finish())?;
    assert!(
        hashes.iter().all(|&hash| hash == hashes[0]),
        "another unit has another error than: {message}"
    );
    Ok(())
}

/// The number in a program's `index`th argument.
pub fn argument(index: usize) -> usize {
    std::env::args()
        .nth(index + 1)
        .and_then(|text| text.parse().ok())
        .expect("a number as argument")
}

/// A size from `/proc/self/status`.
pub fn status_bytes(name: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| {
        line.strip_prefix(name)?
            .strip_prefix(':')?
            .trim()
            .strip_suffix(" kB")
    });
    kib.unwrap().parse::<usize>().unwrap() << 10
}

/// Sets the soft limit of this process, as `ulimit` does.
pub fn lower_limit(resource: libc::c_int, to: usize) {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the pointer is to an `rlimit`.
    unsafe {
        assert_eq!(libc::getrlimit(resource as _, &mut limit), 0);
        limit.rlim_cur = to as _;
        assert_eq!(libc::setrlimit(resource as _, &limit), 0);
    }
}

/// Sets `ulimit -d` to `bytes` more than is in use. A fixed limit would also count the static data
/// of the MPI library, of which Intel's has 148 MiB.
pub fn leave_private_memory(bytes: usize) {
    lower_limit(libc::RLIMIT_DATA as _, status_bytes("VmData") + bytes);
}

/// What `work` returns, and by how many bytes the process's memory rose at most meanwhile.
pub fn peak_growth<R>(work: impl FnOnce() -> R) -> (R, usize) {
    static CODE_IS_MAPPED: Once = Once::new();
    CODE_IS_MAPPED.call_once(|| map_own_code().unwrap());
    // Sets the peak to what is in use now.
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    let before = status_bytes("VmHWM");
    let outcome = work();
    (outcome, status_bytes("VmHWM").saturating_sub(before))
}

/// Code counts as the process's memory from when it first runs, and the kernel may map megabytes
/// around it.
fn map_own_code() -> std::io::Result<()> {
    let executable = std::env::current_exe()?;
    let memory = std::fs::File::open("/proc/self/mem")?;
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    for line in maps
        .lines()
        .filter(|line| line.contains(" r-xp ") && line.ends_with(&*executable.to_string_lossy()))
    {
        let mut addresses = line
            .split(['-', ' '])
            .map(|text| u64::from_str_radix(text, 16).expect("an address"));
        let (start, end) = (addresses.next().unwrap(), addresses.next().unwrap());
        for page in (start..end).step_by(4096) {
            memory.read_exact_at(&mut [0], page)?;
        }
    }
    Ok(())
}
