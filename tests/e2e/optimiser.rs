//! Which passes `scripts/rustc.sh` gives a crate.

use crate::project::{Output, Project, REPOSITORY};

/// A project with a crate, and a compiler that runs `body` and prints its arguments.
fn with_compiler(body: &str) -> Project {
    let project = Project::empty();
    project.write("sum.rs", "#[unsafe(no_mangle)] fn sum(all: &[u32]) -> u32 { all.iter().sum() }");
    project.write("script", format!("#!/bin/sh\n{body} || exit\ntest \"$1\" = - || echo \"$@\"\n"));
    project.program("install").args(["script", "compiler"]).status().unwrap();
    project
}

/// Compiles as Cargo would, and tells whether the compiler was given the short list.
fn is_short(project: &Project, level: u8) -> bool {
    let line = format!(
        "./compiler sum.rs --crate-type=lib --emit=llvm-ir,link -C opt-level={level} \
         -C codegen-units=1 --out-dir ."
    );
    let mut script = project.program(&format!("{REPOSITORY}/scripts/rustc.sh"));
    let done = Output::of(script.args(line.split(' ')).output().unwrap());
    done.exits(0).says("sum.rs").stdout.contains("-Cpasses=")
}

/// This fails on a Rust whose LLVM refuses the list, where the first build is slow but right.
#[test]
fn only_level_2_gets_the_short_list_which_inlines_and_vectorises() {
    let project = with_compiler(r#"rustc "$@""#);
    assert_eq!([0, 3, 2].map(|level| is_short(&project, level)), [false, false, true]);
    let code = project.read("sum.ll");
    assert!(code.matches("\ndefine ").count() == 1 && code.contains(" x i32>"), "{code}");
}

#[test]
fn a_compiler_that_refuses_the_list_is_run_without_it() {
    assert!(!is_short(&with_compiler("case $* in *-Cpasses=*) false ;; esac"), 2));
}
