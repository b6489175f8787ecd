//! Drivers that are interrupted or killed, or that lose the controller.

use rustix::process::Signal;

use super::endings::GREEDY;
use super::{Lab, gated};
use crate::project::eventually;

#[test]
#[ignore = "needs WAYMARK_SLURM"]
fn ctrl_c_cancels_running_and_queued_jobs_and_the_next_run_goes_on() {
    let queued = "\n  b: {kind: command, run: 'true', resources: {partition: closed}}";
    let lab = Lab::new(&gated("[1]", queued));
    let driver = lab.drive("");
    lab.started(1, 1);
    driver.hear("b is held up in Slurm's queue");
    driver.signal(Signal::INT).exits(130).says("interrupted");
    lab.reach(&["CANCELLED"; 2]);
    eventually("the job's processes to end", || lab.processes().is_empty());

    // A driver also cancels what it has only taken over.
    let driver = lab.drive("");
    lab.started(1, 2);
    lab.reach(&["CANCELLED", "RUNNING", "CANCELLED", "PENDING"]);
    driver.signal(Signal::KILL);
    let driver = lab.drive("--max-queued 1");
    driver.hear("start a[n=1]");
    driver.hear("queue b");
    driver.signal(Signal::TERM).exits(143);
    lab.reach(&["CANCELLED"; 4]);

    lab.write("go", "");
    let output = lab.spawn(lab.command("run @")).finish().exits(0);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    assert_eq!(lab.read("results/demo/a/n=1/f"), "start\n".repeat(3));
}

#[test]
#[ignore = "needs WAYMARK_SLURM"]
fn neither_gc_nor_a_local_run_harms_or_repeats_the_jobs_of_a_killed_driver() {
    let first = r#"inputs: {f: first/f}
  first: {kind: command, resources: {local: true}, run: 'echo 1 > "$OUT/f"'}"#;
    let study = gated("[1, 2]", first).replace("cp ", "cat \"$IN_F\" >> \"$RESUME/f\"; cp ");
    let lab = Lab::new(&study);
    let driver = lab.drive("");
    (1..=2).for_each(|number| lab.started(number, 1));
    driver.signal(Signal::KILL);

    // The study moves on, and so nothing but the jobs themselves needs their files.
    lab.study("stages: {other: {kind: command, run: 'true', resources: {local: true}}}");
    lab.drive("").finish().exits(0).says("left a[n=1] on Slurm, and this one has no use for it");
    lab.waymark("gc @ --forget-after 0s").exits(0);
    lab.study(&study);

    let local = lab.spawn(lab.command("run @ -j 1"));
    (1..=2).for_each(|number| local.hear(&format!("start a[n={number}]")));
    local.signal(Signal::INT).exits(130);
    lab.write("go-1", "");
    lab.reach(&["COMPLETED", "RUNNING"]);
    lab.waymark("gc @ --forget-after 0s").exits(0);

    // Two at once, of which one cannot even ask Slurm.
    let mut blind = lab.connect(lab.command("run @ --json"));
    blind.env("PATH", "/nowhere");
    let blind = lab.spawn_as_is(blind);
    blind.hear("this run waits for its outputs");
    let other = lab.drive("");
    other.hear("wait  a[n=2]");
    lab.write("go", "");
    assert_eq!(blind.finish().exits(0).jobs().ran, ["a[n=1]", "a[n=2]"]);
    assert_eq!(other.finish().exits(0).jobs().ran.len(), 0);
    assert_eq!(lab.names(), ["a[n=1]", "a[n=2]"]);
    (1..=2).for_each(|number| {
        assert_eq!(lab.read(&format!("results/demo/a/n={number}/f")), "start\n1\n")
    });
}

#[test]
#[ignore = "needs WAYMARK_SLURM"]
fn a_job_is_submitted_once_wherever_in_sbatch_the_driver_is_killed_or_misled() {
    let timed_out = "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1";
    let cases = [
        ("kill -9 $PPID; exit".to_owned(), true),
        // The next driver is there before Slurm has the job.
        (r#"kill -9 $PPID; sleep 3; exec "$real" "$@""#.to_owned(), true),
        (r#""$real" "$@" > /dev/null; kill -9 $PPID"#.to_owned(), true),
        (format!(r#""$real" "$@" > /dev/null; {timed_out}"#), false),
        (timed_out.to_owned(), false),
    ];
    for (fault, kills) in cases {
        let lab = Lab::new(&gated("[1]", ""));
        let once =
            r#"case "$*" in *--parsable*) mkdir "$HERE/once" 2> /dev/null;; *) false;; esac"#;
        lab.intercept("sbatch", &format!("{once} || exec \"$real\" \"$@\"\n{fault}"));
        lab.write("go", "");
        if kills {
            lab.drive("").finish().exits(-1);
        }
        assert_eq!(lab.drive("").finish().exits(0).jobs().ran, ["a[n=1]"], "{fault}");
        eventually("the first sbatch to end", || lab.processes().is_empty());
        assert_eq!((lab.submitted().len(), &*lab.read("started-1")), (1, "start\n"), "{fault}");
    }
}

#[test]
#[ignore = "needs WAYMARK_SLURM"]
fn a_job_that_was_left_starts_anew_if_it_is_forced_or_was_cancelled_since() {
    let lab = Lab::new(&gated("[1, 2]", ""));
    let driver = lab.drive("");
    (1..=2).for_each(|number| lab.started(number, 1));
    driver.signal(Signal::KILL);
    lab.slurm(&format!("scancel {}", lab.submitted()[1].id));
    lab.reach(&["RUNNING", "CANCELLED"]);

    let driver = lab.drive("--force a[n=1]");
    (1..=2).for_each(|number| lab.started(number, 2));
    lab.write("go", "");
    driver.finish().exits(0).says("a[n=2] ended on Slurm after the last run did (it was cancelled");
    assert_eq!(Vec::from_iter(lab.results().into_values()), [&b"start\n"[..], b"start\nstart\n"]);
}

#[test]
#[ignore = "needs WAYMARK_SLURM"]
fn a_run_outlasts_an_outage_and_needs_no_memory_of_slurm_to_say_what_happened() {
    let more =
        format!("\n  b: {{kind: command, inputs: {{f: a}}, run: 'true'}}\n  greedy: {GREEDY}");
    let lab =
        Lab::with_own_cluster(&format!("params: {{memory: 60MiB}}\n{}", gated("[1, 2, 3]", &more)));
    let driver = lab.drive("b[n=1]");
    lab.started(1, 1);
    lab.cluster("halt", &[]).exits(0);
    driver.hear("cannot reach Slurm");
    // The outputs need no controller, and the next job waits for one.
    lab.write("go-1", "");
    driver.hear("done  a[n=1]");
    lab.cluster("resume", &[]).exits(0);
    assert_eq!(
        driver.finish().exits(0).says("Slurm answers again").jobs().ran,
        ["a[n=1]", "b[n=1]"]
    );

    // Two jobs end with no driver, and Slurm forgets them and gives their numbers to others.
    let driver = lab.drive("a[n=2] greedy");
    driver.hear("queue greedy");
    driver.hear("queue a[n=2]");
    driver.signal(Signal::KILL);
    lab.write("go-2", "");
    lab.write("eat", "");
    assert!(super::within_reason(|| lab.slurm("squeue --noheader").is_empty()));
    lab.cluster("halt", &[]).exits(0);
    lab.cluster("resume", &["-c"]).exits(0);
    (0..4).for_each(|_| drop(lab.slurm("sbatch --hold --chdir=/ --wrap=true")));
    let output = lab.drive("a[n=2] greedy").finish().exits(1).says("greedy failed: out of memory");
    assert_eq!((output.jobs().ran, lab.names()), (vec!["a[n=2]".to_owned()], vec![]));

    // With no controller to take the `scancel`, the job learns from its folder that it must stop.
    let driver = lab.drive("a[n=3]");
    lab.started(3, 1);
    lab.cluster("halt", &[]).exits(0);
    driver.signal(Signal::INT).exits(130).says("they will stop by themselves");
    eventually("the job to stop", || lab.processes().is_empty());
}
