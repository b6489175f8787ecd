//! A run that takes steps from a finished one ends with the bytes of a run from scratch.

use std::fs;

use serde_json::{Value, json};
use waymark_kind::{EarlierRun, Event, Job};

use crate::support::{Lab, changed, configure, files, run, tiny};

/// Runs `params` after `earlier`, and gives the job with the first step that it took itself.
fn after(
    kind: &str,
    earlier: Option<(&Value, &Job)>,
    params: &Value,
    job: Job,
) -> (Job, Option<u64>) {
    let runs = Vec::from_iter(earlier.map(|(params, job)| {
        EarlierRun::new(
            configure(kind, params).unwrap().params(),
            job.out().into(),
            Some(job.final_state()).filter(|path| path.exists()),
        )
    }));
    fs::write(job.out().with_file_name("earlier.json"), json!(runs).to_string()).unwrap();
    run(kind, params, &job).unwrap();
    let first = job.events().iter().find_map(|event| match event {
        Event::Progress(progress) => Some(progress.done),
        _ => None,
    });
    (job, first)
}

/// Each of `changes` is a run after the one before, with the first step that it must take.
fn chain(kind: &str, base: Value, job: impl Fn() -> Job, changes: &[(Value, Option<u64>)]) {
    let mut last: Option<(Value, Job)> = None;
    for (change, expected) in changes {
        let params = changed(base.clone(), change.clone());
        let (reusing, first) =
            after(kind, last.as_ref().map(|(params, job)| (params, job)), &params, job());
        assert_eq!(first, *expected, "the first step of {params}");
        assert_eq!(
            files(reusing.out()),
            files(after(kind, None, &params, job()).0.out()),
            "{params}"
        );
        last = Some((params, reusing));
    }
}

#[test]
fn pretraining_goes_on_wherever_the_learning_rates_were_the_same() {
    let lab = Lab::new();
    let inputs = [&lab.inputs()[..], &[("validation", &lab.corpus)]].concat();
    // An epoch is two steps.
    let base =
        |more| tiny(changed(json!({"batch": 16, "packing": "reshuffled", "dropout": 0.1}), more));
    let chain =
        |more, changes: &[_]| chain("model.pretrain", base(more), || lab.job(&inputs), changes);
    chain(
        json!({"schedule": "constant", "warmup_steps": 3, "optimizer": "muon"}),
        &[
            (json!({"epochs": 4}), Some(1)),
            (json!({"epochs": 4, "keep": 2}), None),
            (json!({"epochs": 7, "keep": 2}), Some(9)),
            (json!({"epochs": 9, "keep": 4, "max_steps": 17}), Some(15)),
            // The last run's epoch 9 was cut short, so it is not this one's.
            (json!({"epochs": 10, "keep": [8, 9]}), Some(18)),
            (json!({"epochs": 8, "keep": []}), None),
            (json!({"epochs": 8, "keep": [3]}), Some(1)),
        ],
    );
    chain(
        json!({"warmup": 0, "decay_share": 0.25, "keep": 2}),
        &[
            (json!({"epochs": 4}), Some(1)),
            (json!({"epochs": 8}), Some(7)),
            (json!({"epochs": 8, "schedule": "linear"}), Some(13)),
            (json!({"epochs": 6}), Some(1)),
        ],
    );
    let cosine = [
        (json!({"epochs": 4}), Some(1)),
        (json!({"epochs": 4, "keep": 4}), None),
        (json!({"epochs": 5, "keep": 4}), Some(1)),
    ];
    chain(json!({}), &cosine);
    // A warm-up that is a share of the steps grows with them.
    let shares = [(json!({"epochs": 2}), Some(1)), (json!({"epochs": 6}), Some(1))];
    chain(json!({"schedule": "constant", "warmup": 0.3}), &shares);
}

#[test]
fn fine_tuning_goes_on_too() {
    let lab = Lab::new();
    let model = lab.train(json!({}));
    let changes = [
        (json!({"epochs": 2}), Some(1)),
        (json!({"epochs": 3}), Some(5)),
        (json!({"epochs": 3, "keep": 3}), None),
    ];
    let shared = json!({"schedule": "constant", "warmup": 0, "batch": 32, "lora": {"rank": 2}});
    for (kind, own) in [("model.sft", json!({})), ("model.ppo", json!({"max_new_tokens": 6}))] {
        chain(kind, changed(shared.clone(), own), || lab.tuning(kind, &model), &changes);
    }
}
