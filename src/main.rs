//! The `waymark` command.

use std::io::Write;
use std::process::ExitCode;

use waymark_allocator as _;

fn main() -> ExitCode {
    let code = waymark::main(waymark::registry());
    let _ = std::io::stdout().flush();
    // At an ordinary exit, the allocator hands its pages back one by one.
    if code == ExitCode::SUCCESS {
        signal_hook::low_level::exit(0);
    }
    code
}
