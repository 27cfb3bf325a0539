//! The rows, with their targets.

use dash::{Context, Result};
use mpi::Threading;

use super::data::{LARGE, SIZES, SMALL, random};
use super::indexed::{Adder, FEW, MANY, MORE};
use super::layouts::{AWKWARD, CYCLIC_COLUMNS, Operation, SQUARE};
use super::one_sided::COPIED;
use super::one_sided::Callers::{Both, First};
use super::sweep::{KINDS, Kind};
use super::{
    analysis, bfs, busy, cliffs, collective, diffusion, exploration, fft, files, footprint, ghosts,
    gups, indexed, kmers, layouts, letters, matmul, molecules, multigrid, one_sided, particles,
    red_black, redistribution, refill, search, shallow_water, sort, sparse, sparse_cg, stencil,
    streaming, sweep, waiting,
};
use crate::figure::Figure;
use crate::job::Job;
use crate::row::Count::{AtLeast, Exactly};
use crate::row::Place::{OneHost, TwoHosts};
use crate::row::Rival::{MpiByOtherAlgorithm, Yardstick};
use crate::row::Side::Peer;
use crate::row::{Case, Count, Method, Place, Rival, Row, Side};
use crate::timing::Timer;

#[rustfmt::skip]
pub fn algorithms() -> Vec<Row> {
    let find_if = |len, at| versus(move |ctx, t| search::find_if(ctx, t, len, at),
        mpi(move |job, t| search::find_if_by_hand(job, t, len, at)));
    let find_in_threads = || versus(|ctx, t| search::threads(ctx, t, SMALL),
        Side::Threads(Threading::Multiple, Box::new(|job, t| search::threads_by_hand(job, t, SMALL))));
    let sort = |keys| versus(move |ctx, t| sort::sort(ctx, t, sort::KEYS, keys),
        rayon(move |job, t| sort::sort_with_rayon(job, t, keys)));
    let sum = |baseline| versus(|ctx, t| streaming::sum(ctx, t, LARGE), baseline);
    vec![
        row("find_if_large", ["f64, match at the end", "a chunked vector loop + `MPI_Allreduce`"],
            find_if(LARGE, LARGE - 1)).at_most(1.03),
        row("find_if_early", ["match at index 10", "that loop, with a non-blocking stop signal"],
            versus(|ctx, t| search::find_if(ctx, t, LARGE, 10),
                mpi(|job, t| search::find_if_with_stop_signal(job, t, LARGE, 10)))).at_most(1.0),
        row("find_if_small", ["1,024 elements", "that loop + `MPI_Allreduce`"],
            find_if(SMALL, SMALL - 1)).at_most(0.6),
        row("find_if_query", ["1,024 elements, as an item of `par_map`", "a long-lived context"],
            versus(|ctx, t| search::as_items(ctx, t, SMALL), dash(|ctx, t| search::find_if(ctx, t, SMALL, SMALL - 1))))
            .at_most(2.0),
        row("find_if_checked", ["1,024 elements, untagged on a worker thread", "the same, under one tag"],
            versus(|ctx, t| search::on_a_worker(ctx, t, SMALL, None),
                dash(|ctx, t| search::on_a_worker(ctx, t, SMALL, Some("query"))))).at_most(1.3),
        row("find_if_threads", ["4 threads a rank, 1,024 elements", "a communicator a thread, test + yield"],
            find_in_threads()).at_most(0.4),
        // MPICH's barrier never yields, so crowded ranks leave it milliseconds apart. A short batch
        // would measure only that.
        row("find_if_crowded", ["4 ranks of 4 threads on the 2 cores", "the same"],
            find_in_threads()).on(OneHost(4)).batch(AtLeast(2048)).at_most(1.0),
        row("sum", ["f64", "16 lanes + `MPI_Allreduce`"],
            sum(mpi(streaming::sum_by_hand))).at_most(1.03),
        row("sum_limit", ["f64", "the fastest plain read of as many bytes"],
            sum(mpi(streaming::fastest_read))).against(Yardstick).at_most(1.1),
        row("sum_ga", ["f64", "Global Arrays' `GA_Norm1`"],
            sum(Peer("ga", "sum"))),
        row("min_element", ["f64", "a vector loop + `MPI_Allreduce`"],
            versus(streaming::min_element, mpi(streaming::min_element_by_hand))).at_most(1.03),
        row("transform", ["c = a + b", "a vector loop over slices"],
            versus(|ctx, t| streaming::transform(ctx, t, LARGE), mpi(streaming::transform_by_hand))).at_most(1.05),
        row("hybrid", ["2^22 sines and logarithms, 1 rank on 2 cores", "a rayon loop over slices"],
            versus(streaming::hybrid, rayon(streaming::hybrid_by_hand))).on(OneHost(1)).at_most(1.05),
        row("sort", ["2^24 random u64", "rayon's `par_sort_unstable`, one process on both cores"],
            sort(random)).at_most(0.45),
        worst("sort_uneven", ["the worst of skewed, half equal, 16 distinct and all equal keys", "the same"],
            sort::UNEVEN.map(|(name, keys)| (name, sort(keys)))),
        worst("axis_sum", ["along each axis of 4096^2 and of [2^22, 3], the worst", "a vector loop + `MPI_Allreduce`"], [
            ("square/0", axis_sum::<4096, 4096>(0)), ("square/1", axis_sum::<4096, 4096>(1)),
            ("narrow/0", axis_sum::<{ 1 << 22 }, 3>(0)), ("narrow/1", axis_sum::<{ 1 << 22 }, 3>(1))]).at_most(1.05),
        row("median", ["2^24 f64", "`sort`"],
            versus(analysis::median, dash(analysis::sort))).at_most(0.3),
        row("matmul", ["f64, 2048 x 2048", "the same GEMM kernel, one process on both cores"],
            versus(matmul::matmul, rayon(matmul::matmul_in_one_process))).at_most(1.05),
        row("matmul_long", ["4 x 10^6 by 10^6 x 4", "the same kernel in one thread"],
            versus(layouts::long_matmul, mpi(layouts::long_matmul_in_one_thread))).against(Yardstick),
        worst("layouts", ["the worst of `generate`, `transform`, `sum` and `copy`, on cyclic axes and rows of 1 to 3",
            "a square blocked array"],
            awkward(&[("generate", Operation::Generate), ("transform", Operation::Transform), ("sum", Operation::Sum),
                ("copy", Operation::Copy)], &AWKWARD)).at_most(3.0),
        worst("short_rows", ["the worst of a scan, a `Stencil` and `zip_reduce`, on rows of 3", "a square array"],
            awkward(&[("scan", Operation::Scan), ("stencil", Operation::Stencil), ("zip_reduce", Operation::ZipReduce)],
                &AWKWARD[2..3])),
        worst("cyclic_columns", ["the worst of `transform_reduce`, a scan and a `Stencil`, on a cyclic last axis",
            "a blocked array"],
            awkward(&[("transform_reduce", Operation::TransformReduce), ("scan", Operation::Scan),
                ("stencil", Operation::Stencil)], &CYCLIC_COLUMNS)).at_most(10.0),
        worst("redistribute", ["`copy` of 2048 x 2048 or 2^22, the worst pair of blocked, cyclic and blocks of 64",
            "loops for that pair + `MPI_Sendrecv`"], redistributions()).at_most(1.2),
        row("column", ["`copy` of a column of 2^22 x 3", "a loop over local slices"],
            versus(|ctx, t| cliffs::column(ctx, t, false), dash(|ctx, t| cliffs::column(ctx, t, true)))),
        row("get_column", ["`get_range` of 2^22 x 1", "2048 x 2048"],
            versus(|ctx, t| cliffs::get_range(ctx, t, 1), dash(|ctx, t| cliffs::get_range(ctx, t, 2048)))),
        row("zip_wide", ["`zip` over elements of 256 bytes", "`for_each`"],
            versus(|ctx, t| cliffs::wide_elements(ctx, t, true), dash(|ctx, t| cliffs::wide_elements(ctx, t, false)))),
        worst("map_batches", ["`insert_or_combine` of 1 or 4 million keys a rank", "the map's mailbox"],
            [("1M", 1_000_000), ("4M", 4_000_000)].map(|(name, len)| (name, versus(
                move |ctx, t| kmers::count_in_batches(ctx, t, len), dash(move |ctx, t| kmers::count_by_mail(ctx, t, len))))))
            .at_most(1.1),
        row("reproducible_dot", ["`reproducible_dot` of f64", "`dot`"],
            versus(|ctx, t| streaming::dot(ctx, t, true), dash(|ctx, t| streaming::dot(ctx, t, false)))).at_most(1.2),
        row("reproducible_norm", ["`reproducible_norm` of 2046 x 2046", "`norm`"],
            instead_of(Operation::ReproducibleNorm, Operation::Norm)),
        row("reproducible_step", ["a step of `particles` with `reproducible_add_back`", "with `add_back`"],
            versus(|ctx, t| particles::steps(ctx, t, true), dash(|ctx, t| particles::steps(ctx, t, false)))),
    ]
}

#[rustfmt::skip]
pub fn programs() -> Vec<Row> {
    let gups = || versus(gups::gups, mpi(gups::gups_by_hand));
    let histogram = |adder| versus(move |ctx, t| indexed::histogram(ctx, t, FEW, adder),
        mpi(indexed::histogram_by_hand::<FEW>));
    let fft = || versus(|ctx, t| fft::forward(ctx, t, fft::SHAPE), mpi(fft::forward_by_hand));
    let gather = || versus(indexed::gather::<FEW>, mpi(indexed::gather_by_hand::<FEW>));
    let ghosts = || ghosts::COUNTS.map(|count| (count.to_string(),
        versus(move |ctx, t| ghosts::fetch(ctx, t, count), mpi(move |job, t| ghosts::fetch_by_hand(job, t, count)))));
    let solves = || sparse_cg::ROWS.map(|rows| (rows.to_string(),
        versus(move |ctx, t| sparse_cg::solve(ctx, t, rows),
            mpi(move |job, t| sparse_cg::solve_by_hand(job, t, rows)))));
    vec![
        row("stencil", ["5 points, 4096 x 4096, by `zip` on padded arrays", "a vector loop + `MPI_Sendrecv`"],
            versus(stencil::stencil, mpi(stencil::stencil_by_hand))).at_most(1.0),
        row("stencil_plain", ["the same by `Stencil` on plain arrays", "the same"],
            versus(stencil::on_plain_arrays, mpi(stencil::stencil_by_hand))),
        row("stencil_steps", ["32 steps of 5 points, 4096 x 4096, in one `advance`", "32 of the best single sweeps"],
            many_steps::<2, 5>([4096; 2])).against(MpiByOtherAlgorithm).at_most(0.65),
        row("stencil_steps_3d", ["the same of 7 points, 256^3", "the same"],
            many_steps::<3, 7>([256; 3])).against(MpiByOtherAlgorithm).at_most(0.75),
        row("spmv", ["a product with 27 points, 100^3", "PETSc's `MatMult`"],
            versus(|ctx, t| sparse::multiply_cube(ctx, t, 100), Peer("petsc", "spmv"))).at_most(0.8),
        row("spmv_scattered", ["a product with NAS CG's matrix of class A", "CSR in one pass + `MPI_Allgather`"],
            versus(sparse::multiply_scattered, mpi(sparse::multiply_scattered_by_hand))).at_most(0.95),
        row("assembly", ["27 points, 100^3, from triplets to the first product", "PETSc, preallocated, row by row"],
            versus(|ctx, t| sparse::assemble_cube(ctx, t, 100), Peer("petsc", "assembly"))).at_most(1.0),
        row("refill", ["new values for a mesh of 250,000 nodes, up to the first product", "PETSc's `MatSetValuesCOO`"],
            versus(refill::refill, Peer("petsc", "refill"))).at_most(0.6),
        worst("histogram", ["`update`: 5 million adds a rank into 10,000 or 2^22 bins a rank, the worse",
            "the faster of buckets + `MPI_Alltoallv` and a private table"], [
            ("few", histogram(Adder::Update)),
            ("many", versus(|ctx, t| indexed::histogram(ctx, t, MORE, Adder::Update),
                mpi(indexed::histogram_by_hand::<MORE>)))]).at_most(1.1),
        row("far_histogram", ["the same into 10,000 bins a rank", "the same"],
            histogram(Adder::Update)).on(TwoHosts).at_most(1.1),
        row("far_aggregate", ["the same adds with `aggregate`", "the same"],
            histogram(Adder::Aggregate)).on(TwoHosts).against(MpiByOtherAlgorithm),
        worst("indexgather", ["`gather_into`: as many gets, from tables of those sizes",
            "the faster of buckets, there and back, and an all-gather"], [
            ("few", gather()),
            ("many", versus(indexed::gather::<MORE>, mpi(indexed::gather_by_hand::<MORE>)))]).at_most(1.1),
        row("far_indexgather", ["the same from 10,000 elements a rank", "the same"],
            gather()).on(TwoHosts).at_most(1.1),
        row("far_gather_large", ["the same from 2^24 elements a rank", "the same"],
            versus(indexed::gather::<MANY>, mpi(indexed::gather_by_hand::<MANY>))).on(TwoHosts),
        row("gups", ["1,024 random XORs a rank", "buckets + `MPI_Alltoallv` or `MPI_Sendrecv`"],
            gups()).at_most(0.7),
        row("far_gups", ["the same", "the same"],
            gups()).on(TwoHosts).at_most(1.1),
        worst("ghosts", ["the worst of 100, 4,000 and 100,000 fixed indices", "pack + `MPI_Sendrecv`"],
            ghosts()).at_most(0.9),
        worst("far_ghosts", ["the same", "the same"],
            ghosts()).on(TwoHosts).at_most(1.15),
        row("bfs", ["a search of an RMAT graph of scale 18", "buckets, level by level"],
            versus(bfs::search, mpi(bfs::search_by_hand))),
        row("far_bfs", ["the same", "the same"],
            versus(bfs::search, mpi(bfs::search_by_hand))).on(TwoHosts).at_most(1.1),
        row("kmers", ["counting 4 million keys a rank, 1 million distinct", "buckets + a local hash map"],
            versus(kmers::count, mpi(kmers::count_by_hand))),
        row("far_kmers", ["the same", "the same"],
            versus(kmers::count, mpi(kmers::count_by_hand))).on(TwoHosts).at_most(1.1),
        worst("sparse_cg", ["25 steps on 10,000 or 100,000 rows, the worse", "CSR + packed ghosts, overlapped"],
            solves()),
        worst("far_sparse_cg", ["the same", "the same"],
            solves()).on(TwoHosts).at_most(1.1),
        row("shallow_water", ["three fields and a depth, 2048 x 2048", "padded slices"],
            versus(shallow_water::steps, mpi(shallow_water::steps_by_hand))).at_most(1.05),
        row("far_shallow_water", ["the same", "the same"],
            versus(shallow_water::steps, mpi(shallow_water::steps_by_hand))).on(TwoHosts),
        row("multigrid", ["a V-cycle, 255^3", "padded slices"],
            versus(multigrid::cycles, mpi(multigrid::cycles_by_hand))).at_most(1.05),
        row("far_multigrid", ["the same", "the same"],
            versus(multigrid::cycles, mpi(multigrid::cycles_by_hand))).on(TwoHosts),
        row("particles", ["deposit, gather and migration of 2^21 particles", "padded slices, neighbours only"],
            versus(|ctx, t| particles::steps(ctx, t, false), mpi(particles::steps_by_hand))).at_most(1.1),
        row("far_particles", ["the same", "the same"],
            versus(|ctx, t| particles::steps(ctx, t, false), mpi(particles::steps_by_hand))).on(TwoHosts),
        row("molecules", ["100 steps of 32,000 atoms", "the same kernel + `MPI_Sendrecv`"],
            versus(molecules::steps, mpi(molecules::steps_by_hand))).at_most(1.0),
        row("far_molecules", ["the same", "the same"],
            versus(molecules::steps, mpi(molecules::steps_by_hand))).on(TwoHosts).at_most(1.05),
        row("red_black", ["a sweep of 1024^2 in place", "padded slices"],
            versus(red_black::sweeps, mpi(red_black::sweeps_by_hand))).at_most(1.05),
        row("fft", ["256 x 256 x 128, complex f64", "the same kernel + pack + `MPI_Alltoall`"],
            fft()),
        row("far_fft", ["the same", "the same"],
            fft()).on(TwoHosts).at_most(1.0),
        row("profile_find_if", ["`find_if_small` with `DASH_PROFILE=on`", "without"],
            profiled(|ctx, t| search::find_if(ctx, t, SMALL, SMALL - 1))).at_most(1.25),
        worst("profile_programs", ["the worst of five whole programs with `DASH_PROFILE=on`", "without"],
            [("shallow_water", profiled(shallow_water::steps)), ("multigrid", profiled(multigrid::cycles)),
             ("particles", profiled(|ctx, t| particles::steps(ctx, t, false))), ("bfs", profiled(bfs::search)),
             ("sparse_cg", profiled(|ctx, t| sparse_cg::solve(ctx, t, sparse_cg::ROWS[0])))]).at_most(1.02),
        row("npy_write", ["a 1 GiB blocked array", "each rank writes its block of a preallocated file"],
            versus(files::write, mpi(files::write_by_hand))).at_most(1.1),
        row("npy_read", ["the same, from the page cache", "each rank reads its block"],
            versus(files::read, mpi(files::read_by_hand))).at_most(1.1),
        row("hdf5_series", ["100 frames of 16 MiB in one file, with its XDMF", "each rank writes its block of each"],
            versus(files::series, mpi(files::series_by_hand))).at_most(1.3),
    ]
}

#[rustfmt::skip]
pub fn small_blocks() -> Vec<Row> {
    let steps = || [("64x64", single_steps::<2, 5>([128, 64])), ("256x256", single_steps::<2, 5>([512, 256])),
        ("16x16x16", single_steps::<3, 7>([32, 16, 16])), ("32x32x32", single_steps::<3, 7>([64, 32, 32]))];
    let solve = || versus(|ctx, t| sparse_cg::solve(ctx, t, sparse_cg::FEW_ROWS),
        mpi(|job, t| sparse_cg::solve_by_hand(job, t, sparse_cg::FEW_ROWS)));
    vec![
        worst("small_step", ["exchange + `zip`; the worst of 64^2, 256^2, 16^3 and 32^3 cells a rank",
            "a vector loop + `MPI_Sendrecv`"], steps()).at_most(1.0),
        worst("far_small_step", ["the same", "the same"],
            steps()).on(TwoHosts).at_most(1.15),
        row("small_cg", ["25 steps on 2,000 rows a rank", "CSR + packed ghosts, overlapped"],
            solve()).at_most(0.8),
        row("far_small_cg", ["the same", "the same"],
            solve()).on(TwoHosts).at_most(1.05),
        row("small_fft", ["32^3, complex f64", "FFTW-MPI, planned patiently, transposed output"],
            versus(|ctx, t| fft::forward(ctx, t, fft::SMALL_SHAPE), Peer("fftw", "small_fft"))).at_most(1.2),
        row("spmv_small", ["a product with 27 points, 16^3", "PETSc's `MatMult`"],
            versus(|ctx, t| sparse::multiply_cube(ctx, t, 16), Peer("petsc", "spmv_small"))).at_most(0.4),
    ]
}

#[rustfmt::skip]
pub fn one_node() -> Vec<Row> {
    let get = |baseline| versus(|ctx, t| one_sided::get(ctx, t, Both), baseline);
    let copy = |baseline| versus(|ctx, t| one_sided::copy(ctx, t, Both, COPIED), baseline);
    vec![
        worst("collectives", ["the worst of 4 collectives at 5 sizes", "MPI's call"],
            collectives()).at_most(1.0),
        row("allreduce_long", ["element-wise sum of 64 MiB", "`MPI_Allreduce` in place"],
            one_collective(Kind::AllReduce, 8 << 20)).at_most(1.0),
        row("barrier", ["a barrier", "`MPI_Barrier`"],
            versus(collective::barrier, mpi(collective::barrier_by_hand))).at_most(0.4),
        row("late_barrier", ["waking after a peer was 10 ms late", "`MPI_Barrier`"],
            versus(waiting::late_barrier, mpi(waiting::late_barrier_by_hand))).batch(Exactly(3)).at_most(4.0),
        row("busy_core", ["an all-reduce, while a thread that never waits shares each rank's core", "`MPI_Allreduce`"],
            versus(|ctx, t| waiting::beside_a_busy_thread(|| collective::all_reduce(ctx, t)),
                mpi(|job, t| waiting::beside_a_busy_thread(|| collective::all_reduce_by_hand(job, t)))))
            .batch(AtLeast(20_000)),
        row("alloc", ["allocate and drop 1,024 elements", "`MPI_Win_allocate_shared` + free"],
            versus(collective::alloc, mpi(collective::alloc_by_hand))).against(MpiByOtherAlgorithm).at_most(0.03),
        row("get", ["a neighbour's element by global index, block-cyclic", "OpenSHMEM's `shmem_long_g`"],
            get(Peer("shmem", "get"))).at_most(0.25),
        row("get_ga", ["the same", "Global Arrays' `NGA_Get`"],
            get(Peer("ga", "get"))),
        row("fetch_add", ["on a neighbour", "OpenSHMEM's `shmem_long_atomic_fetch_add`"],
            versus(one_sided::fetch_add, Peer("shmem", "fetch_add"))).at_most(0.3),
        row("fetch_add_ga", ["the same", "Global Arrays' `NGA_Read_inc`"],
            versus(one_sided::fetch_add, Peer("ga", "fetch_add"))),
        row("copy", ["8 MiB from a neighbour", "`memcpy`"],
            copy(mpi(one_sided::memcpy))).against(Yardstick).at_most(1.05),
        row("copy_ga", ["the same", "Global Arrays' `NGA_Get`"],
            copy(Peer("ga", "copy"))),
    ]
}

#[rustfmt::skip]
pub fn two_hosts() -> Vec<Row> {
    let get = |ctx: &Context, t: Timer<'_>| one_sided::get(ctx, t, First);
    let copy = |len, on_request| versus(move |ctx, t| one_sided::copy(ctx, t, First, len),
        mpi(move |job, t| one_sided::send_and_receive(job, t, len, on_request)));
    let parked = |unit| versus(move |ctx, t| waiting::get_beside_pending_calls(ctx, t, unit), dash(get));
    let rows = [
        worst("far_collectives", ["the worst of 4 collectives and 2 `_varying` forms at 5 sizes",
            "MPI's call; it too exchanges counts that it does not know"],
            collectives().chain(varying_collectives())).at_most(1.2),
        row("far_allreduce", ["8 bytes", "`MPI_Allreduce`"],
            versus(collective::all_reduce, mpi(collective::all_reduce_by_hand))).at_most(1.15),
        row("far_allreduce_long", ["64 MiB", "`MPI_Allreduce` in place"],
            one_collective(Kind::AllReduce, 8 << 20)).at_most(1.0),
        row("far_get", ["8 bytes", "a ping-pong"],
            versus(get, mpi(one_sided::ping_pong))).at_most(1.3),
        worst("far_get_sizes", ["the worst of 5 sizes", "a request and its answer"],
            SIZES.map(|(size, len)| (size, copy(len, true)))).at_most(1.5),
        row("far_copy", ["8 MiB", "`MPI_Send` + `MPI_Recv`"],
            copy(COPIED, false)).at_most(1.1),
        worst("far_ping_pong", ["`send` and `receive_into`, the worst of 5 sizes", "`MPI_Send` + `MPI_Recv`"],
            SIZES.map(|(size, len)| (size, versus(move |ctx, t| letters::ping_pong(ctx, t, len),
                mpi(move |job, t| letters::ping_pong_by_hand(job, t, len)))))).at_most(1.15),
        row("far_busy_get", ["8 bytes, every 100 us, from an owner that computes", "an idle ping-pong"],
            versus(busy::get, mpi(one_sided::ping_pong))).batch(Exactly(1000)).against(Yardstick).at_most(5.0),
        row("far_farm", ["1 ms tasks drawn with `fetch_add`", "the same tasks, split evenly"],
            versus(busy::farm, mpi(busy::farm_by_hand))).batch(Exactly(200)).against(MpiByOtherAlgorithm).at_most(1.1),
        worst("far_parked", ["a get beside 10,000 pending calls, the caller's or the owner's", "the get alone"],
            [("caller", parked(0)), ("owner", parked(1))]).batch(AtLeast(64)).at_most(1.2),
        row("far_mutex", ["a lock with 64 contenders", "with one"],
            versus(|ctx, t| waiting::mutex(ctx, t, 64), dash(|ctx, t| waiting::mutex(ctx, t, 1))))
            .batch(AtLeast(256)).at_most(1.5),
    ];
    rows.map(|row| row.on(TwoHosts)).into()
}

#[rustfmt::skip]
pub fn memory_and_growth() -> Vec<Row> {
    let growth = |benchmark: footprint::OfLength, runs| direct(move |job| footprint::growth(job, benchmark, runs));
    vec![
        row("memory_array", ["peak memory of 12 million u64", "the data"],
            direct(|job| footprint::array_memory(job, 1))).at_most(1.05),
        row("memory_array_x10", ["ten times as many", "the data"],
            direct(|job| footprint::array_memory(job, 10))).at_most(1.05),
        row("memory_sort", ["peak memory of sorting 12 million u64", "the data"],
            direct(|job| footprint::sort_memory(job, 1))).at_most(2.2),
        row("memory_sort_x10", ["ten times as many", "the data"],
            direct(|job| footprint::sort_memory(job, 10))).at_most(2.2),
        worst("memory_small", ["peak memory of a smaller array, the worst of 3 sizes", "1.05 times the data + 1 MiB"],
            [("8KiB", SMALL), ("4.1MiB", 537_000), ("9MiB", 9 << 17)]
                .map(|(size, len)| (size, direct(move |job| footprint::small_array_memory(job, len))))).at_most(1.0),
        worst("memory_algorithms", ["what the other algorithms add to a unit, the worst of 4 pairs of layouts", "the limit"],
            footprint::LAYOUTS.map(|(name, pair)| (name, direct(move |job| footprint::algorithm_memory(job, pair)))))
            .at_most(1.0),
        row("memory_copy_if", ["what `copy_if` adds to a unit, when half of 12 million u64 match", "the limit"],
            direct(footprint::copy_if_memory)).at_most(1.0),
        row("memory_assembly", ["peak memory of `assembly`", "the compressed rows"],
            direct(|job| sparse::assembly_memory(job, 100))).at_most(3.0),
        row("memory_cascade", ["what a mailbox adds to a unit, when each message sends two, to depth 27", "the limit"],
            direct(footprint::cascade_memory)).at_most(1.0),
        row("memory_team", ["a unit's memory for an unused team", "the limit"],
            direct(footprint::team_memory)).at_most(1.0),
        row("idle_memory", ["an idle unit's memory beyond MPI's", "the limit"],
            direct(footprint::idle_memory)).at_most(1.0),
        row("idle_memory_far", ["the same, two hosts", "the limit"],
            direct(footprint::idle_memory)).on(TwoHosts).at_most(1.0),
        row("idle_cpu", ["an idle unit's share of a core", "the limit"],
            direct(footprint::idle_cpu)).at_most(1.0),
        row("idle_cpu_far", ["the same, two hosts", "the limit"],
            direct(footprint::idle_cpu)).on(TwoHosts).at_most(1.0),
        row("schedule", ["one schedule of a small three-unit program, in an exploration", "the limit"],
            direct(exploration::schedule)).on(OneHost(1)).at_most(1.0),
        row("growth_find_if", ["120 million elements", "12 million"],
            growth(|ctx, t, len| search::find_if(ctx, t, len, len - 1), 9)).at_most(12.0),
        row("growth_sum", ["120 million elements", "12 million"],
            growth(streaming::sum, 9)).at_most(12.0),
        row("growth_transform", ["120 million elements", "12 million"],
            growth(streaming::transform, 5)).at_most(12.0),
        row("growth_scan", ["120 million elements", "12 million"],
            growth(streaming::scan, 5)).at_most(12.0),
        row("growth_sort", ["120 million elements", "12 million"],
            growth(|ctx, t, len| sort::sort(ctx, t, len, random), 1)),
    ]
}

fn awkward(
    operations: &[(&str, Operation)],
    layouts: &[(&str, layouts::Layout)],
) -> Vec<(String, Method)> {
    let case = |&(name, operation): &(&str, Operation),
                &(shape, layout): &(&str, layouts::Layout)| {
        let on =
            |layout| move |ctx: &Context, t: Timer<'_>| layouts::run(ctx, t, operation, layout);
        (
            format!("{name}/{shape}"),
            versus(on(layout), dash(on(SQUARE))),
        )
    };
    operations
        .iter()
        .flat_map(|operation| layouts.iter().map(move |layout| case(operation, layout)))
        .collect()
}

fn instead_of(ours: Operation, usual: Operation) -> Method {
    let run =
        |operation| move |ctx: &Context, t: Timer<'_>| layouts::run(ctx, t, operation, SQUARE);
    versus(run(ours), dash(run(usual)))
}

fn collectives() -> impl Iterator<Item = (String, Method)> {
    let sizes = |(name, kind)| {
        SIZES.map(|(size, len)| (format!("{name}/{size}"), one_collective(kind, len)))
    };
    KINDS.into_iter().flat_map(sizes)
}

fn varying_collectives() -> impl Iterator<Item = (String, Method)> {
    let sizes = |(name, kind)| {
        SIZES.map(|(size, len)| {
            let by_hand = mpi(move |job, t| sweep::varying_by_hand(job, t, kind, len));
            let method = versus(move |ctx, t| sweep::varying(ctx, t, kind, len), by_hand);
            (format!("{name}_varying/{size}"), method)
        })
    };
    KINDS.into_iter().skip(2).flat_map(sizes)
}

fn redistributions() -> Vec<(String, Method)> {
    let mut cases = Vec::new();
    for (from_name, from) in redistribution::BLOCKS {
        for (to_name, to) in redistribution::BLOCKS
            .into_iter()
            .filter(|&(_, to)| to != from)
        {
            let by_hand = || mpi(move |job, t| redistribution::copy_by_hand(job, t, [from, to]));
            let vector = versus(
                move |ctx, t| redistribution::copy_vector(ctx, t, [from, to]),
                by_hand(),
            );
            let matrix = versus(
                move |ctx, t| redistribution::copy_matrix(ctx, t, [from, to]),
                by_hand(),
            );
            cases.push((format!("vector/from_{from_name}/to_{to_name}"), vector));
            cases.push((format!("matrix/from_{from_name}/to_{to_name}"), matrix));
        }
    }
    cases
}

fn single_steps<const N: usize, const K: usize>(shape: [usize; N]) -> Method {
    let by_hand = mpi(move |job, t| diffusion::by_hand::<N, K>(job, t, shape, 1));
    versus(
        move |ctx, t| diffusion::single_steps::<N, K>(ctx, t, shape),
        by_hand,
    )
}

fn many_steps<const N: usize, const K: usize>(shape: [usize; N]) -> Method {
    let by_hand = mpi(move |job, t| diffusion::by_hand::<N, K>(job, t, shape, 32));
    versus(
        move |ctx, t| diffusion::many_steps::<N, K>(ctx, t, shape, 32),
        by_hand,
    )
}

fn one_collective(kind: Kind, len: usize) -> Method {
    let by_hand = mpi(move |job, t| sweep::collective_by_hand(job, t, kind, len));
    versus(move |ctx, t| sweep::collective(ctx, t, kind, len), by_hand)
}

fn row(name: &'static str, sides: [&'static str; 2], method: Method) -> Row {
    worst(name, sides, [("", method)])
}

fn worst(
    name: &'static str,
    [ours, baseline]: [&'static str; 2],
    cases: impl IntoIterator<Item = (impl Into<String>, Method)>,
) -> Row {
    let cases: Vec<Case> = cases
        .into_iter()
        .map(|(name, method)| Case {
            name: name.into(),
            method,
        })
        .collect();
    Row {
        name,
        target: None,
        ours,
        baseline,
        rival: cases[0].method.rival(),
        place: OneHost(2),
        count: AtLeast(1),
        cases,
    }
}

fn versus(ours: impl Fn(&Context, Timer<'_>) -> Result<()> + 'static, baseline: Side) -> Method {
    Method::InTurn(dash(ours), baseline)
}

fn profiled(benchmark: fn(&Context, Timer<'_>) -> Result<()>) -> Method {
    Method::InTurn(Side::Profiled(Box::new(benchmark)), dash(benchmark))
}

fn direct(measure: impl Fn(&Job) -> Result<Figure> + 'static) -> Method {
    Method::Direct(Box::new(measure))
}

fn dash(benchmark: impl Fn(&Context, Timer<'_>) -> Result<()> + 'static) -> Side {
    Side::Dash(Box::new(benchmark))
}

fn mpi(benchmark: impl Fn(&Job, Timer<'_>) -> Result<()> + 'static) -> Side {
    Side::Mpi(Box::new(benchmark))
}

fn rayon(benchmark: impl Fn(&Job, Timer<'_>) -> Result<()> + 'static) -> Side {
    Side::Threads(Threading::Funneled, Box::new(benchmark))
}

impl Row {
    fn at_most(self, ratio: f64) -> Row {
        Row {
            target: Some(ratio),
            ..self
        }
    }

    fn against(self, rival: Rival) -> Row {
        Row {
            rival: Some(rival),
            ..self
        }
    }

    fn on(self, place: Place) -> Row {
        Row { place, ..self }
    }

    fn batch(self, count: Count) -> Row {
        Row { count, ..self }
    }
}

fn axis_sum<const ROWS: usize, const COLUMNS: usize>(axis: usize) -> Method {
    versus(
        move |ctx, t| analysis::axis_sum(ctx, t, [ROWS, COLUMNS], axis),
        mpi(move |job, t| analysis::axis_sum_by_hand::<ROWS, COLUMNS>(job, t, axis)),
    )
}
