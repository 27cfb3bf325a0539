//! Which NUMA domain a unit runs in.

use std::path::Path;

use super::cores::{Mask, mask_of};

/// Twice the kernel's limit.
pub(crate) const MOST_DOMAINS: usize = 2048;

pub(crate) fn own_domain() -> Option<usize> {
    domain_of(
        &mask_of(std::process::id()),
        Path::new("/sys/devices/system/cpu"),
    )
}

/// The domain that holds all `cores`, if one does. `cpus` is the kernel's folder of them.
fn domain_of(cores: &Mask, cpus: &Path) -> Option<usize> {
    let domain_of_core = |core: usize| {
        let entries = std::fs::read_dir(cpus.join(format!("cpu{core}"))).ok()?;
        entries.flatten().find_map(|entry| {
            entry
                .file_name()
                .to_str()?
                .strip_prefix("node")?
                .parse()
                .ok()
        })
    };
    let is_allowed = |core: &usize| cores[core / 64] >> (core % 64) & 1 == 1;
    let mut domains = (0..64 * cores.len()).filter(is_allowed).map(domain_of_core);
    let first = domains.next()?;
    first.filter(|_| domains.all(|domain| domain == first))
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn a_unit_is_in_a_domain_only_if_all_its_cores_are() {
    let cpus = std::env::temp_dir().join(format!("dash-cpus-{}", std::process::id()));
    for folder in [
        "cpu0/node0",
        "cpu1/node0",
        "cpu1/topology",
        "cpu2/node11",
        "cpu3",
    ] {
        std::fs::create_dir_all(cpus.join(folder)).unwrap();
    }
    let domains = [0b11, 0b100, 0b110, 0b1000, 0].map(|cores| {
        let mut mask = Mask::default();
        mask[0] = cores;
        domain_of(&mask, &cpus)
    });
    std::fs::remove_dir_all(&cpus).unwrap();
    assert_eq!(domains, [Some(0), Some(11), None, None, None]);
}
