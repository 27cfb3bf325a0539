fn main() -> dash::Result<()> {
    dash::run(|ctx| {
        let pattern = dash::Pattern::balanced([8], ctx.team().size())?;
        let mut a = dash::Padded::<u64, 1>::new(ctx.team(), "a", pattern, [1], dash::Border::Periodic)?;
        let ghosts = a.exchange(ctx)?;
        dash::fill(ctx, &mut a, 1)?; // error[E0499]
        ghosts.get([-1]).map(drop).ok_or_else(|| dash::Error::other("no ghost"))
    })
}
