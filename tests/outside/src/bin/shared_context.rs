fn main() -> dash::Result<()> {
    dash::run(|ctx| {
        std::thread::scope(|s| {
            s.spawn(|| ctx.barrier()); // error[E0277]
            ctx.barrier()
        })
    })
}
