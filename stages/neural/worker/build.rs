//! Links the worker so that it finds libtorch with no variables set.

use std::env;
use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let Ok(folder) = env::var("DEP_TCH_LIBTORCH_LIB") else { return };
    let link = |argument: &str| println!("cargo::rustc-link-arg={argument}");
    link(&format!("-Wl,-rpath,{folder}"));
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // DT_RPATH, unlike DT_RUNPATH, also serves the libraries that libtorch itself loads.
        link("-Wl,--disable-new-dtags");
        // The CUDA backend registers itself when it is loaded. No symbol of it is ever named, so
        // the linker would drop it.
        link("-Wl,--no-as-needed");
        link("-ltorch");
        if Path::new(&folder).join("libtorch_cuda.so").exists() {
            link("-ltorch_cuda");
        }
    }
}
