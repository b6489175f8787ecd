//! The allocator of the `waymark` command. Every allocation goes through code that is compiled where
//! the allocator is declared, and the command's own crate is not optimised.

/// A run with nothing to do is mostly small allocations and the page faults that they cause.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
