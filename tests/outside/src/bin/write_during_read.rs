fn main() -> dash::Result<()> {
    dash::run(|ctx| {
        let mut a = dash::Array::<u64>::new(ctx.team(), "a", 8)?;
        a.read(ctx, |h| h.get(7).map(|x| a.local_mut().fill(x))) // error[E0502]
    })
}
