//! `replicates:`: seeds are added while a claim is undecided.

use std::collections::BTreeSet;

use crate::project::{NONE, Project, finish};

/// Each arm's value is its mean, plus or minus a little by seed. Against a threshold of 0, `clear`
/// is decided at once, `faint` after some rounds, and `null` never. No claim reads `unread`.
pub const STUDY: &str = r#"
params: {cap: 12, seeds: [0, 1, 2], threshold: 0}
replicates: {axis: seed, at_most: "${cap}"}
stages:
  noise:
    kind: command
    matrix: {seed: "${seeds}"}
    with: {seed: "${seed}"}
    run: echo $((WITH_SEED % 2 * 2 - 1)) > "$OUT/sign"
  trial:
    kind: command
    matrix: {arm: [{name: clear, mean: 900}, {name: faint, mean: 20}, {name: "null", mean: 0}, {name: unread, mean: 1}]}
    inputs: {sign: noise/sign}
    with: {mean: "${arm.mean}", seed: "${seed}"}
    run: |
      if [ -e "$HERE/stop-at-$WITH_SEED" ]; then touch "$HERE/stopped"; sleep 600; fi
      test ! -e "$HERE/fail-at-$WITH_SEED"
      printf 'x\n%s\n' $((WITH_MEAN + 10 * $(cat "$IN_SIGN"))) > "$OUT/x.csv"
  table:
    kind: table.summary
    inputs: {table: trial/x.csv}
    with: {values: x}
  claims:
    kind: claims
    gather: [arm, seed]
    inputs: {values: table}
    with:
      claims:
        - {id: clear, statement: Clear, where: {arm: clear}, value: mean, above: "${threshold}"}
        - {id: faint, statement: Faint, where: {arm.mean: 20}, value: mean, above: "${threshold}"}
        - {id: "null", statement: None, where: {arm: "null"}, value: mean, above: 0}
  listing:
    kind: command
    gather: [seed]
    inputs: {all: trial/x.csv}
    run: ls "$IN_ALL" > "$OUT/seeds"
"#;

/// How many seeds each arm has, as a stage that gathers them sees it.
pub fn seeds(project: &Project) -> [usize; 4] {
    let of = |arm| project.read(&format!("results/demo/listing/arm={arm}/seeds")).lines().count();
    ["clear", "faint", "null", "unread"].map(of)
}

#[test]
pub fn seeds_go_only_to_undecided_claims_and_a_repeat_runs_nothing() {
    let project = Project::new(STUDY);
    let first = project.waymark("run @ --json").exits(0).says("jobs added").says("inconclusive");
    let [clear, faint, null, unread] = seeds(&project);
    assert_eq!([clear, null, unread], [3, 12, 3]);
    assert!((4..12).contains(&faint), "{faint}");
    // What comes before the arms is made for the seeds of the hungriest, and no others.
    let jobs = first.jobs();
    assert_eq!(
        jobs.ran.iter().chain(&jobs.cached).filter(|job| job.starts_with("noise")).count(),
        12
    );

    let claims = project.table("claims/claims");
    let found: Vec<_> =
        claims.iter().map(|row| (row["verdict"].clone(), row["n"].clone())).collect();
    let expected = [("reproduced", 3), ("reproduced", faint), ("inconclusive", 12)];
    assert_eq!(found, expected.map(|(verdict, n)| (verdict.into(), n.into())));

    assert_eq!(project.ran(""), NONE);
    assert!(project.stored("trial[arm=null,seed=11]/x.csv").is_file());
    project.waymark("path @ trial[arm=clear,seed=3]").exits(2).says("no job");
    project.waymark("plan @").exits(0).says("up to date");

    // The same jobs give the same bytes, one at a time.
    let serial = Project::new(STUDY);
    serial.ran("-j 1");
    assert_eq!(serial.results(), project.results());
}

#[test]
fn the_rounds_go_on_after_a_kill_or_a_failure_and_gc_keeps_them() {
    let project = Project::new(STUDY);
    project.write("stop-at-7", "");
    let mut running = project.start("run @");
    project.wait_for("stopped");
    running.kill().unwrap();
    finish(running);
    std::fs::rename(project.path("stop-at-7"), project.path("fail-at-7")).unwrap();
    project.waymark("gc @").exits(0);

    let failed = project.waymark("run @ --json --keep-going").exits(1).jobs();
    assert!(failed.failed.iter().all(|job| job.ends_with("seed=7]")), "{failed:?}");
    assert!(failed.ran.iter().all(|job| !job.ends_with("seed=0]")), "{failed:?}");
    assert!(failed.ran.contains(&"listing[arm=clear]".to_owned()), "{failed:?}");
    std::fs::remove_file(project.path("fail-at-7")).unwrap();
    project.waymark("gc @").exits(0);
    project.ran("");
    assert_eq!(seeds(&project)[2], 12);
    project.waymark("gc @").exits(0);
    assert_eq!(project.ran(""), NONE);

    // After an edit the plan is back at its written seeds, and the others must outlive that.
    project.edit("statement: Faint", "statement: Weak");
    assert_eq!(project.ran("noise"), NONE);
    project.waymark("gc @").exits(0);
    assert_eq!(project.ran(""), ["claims"]);
}

#[test]
fn an_archive_and_a_remote_hold_every_round() {
    let project = Project::new(STUDY);
    project.ran("");
    project.waymark("export @ -o all.tar.gz").exits(0);
    project.waymark("import all.tar.gz copy").exits(0);
    let again = project.waymark("run copy/study.yaml --json").exits(0).jobs();
    assert_eq!(again.ran, NONE);
    assert!(again.cached.contains(&"trial[arm=null,seed=11]".to_owned()));

    project.waymark("push @ --remote shared").exits(0);
    assert_eq!(project.ran("--store second --remote shared"), NONE);
    project.waymark("pull @ --store third --remote shared").exits(0);
    project.waymark("gc @ --store third").exits(0);
    assert_eq!(project.ran("--store third"), NONE);
}

#[test]
fn written_jobs_keep_their_keys_and_plan_says_what_an_open_claim_needs() {
    let project = Project::new(STUDY);
    project.ran("--set cap=null");
    assert_eq!(seeds(&project), [3; 4]);
    project.waymark("plan @ --set cap=null").exits(0).says("`faint` is open, and needs about");
    project.waymark("plan @").exits(0).says("may add replicates");

    let ran: BTreeSet<_> = project.ran("").into_iter().collect();
    assert!(ran.contains("listing[arm=null]") && !ran.contains("listing[arm=clear]"), "{ran:?}");
    assert!(!ran.iter().any(|job| job.ends_with("seed=2]")), "{ran:?}");
}

#[test]
fn a_faulty_replicates_is_refused_at_its_place() {
    let faults = [
        ("axis: seed", "axis: sed", "no stage has an axis `sed`"),
        ("cap: 12", "cap: 0", "from 1 to 1000"),
        (r#", at_most: "${cap}""#, "", "needs a cap"),
        ("seeds: [0, 1, 2]", "seeds: [a, b]", "whole numbers"),
    ];
    for (old, new, message) in faults {
        let project = Project::new(&STUDY.replace(old, new));
        project.waymark("check @").exits(2).says(message).says("study.yaml:");
    }
    let project = Project::new(&STUDY.replace("gather: [arm, seed]", "gather: [arm]"));
    project.waymark("check @").exits(0).says("gains no values");
}
