//! The process that runs one tensor job.

use std::path::Path;
use std::process::ExitCode;

use waymark_kind::{Registry, serve};

fn main() -> ExitCode {
    match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [command, spec] if command == "job" => {
            let mut registry = Registry::default();
            waymark_worker::register(&mut registry);
            serve(&registry, Path::new(spec))
        }
        [flag] if flag == "--version" => {
            println!("waymark-worker {}", env!("CARGO_PKG_VERSION"));
            ExitCode::SUCCESS
        }
        _ => {
            eprintln!(
                "usage: waymark-worker job SPEC | --version\n`waymark run` starts it for you."
            );
            ExitCode::from(2)
        }
    }
}
