//! The `waymark` command.

fn main() -> std::process::ExitCode {
    waymark::main(waymark::registry())
}
