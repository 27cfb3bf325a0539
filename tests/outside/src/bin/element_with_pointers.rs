fn main() -> dash::Result<()> {
    dash::run(|ctx| ctx.broadcast(0, String::from("on the heap")).map(drop)) // error[E0277]
}
