//! Huge pages under large blocks.
//!
//! Most systems give them to private memory alone, where a program's `Vec`s live. Shared arenas get
//! them only by asking for a collapse, which Linux offers from 6.1 on, and which commits the pages
//! at once.

use super::mapping::HUGE_PAGE;
use super::span::Span;
#[cfg(target_os = "linux")]
use crate::sys::pages::{self, Advice};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HugePages {
    Off,
    /// Pages are committed when first touched, and the system's settings decide on their size.
    Advised,
    Collapsed,
}

impl HugePages {
    pub fn choose(setting: Option<bool>, is_shared: bool, threads: usize) -> Self {
        let system_offers_them = || {
            let modes = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
            modes.is_ok_and(|modes| !modes.contains("[never]"))
        };
        // Pages must be left to the first touch if the threads that use them can sit on different
        // sockets.
        let placement_matters =
            || threads > 1 && std::path::Path::new("/sys/devices/system/node/node1").exists();
        match setting {
            Some(false) => HugePages::Off,
            _ if is_shared
                && setting.unwrap_or_else(|| system_offers_them() && !placement_matters()) =>
            {
                HugePages::Collapsed
            }
            _ => HugePages::Advised,
        }
    }

    /// Asks for huge pages under `block`, whose length is rounded down to whole ones.
    pub(super) fn apply(self, block: Span, has_room: impl FnOnce() -> bool) {
        if self != HugePages::Off && block.len() >= HUGE_PAGE {
            let len = block.len() / HUGE_PAGE * HUGE_PAGE;
            let advise =
                |start, len, advice| pages::advise(block.base().wrapping_add(start), len, advice);
            advise(0, len, Advice::UseHugePages);
            // The kernel refuses to collapse a range in which no page is committed, so commit one
            // first.
            let collapse = |start| {
                advise(start, 1, Advice::Populate) && advise(start, HUGE_PAGE, Advice::Collapse)
            };
            // After one refusal the rest would be refused too.
            let _ = self == HugePages::Collapsed
                && has_room()
                && (0..len).step_by(HUGE_PAGE).all(collapse);
        }
    }
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn the_setting_wins_and_private_memory_is_never_committed_early() {
    assert_eq!(HugePages::choose(Some(false), true, 1), HugePages::Off);
    assert_eq!(
        HugePages::choose(Some(true), true, 64),
        HugePages::Collapsed
    );
    assert_eq!(
        [None, Some(true)].map(|setting| HugePages::choose(setting, false, 1)),
        [HugePages::Advised; 2]
    );
}
