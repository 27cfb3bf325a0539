//! Each lane is what it claims to be.

use std::time::Instant;

use dash::{Context, Result};
use dash_system_tests::Lane;

use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(
        is_one_node,
        units = [1, 3],
        on = [InProcess, Alone, OneHost]
    ),
    case!(
        is_two_nodes,
        units = [2, 3, 4],
        on = [InProcessNodes, TwoHosts]
    ),
    job!(all_ranks_form_one_team),
    job!(ranks_are_where_they_were_placed, on = [ManyHosts]),
    job!(
        a_slow_link_limits_what_a_host_receives,
        on = [ManyHosts],
        needs = slow_links
    ),
    program!(print_unit),
    program!(print_placement),
    program!(gather_over_slow_links),
];

fn is_one_node(ctx: &Context) -> Result<()> {
    assert_eq!(ctx.team().node_units().len(), ctx.team().size());
    Ok(())
}

fn is_two_nodes(ctx: &Context) -> Result<()> {
    assert_eq!(ctx.team().info().nodes, 2);
    Ok(())
}

/// A program that loaded another MPI than mpirun's would start three teams of one, or test the
/// wrong library.
fn all_ranks_form_one_team(lane: &Lane) {
    let outcome = lane.program("runtime::lanes::print_unit").ranks(3).run();
    outcome.assert_success().assert_stdout(&format!(
        "unit 2 of 3 on {}.",
        lane.mpi().expect("an MPI lane")
    ));
}

fn print_unit() -> Result<()> {
    dash::run(|ctx| {
        let library = ctx
            .team()
            .info()
            .library
            .replace(" v", " ")
            .replace(" Version:", "");
        let library = library.replace("Intel(R) MPI Library", "Intel MPI");
        println!(
            "unit {} of {} on {library}",
            ctx.team().unit(),
            ctx.team().size()
        );
        Ok(())
    })
}

fn ranks_are_where_they_were_placed(lane: &Lane) {
    for (placement, hosts) in [
        ("1,2,1,1", "[0, 1, 1, 2, 3]"),
        ("3,2,2:round-robin", "[0, 1, 2, 0, 1, 2, 0]"),
    ] {
        let outcome = lane
            .on_hosts(placement)
            .unwrap()
            .program("runtime::lanes::print_placement")
            .run();
        outcome
            .assert_success()
            .assert_stdout(&format!("hosts {hosts}, nodes {hosts}"));
    }
    for bad in ["", "2,0", "2,,1", "two", "2,1:cyclic", "3,1,2:round-robin"] {
        assert!(
            lane.on_hosts(bad).unwrap_err().contains("is no placement"),
            "{bad:?}"
        );
    }
}

/// Prints the host of each unit by its name, and by what DASH makes of it.
fn print_placement() -> Result<()> {
    dash::run(|ctx| {
        let (team, name) = (
            ctx.team(),
            std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap(),
        );
        let hosts = ctx.all_gather(
            name.trim()
                .trim_start_matches("dash-")
                .parse::<usize>()
                .unwrap(),
        )?;
        let nodes: Vec<_> = (0..team.size())
            .filter_map(|unit| team.node_of(unit))
            .collect();
        if team.unit() == 0 {
            println!("hosts {hosts:?}, nodes {nodes:?}");
        }
        Ok(())
    })
}

const MEGABITS: u32 = 16;
const BYTES_EACH: usize = 1_000_000;

pub fn slow_links(lane: &Lane) -> std::result::Result<(), String> {
    lane.isolated()?
        .hosts()
        .expect("isolated")
        .slow_links(MEGABITS)
}

fn a_slow_link_limits_what_a_host_receives(lane: &Lane) {
    let lane = lane.on_hosts("1,1,1").unwrap();
    let hosts = lane.hosts().unwrap();
    hosts.slow_links(MEGABITS).unwrap();
    lane.program("runtime::lanes::gather_over_slow_links")
        .run()
        .assert_success();
    assert!(
        [1, 2]
            .iter()
            .all(|&host| hosts.bytes_sent(host) >= BYTES_EACH as u64)
    );
}

/// A busy machine only makes it slower. If just the senders were limited, it could take half the
/// time.
fn gather_over_slow_links() -> Result<()> {
    dash::run(|ctx| {
        let (bytes, started) = (
            dash::Array::<u8>::new(ctx.team(), "bytes", 3 * BYTES_EACH)?,
            Instant::now(),
        );
        bytes.read(ctx, |h| {
            if ctx.team().unit() == 0 {
                let parts = [1, 2]
                    .map(|unit| h.get_range_async(unit * BYTES_EACH..(unit + 1) * BYTES_EACH));
                parts
                    .into_iter()
                    .try_for_each(|part| part.wait().map(drop))?;
                let at_full_rate = (2 * 8 * BYTES_EACH) as f64 / (f64::from(MEGABITS) * 1e6);
                assert!(
                    started.elapsed().as_secs_f64() > 0.9 * at_full_rate,
                    "it took {:?}",
                    started.elapsed()
                );
            }
            Ok(())
        })
    })
}
