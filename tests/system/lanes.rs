//! Each lane is what it claims to be.

use dash::{Context, Result};
use dash_system_tests::Lane;

use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(is_one_node, units = [1, 3], on = [InProcess, Alone, OneHost]),
    case!(is_two_nodes, units = [2, 3, 4], on = [InProcessNodes, TwoHosts]),
    job!(all_ranks_form_one_team),
    program!(print_unit),
];

fn is_one_node(ctx: &Context) -> Result<()> {
    assert_eq!(ctx.team().node_units().len(), ctx.team().size());
    Ok(())
}

fn is_two_nodes(ctx: &Context) -> Result<()> {
    assert_eq!(ctx.team().info().nodes, 2);
    Ok(())
}

/// A program that loaded another MPI than mpirun's would start three teams of one, or test the wrong library.
fn all_ranks_form_one_team(lane: &Lane) {
    let outcome = lane.program("lanes::print_unit").ranks(3).run();
    outcome.assert_success().assert_stdout(&format!("unit 2 of 3 on {}.", lane.mpi().expect("an MPI lane")));
}

fn print_unit() -> Result<()> {
    dash::run(|ctx| {
        let library = ctx.team().info().library.replace(" v", " ").replace(" Version:", "");
        println!("unit {} of {} on {library}", ctx.team().unit(), ctx.team().size());
        Ok(())
    })
}
