//! Golden pins: a kind's outputs and keys change only together with its version.
//!
//! `tests/fixtures/every-kind/golden/` has one file a kind, with a pin for each of its jobs in the
//! study beside it. `WAYMARK_BLESS=1` rewrites the pins that a raised version or an edit of the
//! study has outdated. It writes nothing while any other job differs from its pin. A job whose
//! input changed cannot be compared, so bless a change to a kind before changing its readers.

mod file;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::file::{FilePin, Tolerance, short_hash};
use crate::kinds::{FIXTURE, every_kind_and};
use crate::project::{Project, REPOSITORY, files};

/// How far the floats of `stage` may move between machines. With none, it is pinned by its bytes.
fn tolerance(stage: &Value) -> Option<Tolerance> {
    // libtorch picks its kernels, and so the order of its sums, by processor. The fused kernels
    // have a fixed order, and a generation holds no floats.
    let libtorch = Some(Tolerance { relative: 1e-5, absolute: 1e-6 });
    match stage["kind"].as_str().unwrap() {
        "activations.probe" | "model.activations" | "model.ppo" | "model.probe" | "model.score" => {
            libtorch
        }
        "model.pretrain" if stage["with"]["fused"] == false => libtorch,
        "model.sft" if !stage["with"]["lora"].is_null() => libtorch,
        // These call the system's `exp`, `ln` or `pow`, or read a table from a kind that does.
        "claims" | "detector.score" | "detector.train" | "graph.bounds" | "paths.mixture"
        | "qa.score" | "stats.compare" | "stats.correlate" | "stats.quadrants" | "stats.roc"
        | "table.join" | "table.summary" => Some(Tolerance { relative: 1e-12, absolute: 0.0 }),
        _ => None,
    }
}

/// What one job was given, and what it gave.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Pin {
    version: u32,
    /// The hash of the stage as the study writes it, and of the fixture files that it reads.
    stage: String,
    /// The hash of the outputs of the stages that it reads. Where it differs, so may the key.
    upstream: String,
    key: String,
    files: BTreeMap<String, FilePin>,
}

impl Pin {
    /// How each file of `new` departs from this pin.
    fn differences(&self, new: &Self, tolerance: Option<Tolerance>) -> Vec<String> {
        let names: BTreeSet<_> = self.files.keys().chain(new.files.keys()).collect();
        let difference = |name: &String| {
            let how = match (self.files.get(name), new.files.get(name)) {
                (Some(old), Some(new)) => old.difference(new, tolerance)?,
                (Some(_), None) => "it is gone".to_owned(),
                (None, _) => "it is new".to_owned(),
            };
            Some(format!("{name}: {how}"))
        };
        names.into_iter().filter_map(difference).collect()
    }
}

/// A job of the study, as it ran now.
#[derive(Clone)]
struct Observed {
    job: String,
    kind: String,
    /// The stages that it reads.
    reads: Vec<String>,
    tolerance: Option<Tolerance>,
    pin: Pin,
}

/// Pins by kind, then by job.
type Pins = BTreeMap<String, BTreeMap<String, Pin>>;

fn stage_of(job: &str) -> &str {
    job.split(['[', '/']).next().unwrap()
}

/// Each job of a study that has run, after the jobs that it reads.
fn observe(project: &Project, manifest: &Value) -> Vec<Observed> {
    let registry = waymark::registry();
    let mut output_hashes = BTreeMap::<String, String>::new();
    let mut observed = Vec::new();
    for row in project.waymark("plan @ --json").exits(0).rows() {
        let job = row["job"].as_str().unwrap();
        let stage = &manifest["stages"][stage_of(job)];
        let (kind, tolerance) = (stage["kind"].as_str().unwrap(), tolerance(stage));
        let (mut given, mut reads) = (stage.to_string(), Vec::new());
        for input in stage["inputs"].as_object().into_iter().flat_map(|inputs| inputs.values()) {
            match input["path"].as_str().map(|path| project.path(path)) {
                Some(path) if path.is_dir() => given += &format!("{:?}", files(&path)),
                Some(path) => given += &short_hash(std::fs::read(path).unwrap()),
                None => reads.push(stage_of(input.as_str().unwrap()).to_owned()),
            }
        }
        // Without `results/`, `path` gives a report as it is stored.
        let _ = std::fs::remove_dir_all(project.path("results"));
        let (folder, mut pinned) = (project.stored(job), BTreeMap::new());
        for (name, bytes) in files(&folder) {
            *output_hashes.entry(stage_of(job).to_owned()).or_default() += &short_hash(bytes);
            // A model's settings, and its checkpoint from before any step, are not computed.
            let copied = name.starts_with("epoch-0/") || name.ends_with("config.json");
            let pin =
                if tolerance.is_none() || copied { FilePin::exact } else { FilePin::approximate };
            pinned.insert(name.clone(), pin(&folder.join(name)));
        }
        assert!(!pinned.is_empty(), "{job} has no output to pin");
        let pin = Pin {
            version: registry.get(kind).unwrap().version,
            stage: short_hash(given),
            upstream: short_hash(String::from_iter(reads.iter().map(|s| &*output_hashes[s]))),
            key: row["key"].as_str().unwrap()[..16].to_owned(),
            files: pinned,
        };
        observed.push(Observed {
            job: job.to_owned(),
            kind: kind.to_owned(),
            reads,
            tolerance,
            pin,
        });
    }
    observed
}

#[derive(Default)]
struct Comparison {
    /// Changes that nothing accounts for, and which cannot be blessed.
    broken: Vec<String>,
    /// Pins that a raised version, an edit of the study or a changed input has outdated.
    outdated: Vec<String>,
    /// What blessing writes. A pin that still holds is kept, so that rounding never adds up.
    blessed: Pins,
}

fn compare(mut golden: Pins, observed: &[Observed]) -> Comparison {
    let (mut result, mut changed) = (Comparison::default(), BTreeSet::new());
    for Observed { job, kind, reads, tolerance, pin: new } in observed {
        let old = golden.get_mut(kind).and_then(|pins| pins.remove(job));
        let mut differences = old.as_ref().map(|old| old.differences(new, *tolerance));
        if differences.as_ref().is_none_or(|differences| !differences.is_empty()) {
            changed.insert(stage_of(job));
        }
        let reason = match &old {
            None => Some("it has no pin".to_owned()),
            Some(old) if new.version > old.version => Some("its version was raised".to_owned()),
            Some(old) if new.stage != old.stage => Some("its stage was edited".to_owned()),
            _ => (reads.iter().find(|stage| changed.contains(stage.as_str())))
                .map(|stage| format!("its input `{stage}` changed")),
        };
        let pin = if let Some(reason) = reason {
            result.outdated.push(format!("{job} ({kind}): {reason}"));
            new.clone()
        } else {
            let (old, mut differences) = (old.unwrap(), differences.take().unwrap());
            if old.upstream == new.upstream && old.key != new.key {
                differences.push("its key differs, so users' stored results go unused".to_owned());
            }
            result.broken.extend(differences.iter().map(|how| format!("{job} ({kind}): {how}")));
            old
        };
        result.blessed.entry(kind.clone()).or_default().insert(job.clone(), pin);
    }
    let unused = golden.values().flat_map(BTreeMap::keys);
    result.outdated.extend(unused.map(|job| format!("{job}: the study no longer has it")));
    result
}

#[test]
fn a_kind_gives_other_outputs_only_under_another_version() {
    let fixture = Path::new(REPOSITORY).join(FIXTURE);
    let variants = std::fs::read_to_string(fixture.join("variants.yaml")).unwrap();
    let (project, manifest) = every_kind_and(&variants, 2);
    let observed = observe(&project, &manifest);
    for kind in waymark::registry().iter() {
        let used = observed.iter().any(|job| job.kind == kind.name);
        assert!(used, "{FIXTURE}/study.yaml has no stage of `{}`", kind.name);
    }
    let folder = fixture.join("golden");
    let read = |(name, bytes): (String, Vec<u8>)| {
        (name.trim_end_matches(".json").to_owned(), serde_json::from_slice(&bytes).expect(&name))
    };
    let Comparison { broken, outdated, blessed } =
        compare(files(&folder).into_iter().map(read).collect(), &observed);
    assert!(
        broken.is_empty(),
        "these changed at an unchanged version; undo that, or raise the kind's version:\n  {}\n\
         not compared:\n  {}",
        broken.join("\n  "),
        outdated.join("\n  ")
    );
    if std::env::var_os("WAYMARK_BLESS").is_some() {
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir(&folder).unwrap();
        for (kind, pins) in blessed {
            let text = serde_json::to_string_pretty(&pins).unwrap() + "\n";
            std::fs::write(folder.join(format!("{kind}.json")), text).unwrap();
        }
    } else {
        assert!(
            outdated.is_empty(),
            "rewrite these pins with `WAYMARK_BLESS=1 ./x test golden`:\n  {}",
            outdated.join("\n  ")
        );
    }
}

#[test]
fn only_a_raised_version_accounts_for_a_changed_output_or_key() {
    let job = |name: &str, reads: &[&str]| Observed {
        job: name.to_owned(),
        kind: name.to_owned(),
        reads: reads.iter().map(|stage| (*stage).to_owned()).collect(),
        tolerance: None,
        pin: Pin {
            version: 1,
            stage: String::new(),
            upstream: String::new(),
            key: String::new(),
            files: [("f".to_owned(), FilePin::Exact("old".to_owned()))].into(),
        },
    };
    let study = [job("a", &[]), job("b", &["a"])];
    let golden = compare(Pins::new(), &study).blessed;
    // The numbers of broken and of outdated pins after an edit of `a` and `b`.
    let after = |edit: &dyn Fn(&mut Pin, &mut Pin)| {
        let [mut a, mut b] = study.clone();
        edit(&mut a.pin, &mut b.pin);
        let result = compare(golden.clone(), &[a, b]);
        (result.broken.len(), result.outdated.len())
    };
    let change = |pin: &mut Pin| drop(pin.files.insert("f".into(), FilePin::Exact("new".into())));
    let raise_and_change = |pin: &mut Pin| {
        pin.version += 1;
        change(pin);
    };
    assert_eq!(after(&|_, _| ()), (0, 0));
    assert_eq!(after(&|a, _| change(a)), (1, 1));
    assert_eq!(after(&|_, b| b.key.push('0')), (1, 0));
    assert_eq!(after(&|_, b| b.files.clear()), (1, 0));
    assert_eq!(after(&|a, _| raise_and_change(a)), (0, 2));
    // A raised version that gives the same output does not excuse the job that reads it.
    let raise_a_and_change_b = |a: &mut Pin, b: &mut Pin| {
        a.version += 1;
        change(b);
    };
    assert_eq!(after(&raise_a_and_change_b), (1, 1));
}
