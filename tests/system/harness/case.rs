//! The three kinds of entry in a topic's `CASES`.
//!
//! ```ignore
//! pub const CASES: &[Case] = &[
//!     // `fn(&Context) -> dash::Result<()>`: every unit runs it, in every lane that the unit count fits.
//!     case!(sums_agree, units = [1, 3, 4]),
//!     case!(small_blocks, units = [2], env = [("DASH_BLOCK_BYTES", "7")], on = [OneHost, TwoHosts]),
//!     // The lanes in which a seed schedules it, in virtual time. The default is `InProcessNodes` alone.
//!     case!(a_late_unit_is_awaited, units = [2], scheduled = [InProcess, InProcessNodes]),
//!     // In the lane `many-hosts`, once for each `Placement`. `units = [..]` before `hosts` adds the other lanes.
//!     case!(sums_agree, hosts = ["1,1,1,1", "3,2,2:round-robin"]),
//!     // `fn(&Lane)`: starts jobs and judges them, by default on one host and on two. `on = [InProcess]` runs once.
//!     job!(heat_resumes),
//!     job!(heat_loses_a_rank, when = Lane::survives_failures),
//!     job!(a_full_disk_is_an_error, needs = a_mount_namespace),
//!     // `fn() -> dash::Result<()>`: not a test, but a `main` for `lane.program("topic::crashes")`.
//!     program!(crashes),
//! ];
//! ```

use dash_system_tests::{Lane, Place};

#[derive(Clone, Copy)]
pub enum Body {
    EveryUnit(fn(&dash::Context) -> dash::Result<()>),
    Judge(fn(&Lane)),
    Program(fn() -> dash::Result<()>),
}

#[derive(Clone, Copy)]
pub struct Case {
    path: &'static str,
    pub body: Body,
    pub units: &'static [usize],
    /// The placements for the lane `many-hosts`.
    pub hosts: &'static [&'static str],
    pub env: &'static [(&'static str, &'static str)],
    pub on: &'static [Place],
    pub scheduled: &'static [Place],
    /// Whether the case applies to the lane.
    pub when: fn(&Lane) -> bool,
    /// Why this machine cannot run it, which is reported as a missing lane is.
    pub needs: fn(&Lane) -> Result<(), String>,
}

impl Case {
    pub const fn new(path: &'static str, body: Body) -> Self {
        let on: &[Place] = match body {
            Body::EveryUnit(_) => &Place::ALL,
            Body::Judge(_) => &[Place::OneHost, Place::TwoHosts],
            Body::Program(_) => &[],
        };
        let scheduled = &[Place::InProcessNodes];
        Self {
            path,
            body,
            units: &[],
            hosts: &[],
            env: &[],
            on,
            scheduled,
            when: |_| true,
            needs: |_| Ok(()),
        }
    }

    /// Whether it has anything to run in that place.
    pub fn runs_in(&self, place: Place) -> bool {
        match (self.body, place) {
            (Body::EveryUnit(_), Place::ManyHosts) => !self.hosts.is_empty(),
            (Body::EveryUnit(_), _) => self.on.contains(&place) && !self.units.is_empty(),
            _ => self.on.contains(&place),
        }
    }

    /// A scheduler would leave out the threads that `DASH_THREADS` asks for.
    pub fn is_scheduled_in(&self, place: Place) -> bool {
        self.scheduled.contains(&place) && self.env.iter().all(|(name, _)| *name != "DASH_THREADS")
    }

    /// `topic::function`.
    pub fn name(&self) -> &'static str {
        self.path
            .split_once("::")
            .map_or(self.path, |(_, name)| name)
    }
}

macro_rules! option {
    (on [$($place:ident),*]) => { &[$(dash_system_tests::Place::$place),*] };
    (scheduled [$($place:ident),*]) => { &[$(dash_system_tests::Place::$place),*] };
    ($key:ident $list:expr) => { &$list };
}

macro_rules! entry {
    ($kind:ident, $function:ident;) => {
        $crate::harness::Case::new(
            concat!(module_path!(), "::", stringify!($function)),
            $crate::harness::Body::$kind($function),
        )
    };
    ($kind:ident, $function:ident; when = $test:expr $(,)?) => {{
        let mut case = entry!($kind, $function;);
        case.when = $test;
        case
    }};
    ($kind:ident, $function:ident; needs = $test:expr $(,)?) => {{
        let mut case = entry!($kind, $function;);
        case.needs = $test;
        case
    }};
    ($kind:ident, $function:ident; $key:ident = $value:tt $(, $($rest:tt)*)?) => {{
        let mut case = entry!($kind, $function; $($($rest)*)?);
        case.$key = option!($key $value);
        case
    }};
}

macro_rules! case {
    ($function:ident, units = $($options:tt)*) => { entry!(EveryUnit, $function; units = $($options)*) };
    ($function:ident, hosts = $($options:tt)*) => { entry!(EveryUnit, $function; hosts = $($options)*) };
}

macro_rules! job {
    ($function:ident $(, $($options:tt)*)?) => { entry!(Judge, $function; $($($options)*)?) };
}

macro_rules! program {
    ($function:ident) => { entry!(Program, $function;) };
}
