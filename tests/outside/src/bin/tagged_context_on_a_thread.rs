fn main() {
    let _ = dash::run_in_process(1, |ctx| {
        let tagged = ctx.tagged(1);
        std::thread::scope(|scope| drop(scope.spawn(move || tagged.barrier()))); // error[E0277]
        Ok(())
    });
}
