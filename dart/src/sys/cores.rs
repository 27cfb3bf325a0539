//! The cores that a unit may use, and how the kernel shares them out.
#![allow(unsafe_code)]

/// A set of up to 1,024 cores.
pub(crate) type Mask = [u64; 16];

/// The cores on which process `pid` may run; 0 is this one. Empty if that is not known.
#[cfg_attr(not(target_os = "linux"), expect(unused_mut, unused_variables))]
pub(crate) fn mask_of(pid: u32) -> Mask {
    let mut mask = Mask::default();
    #[cfg(target_os = "linux")]
    if let Ok(set) = nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(pid as i32)) {
        for core in (0..64 * mask.len()).filter(|&core| set.is_set(core) == Ok(true)) {
            mask[core / 64] |= 1 << (core % 64);
        }
    }
    mask
}

/// The cores in this process's mask, and how many of them its cgroup's quota lets it keep busy.
pub(crate) fn available() -> (usize, usize) {
    let quota = std::thread::available_parallelism().map_or(1, usize::from);
    (count(&mask_of(0)).max(quota), quota)
}

pub(crate) fn count(mask: &Mask) -> usize {
    mask.iter().map(|word| word.count_ones() as usize).sum()
}

/// Asks the kernel to end this thread's naps on time, and to run it at once then, even on a busy
/// core.
pub(crate) fn ask_for_prompt_wake_ups() {
    #[cfg(target_os = "linux")]
    // SAFETY: the attributes are plain numbers, of the size that is passed. A kernel that refuses
    // changes nothing.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1usize);
        let mut attributes = std::mem::zeroed::<libc::sched_attr>();
        let size = size_of::<libc::sched_attr>();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            // From Linux 6.12, a thread with a shorter time slice pre-empts one with a longer. This
            // is the shortest.
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// Whether this thread has been pre-empted since its last call of this function. Always `true`
/// outside Linux.
pub(crate) fn has_lost_core() -> bool {
    #[cfg(target_os = "linux")]
    {
        thread_local! {
            static LOSSES: std::cell::Cell<libc::c_long> = const { std::cell::Cell::new(0) };
        }
        let usage = nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_THREAD);
        let losses = usage.map_or(0, |usage| usage.involuntary_context_switches());
        LOSSES.replace(losses) != losses
    }
    #[cfg(not(target_os = "linux"))]
    true
}
