//! Links the worker, and its tests, to libtorch.

mod link;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    link::libtorch("rustc-link-arg");
}
