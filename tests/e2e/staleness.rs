//! Nothing stale or half made is served in silence.

use std::fs;

use crate::keeping::one;
use crate::project::{NONE, Output, Project, files};

/// `main.py` imports `helper.py` inside a function, and `lib/deep.py` in a child process.
fn importing(run: &str) -> Project {
    let project =
        one(&format!(r#"{run} "$IN_SCRIPT" > "$OUT/f""#), "inputs: {script: {path: src/main.py}}");
    project.write(
        "src/main.py",
        "import json, os, subprocess, sys\ndef late():\n    import helper\n    return helper.VALUE\nprint(late(), flush=True)\n\
         subprocess.run([sys.executable, '-c', 'import lib.deep'], cwd=os.path.dirname(__file__) + '/..', check=True)",
    );
    project.write("src/helper.py", "VALUE = 'a'");
    project.write("src/unused.py", "");
    project.write("lib/deep.py", "print('x')");
    project
}

#[test]
fn a_linked_input_keeps_its_name_however_the_manifest_is_typed() {
    let project = one(r#"basename "$IN_F" > "$OUT/f""#, "inputs: {f: {path: runs.csv}}");
    project.write("blob", "a,b\n");
    std::os::unix::fs::symlink("blob", project.path("runs.csv")).unwrap();
    for manifest in ["study.yaml", "./study.yaml"] {
        project.waymark(&format!("run {manifest} --force a")).exits(0);
        assert_eq!(project.read("results/demo/a/f"), "runs.csv\n", "{manifest}");
    }
}

#[test]
fn the_modules_that_a_script_imports_are_its_inputs() {
    let project = importing("python3");
    assert_eq!(project.ran(""), ["a"]);
    project.write("src/unused.py", "# An edit.");
    assert_eq!(project.ran(""), NONE);

    project.write("src/helper.py", "VALUE = 'b'");
    project.waymark("plan @").says("input helper.py beside script changed");
    assert_eq!(project.ran(""), ["a"]);
    project.waymark("diff @").says("input helper.py beside script changed");
    project.write("lib/deep.py", "import src.unused; print('y')");
    project.waymark("plan @").says("../lib/deep.py");
    assert_eq!(project.ran(""), ["a"]);
    assert_eq!(project.read("results/demo/a/f"), "b\ny\n");

    project.write("src/helper.py", "VALUE = 'a'");
    project.write("lib/deep.py", "print('x')");
    assert_eq!(project.ran(""), NONE, "undoing the edits is free");
    project.waymark("gc @").exits(0);
    assert_eq!((project.ran(""), project.read("results/demo/a/f")), (vec![], "a\nx\n".into()));
    fs::remove_file(project.path("src/helper.py")).unwrap();
    project.waymark("run @").exits(1).says("No module named 'helper'");
}

#[test]
fn every_module_counts_where_python_is_told_not_to_report_them() {
    let project = importing("PYTHONPATH=. python3");
    assert_eq!([project.ran(""), project.ran("")], [vec!["a"], vec![]]);
    project.write("src/helper.py", "VALUE = 'b'");
    assert_eq!(project.ran(""), ["a"]);
}

#[test]
fn equal_scripts_with_other_neighbours_are_other_jobs() {
    let more = "matrix: {v: [p, q]}\n    inputs: {script: {path: \"${v}/main.py\"}}";
    let project = one(r#"python3 "$IN_SCRIPT" > "$OUT/f""#, more);
    for name in ["p", "q"] {
        project.write(format!("{name}/main.py"), "import helper");
        project.write(format!("{name}/helper.py"), format!("print('{name}')"));
    }
    assert_eq!([project.ran("").len(), project.ran("").len()], [2, 0]);
    assert_eq!(Vec::from_iter(project.results().into_values()), [b"p\n", b"q\n"]);
}

#[test]
fn modules_travel_with_a_remote_and_an_archive() {
    let (ann, bob) = (importing("python3"), importing("python3"));
    let remote = ann.root.with_file_name("remote");
    let flags = format!("--remote {}", remote.display());
    assert_eq!([ann.ran(&flags), bob.ran(&flags), bob.ran("")], [vec!["a"], vec![], vec![]]);
    bob.write("src/helper.py", "VALUE = 'b'");
    assert_eq!(bob.ran(&flags), ["a"]);

    ann.waymark("export @").exits(0);
    ann.waymark("import demo.tar.gz ../copy").exits(0);
    assert_eq!(ann.waymark("run ../copy/study.yaml --json").exits(0).jobs().ran, NONE);
    ann.waymark("run ../copy/study.yaml --force a").exits(0);
}

#[test]
fn saved_state_is_dropped_when_a_module_that_made_it_changes() {
    let script = r#"test -e "$RESUME/f" || python3 "$IN_SCRIPT" > "$RESUME/f"; test -e "$HERE/mended"; cp "$RESUME/f" "$OUT""#;
    let project = one(script, "inputs: {script: {path: main.py}}");
    project.write("main.py", "import helper");
    project.write("helper.py", "print('a')");
    project.waymark("run @").exits(1);
    project.write("helper.py", "print('b')");
    project.waymark("run @").exits(1).says("starts afresh: helper.py beside script has changed");
    // The try that succeeds starts no Python, and still depends on the module.
    project.write("mended", "");
    assert_eq!(
        (project.ran(""), project.read("results/demo/a/f")),
        (vec!["a".into()], "b\n".into())
    );
    project.write("helper.py", "print('c')");
    assert_eq!(project.ran(""), ["a"]);
}

#[test]
fn a_failure_before_a_pipe_is_reported_by_every_run_that_uses_the_job() {
    for script in [
        r#"sh -c 'exit 3' | cat"#,
        "x=$(sh -c 'exit 3' | cat); true",
        "(true | sh -c 'exit 3' | cat)",
        "f() { sh -c 'exit 3' | cat; }; f",
    ] {
        let project = one(script, "");
        for ran in [1, 0] {
            let run =
                project.waymark("run @ --json").exits(0).says("before a pipe ended with status 3");
            assert_eq!(run.jobs().ran.len(), ran);
        }
    }
    one("set -o pipefail; false | cat", "").waymark("run @").exits(1);
    // The system's own shell says what such a script has to print.
    let script =
        r#"yes | head -n 1; { grep y /dev/null || true; } | wc -l; echo 'a\tb' {1,2} "$0" $#"#;
    let project = one(script, "");
    assert!(!project.waymark("run @").exits(0).stderr.contains("warning"));
    let expected =
        Output::of(project.program("/bin/sh").args(["-ec", script, "run"]).output().unwrap());
    assert_eq!(project.waymark("logs @ a").stdout, expected.stdout);
}

#[test]
fn an_edit_through_a_memory_map_is_seen() {
    let project = one(r#"head -c 1 "$IN_F" > "$OUT/f""#, "inputs: {f: {path: array}}");
    project.write("array", [b'0'; 200_000]);
    let script = "import mmap, subprocess, sys, time\nfile = open('array', 'r+b')\nmapped = mmap.mmap(file.fileno(), 0)\n\
                  for byte in b'123':\n    mapped[0] = byte\n    time.sleep(0.1)\n    subprocess.run([sys.argv[1], 'run', 'study.yaml'])\n    \
                  print(open('results/demo/a/f').read())";
    let seen = project.program("python3").args(["-c", script, crate::project::WAYMARK]).output();
    assert_eq!(Output::of(seen.unwrap()).exits(0).stdout, "1\n2\n3\n");
}

#[test]
fn undeclared_variables_and_inputs_in_the_results_get_a_warning() {
    let project = one(r#"echo $WITH_LR ${WITH_X:-1} > "$OUT/f""#, "with: {lr: 1}");
    assert!(!project.waymark("run @").exits(0).stderr.contains("warning"));
    project.edit("$WITH_LR", "${WITH_LRR} $IN_DATA");
    let checked = project.waymark("check @").exits(0).says("`$IN_DATA` is empty, as `inputs`");
    checked.says("`$WITH_LRR` is empty").says("did you mean `WITH_LR`?");
    project.edit(
        "stages:",
        "stages:\n  b: {kind: command, inputs: {f: {path: results/demo/a/f}}, run: ls}",
    );
    project.waymark("check @").exits(0).says("study.yaml:3:").says("write `a/f`");
}

#[test]
fn a_secret_given_with_set_reaches_no_remote_or_archive() {
    let secret = "madeUp\"ForThisTest0123";
    for (name, variable) in [("header", "HF_TOKEN"), ("api_key", "UNRELATED")] {
        let project = Project::new(&format!(
            r#"params: {{{name}: none}}
stages:
  a: {{kind: command, with: {{t: "${{{name}}}"}}, run: 'echo "$WITH_T"; echo "$WITH_T" > "$OUT/f"'}}
  b: {{kind: command, inputs: {{f: a/f}}, run: 'cp "$IN_F" "$OUT"'}}
  c: {{kind: command, inputs: {{f: a/f}}, run: 'wc -c < "$IN_F" > "$OUT/f"'}}"#
        ));
        let call = |line: &str| {
            let mut command = project.command(&format!("{line} --set {name}={secret}"));
            Output::of(command.env(variable, secret).output().unwrap())
        };
        call("run @ --remote remote").exits(0).says("a is not sent").says("b is not sent");
        call("push @ --remote remote").exits(0);
        let remote = files(&project.path("remote"));
        assert_eq!(remote.keys().filter(|name| name.starts_with("records/")).count(), 1);
        assert!(
            remote.values().all(|bytes| !String::from_utf8_lossy(bytes).contains("ForThisTest"))
        );
        call("export @").exits(1).says("holds the value of");
        assert!(!project.path("demo.tar.gz").exists());
    }
}
