//! The `waymark` command.

use std::io::Write;
use std::process::ExitCode;

/// A run with nothing to do is mostly small allocations and the page faults that they cause.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let code = waymark::main(waymark::registry());
    let _ = std::io::stdout().flush();
    // At an ordinary exit, the allocator hands its pages back one by one.
    if code == ExitCode::SUCCESS {
        signal_hook::low_level::exit(0);
    }
    code
}
