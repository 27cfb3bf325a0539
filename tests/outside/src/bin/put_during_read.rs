fn main() -> dash::Result<()> {
    dash::run(|ctx| {
        let a = dash::Array::<u64>::new(ctx.team(), "a", 8)?;
        a.read(ctx, |h| h.put(0, 1)) // error[E0599]
    })
}
