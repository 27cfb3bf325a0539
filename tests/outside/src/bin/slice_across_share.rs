fn main() -> dash::Result<()> {
    dash::run(|ctx| {
        let mut a = dash::Array::<u64>::new(ctx.team(), "a", 8)?;
        let mine = a.local();
        a.share(ctx, |h| h.put(0, 1))?; // error[E0502]
        println!("{mine:?}");
        Ok(())
    })
}
