//! Byte counts as people read them.

pub fn bytes(count: u64) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (count.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    let value = count as f64 / (1u64 << (10 * power)) as f64;
    format!("{} {}", (10.0 * value).round() / 10.0, UNITS[power])
}

#[test]
fn picks_the_largest_unit_that_fits() {
    assert_eq!(
        [0, 1023, 1024, 1536, 4 << 20].map(bytes),
        ["0 B", "1023 B", "1 KiB", "1.5 KiB", "4 MiB"]
    );
}
