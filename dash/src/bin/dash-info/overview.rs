//! The job as its units see it.

use dash::{Context, Result, Team};

use crate::sizes::bytes;

/// Collective; the lines are complete on unit 0.
pub fn describe(ctx: &Context) -> Result<Vec<String>> {
    let team = ctx.team();
    let info = ctx.team().info();
    let mut lines = vec![
        format!("DASH           {}", env!("CARGO_PKG_VERSION")),
        format!("library        {}", info.library),
        format!("thread level   {:?}", info.thread_level).to_lowercase(),
        format!(
            "a killed rank  {}",
            if info.survives_failures {
                "can be survived"
            } else {
                "ends the job"
            }
        ),
        format!("units          {}", team.size()),
        format!("nodes          {}", info.nodes),
    ];

    let node = team.node_of(team.unit()).unwrap_or_default();
    let memory = bytes(info.own_memory_bytes);
    let place = format!(
        "node {node}, cores {}, threads {}, memory {memory}",
        info.cores, info.threads
    );
    let paths = (0..team.size()).map(|peer| path_to(team, peer));
    let own = [vec![place], grouped("  to ", paths)].concat().join("\n");
    for (unit, text) in ctx
        .gather_varying(0, own.as_bytes())?
        .unwrap_or_default()
        .iter()
        .enumerate()
    {
        lines.push(format!("\nunit {unit}: {}", String::from_utf8_lossy(text)));
    }

    lines.push("\nlimits".into());
    lines.push("  live allocations of a team: 65536".into());
    lines.push(format!(
        "  one block of a long transfer: {}",
        bytes(info.block_bytes as u64)
    ));
    lines.push("\nsettings of unit 0".into());
    lines.extend(
        info.settings
            .iter()
            .map(|(name, value)| format!("  {name} = {value}")),
    );
    Ok(lines)
}

pub fn path_to(team: &Team, peer: usize) -> String {
    team.path_to(peer)
        .map_or("none".into(), |path| path.to_string())
}

/// One line for each run of units with the same text.
fn grouped(prefix: &str, texts: impl Iterator<Item = String>) -> Vec<String> {
    let numbered: Vec<_> = texts.enumerate().collect();
    let line = |run: &[(usize, String)]| match run {
        [(first, text), .., (last, _)] => format!("{prefix}units {first}-{last}: {text}"),
        _ => format!("{prefix}unit {}: {}", run[0].0, run[0].1),
    };
    numbered.chunk_by(|a, b| a.1 == b.1).map(line).collect()
}

#[test]
fn neighbours_with_one_path_share_a_line() {
    let texts = ["far", "far", "far", "near", "far"]
        .map(String::from)
        .into_iter();
    assert_eq!(
        grouped("to ", texts),
        ["to units 0-2: far", "to unit 3: near", "to unit 4: far"]
    );
}
