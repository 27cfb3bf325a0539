fn main() -> dash::Result<()> {
    dash::run(|ctx| {
        let mut a = dash::Array::<u64>::new(ctx.team(), "a", 8)?;
        let mut kept = None;
        a.share(ctx, |h| {
            kept = Some(h); // error[E0521]
            h.put(0, 1)
        })?;
        kept.unwrap().put(0, 2)
    })
}
