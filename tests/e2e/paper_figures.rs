//! The papers' own figures, fed to the claims of the `paper` profiles, must come out reproduced.
//! A claim on which a paper gives only a curve or words gets no value here.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::project::Project;

/// Dai et al., table 3: the accuracy at epochs 1, 7 and 49.
const TABLE_3: [(&str, [f64; 3]); 6] = [
    ("few", [0.992, 0.998, 0.983]),
    ("few-dense", [0.998, 0.999, 0.997]),
    ("some", [0.904, 0.979, 0.888]),
    ("some-dense", [0.967, 0.978, 0.898]),
    ("many", [0.952, 0.959, 0.851]),
    ("many-mixed", [0.962, 0.970, 0.831]),
];

/// `rows` for each of three seeds that agree.
fn seeded(rows: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let copies = |row: Value| {
        (0..3).map(move |seed| {
            let mut row = row.clone();
            row["seed"] = seed.into();
            row
        })
    };
    rows.into_iter().flat_map(copies).collect()
}

/// `rows` for each of two halves of a test set that agree.
fn halved(rows: Vec<Value>) -> Vec<Value> {
    let mut both = [rows.clone(), rows];
    for (half, rows) in both.iter_mut().enumerate() {
        rows.iter_mut().for_each(|row| row["half"] = half.into());
    }
    both.concat()
}

/// The claims of a study's `stage` that `tables` reproduce. They must contradict none.
fn reproduced(study: &str, stage: &str, tables: &[(&str, Vec<Value>)]) -> BTreeSet<String> {
    let (project, mut inputs) = (Project::shipped(), json!({}));
    for (name, rows) in tables {
        project.write(format!("pipelines/{name}.json"), json!(rows).to_string());
        inputs[name] = json!({"path": format!("{name}.json")});
    }
    let stages = json!({stage: {"gather": [], "inputs": inputs}});
    let manifest =
        json!({"study": "figures", "include": format!("{study}.yaml"), "stages": stages});
    project.write("pipelines/figures.yaml", manifest.to_string());
    project.waymark(&format!("run pipelines/figures.yaml {stage} --profile paper")).exits(0);
    let rows = project
        .waymark(&format!(
            "show pipelines/figures.yaml {stage}/claims.parquet --profile paper --json"
        ))
        .exits(0)
        .rows();
    let with = |verdict| rows.iter().filter(move |row| row["verdict"] == verdict);
    assert_eq!(Vec::from_iter(with("not_reproduced").map(|row| &row["claim"])), [] as [&Value; 0]);
    with("reproduced").map(|row| row["claim"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_includes(reproduced: BTreeSet<String>, ids: &str) {
    let lacking = Vec::from_iter(ids.split_whitespace().filter(|id| !reproduced.contains(*id)));
    assert!(lacking.is_empty(), "{lacking:?} are not among {reproduced:?}");
}

#[test]
fn table_3_reproduces_itself() {
    let curve = |(setting, accuracies): (&'static str, [f64; 3])| {
        [1, 7, 49].into_iter().zip(accuracies).map(move |(epoch, accuracy)| {
            json!({"setting": setting, "packing": "fixed", "epoch": epoch, "accuracy": accuracy, "uncompressed_ratio": null})
        })
    };
    let control = json!({"packing": "reshuffled", "epoch": 1});
    let halves = ("halves", halved(seeded(curve(TABLE_3[5]).chain([control]))));
    let anatomy = ["uncompressed_ratio", "hops_2"].map(
        |name| json!({"packing": "fixed", "epoch": 49, "measure": name, "over_matched": null}),
    );
    let tables = [halves, ("anatomy", seeded(anatomy))];
    assert_includes(reproduced("path-compression", "headline", &tables[..1]), "collapses");
    assert_includes(reproduced("path-compression", "claims", &tables), "learns");
    let all = reproduced(
        "graph-settings",
        "claims",
        &[("halves", halved(seeded(TABLE_3.into_iter().flat_map(curve))))],
    );
    assert_eq!(all.len(), 11, "{all:?}");
}

/// Section 6.2: from 0.6787 at epoch 6, PPO gains about 0.3 and SFT about 0.2, at every length.
#[test]
fn the_gains_of_fine_tuning_reproduce_themselves_on_the_lengths_that_the_graph_has() {
    let (project, settings) =
        (Project::shipped(), "--profile paper --set seeds=[0] --set sample=20000");
    project.waymark(&format!("run pipelines/recovery.yaml split {settings}")).exits(0);
    let paths = project
        .waymark(&format!("show pipelines/recovery.yaml split/test.parquet --json {settings}"));
    let lengths =
        BTreeSet::from_iter(paths.exits(0).rows().iter().map(|row| row["hops"].as_u64().unwrap()));

    let curves = |gain: f64, lengths: &BTreeSet<u64>| {
        let mut rows = Vec::new();
        for (hops, overlap) in lengths.iter().flat_map(|hops| [(hops, "full"), (hops, "none")]) {
            rows.extend([(0, 0.6787), (5, 0.6787 + gain)].map(|(epoch, value)| {
                json!({"start": 6, "overlap": overlap, "hops": hops, "epoch": epoch, "accuracy": value,
                       "feed": "unpacked", "shortest": null, "length_ratio": null})
            }));
        }
        seeded(rows)
    };
    // The paper has only curves for the early checkpoint, and for SFT on old paths.
    let unknown = |start, feed| {
        seeded(["full", "none"].map(
            |overlap| json!({"start": start, "overlap": overlap, "feed": feed, "epoch": 0, "accuracy": null}),
        ))
    };
    let overall = |gain| [curves(gain, &BTreeSet::from([0])), unknown(1, "unpacked")].concat();
    let mut sft = overall(0.2);
    sft.iter_mut()
        .filter(|row| row["overlap"] == "full")
        .for_each(|row| row["accuracy"] = Value::Null);
    let tables = [
        ("ppo", halved(overall(0.3))),
        ("ppo_all", overall(0.3)),
        ("sft", halved([sft, unknown(6, "packed")].concat())),
        ("ppo_hops", curves(0.3, &lengths)),
        ("sft_hops", curves(0.2, &lengths)),
    ];
    let mut late = halved(curves(0.3, &BTreeSet::from([0])));
    late.retain(|row| row["overlap"] == "none");
    assert_includes(reproduced("recovery", "headline", &[("ppo", late)]), "ppo-recovers ppo-gain");
    let all = reproduced("recovery", "claims", &tables);
    assert_eq!(all.iter().filter(|id| id.contains("hops")).count(), 4, "{all:?}");
    assert_includes(all, "ppo-recovers-overlap sft-gain ppo-beats-sft ppo-any-overlap");
    assert!(!lengths.contains(&5));
}

/// Li et al.'s effect sizes, correlation, quadrants and detector, with intervals of no width.
#[test]
fn the_figures_on_ssr_and_sas_reproduce_themselves() {
    let row = |name: &str, value: f64, mut row: Value| {
        for column in [name.to_owned(), format!("{name}_low"), format!("{name}_high")] {
            row[column] = value.into();
        }
        row.as_object_mut().unwrap().entry("setting").or_insert("metaqa-1".into());
        row
    };
    // Tables 1 and 2. The latter gives no counts, so there the rest is the mean of three rates.
    let quadrants = [
        ("metaqa-1", "Q2", 0.05 - 0.137),
        ("metaqa-1", "Q3", 0.222 - 0.083),
        ("metaqa-2", "Q2", 0.148 - 0.364),
        ("metaqa-2", "Q4", 0.544 - 0.232),
        ("wtq", "Q2", 0.809 - 0.858),
        ("wtq", "Q3", 0.875 - 0.836),
    ];
    let quadrants = quadrants.map(|(setting, name, difference)| {
        let metric = "hallucinated_by_hit";
        let place =
            json!({"setting": setting, "metric": metric, "versus": "rest", "quadrant": name});
        row("difference", difference, place)
    });
    let correlations = [("metaqa-1", -0.26), ("metaqa-2", f64::NAN), ("wtq", f64::NAN)]
        .map(|(setting, r)| row("pearson", r, json!({"setting": setting, "x": "ssr", "y": "sas"})));
    let gold_free = json!({"setting": "retrieved", "score": "gold_free", "versus": "surface"});
    let gains = [
        ("perplexity", 0.38),
        ("mean_uncertainty", 0.33),
        ("min_uncertainty", 0.33),
        ("-bertscore", 0.2),
        ("divergence", 0.14),
        ("contradiction", 0.26),
        ("surface", f64::NAN),
    ];
    let mut gains =
        Vec::from(gains.map(|(versus, gain)| {
            row("difference", gain, json!({"score": "all", "versus": versus}))
        }));
    for (versus, gain) in [("ssr", 0.28), ("sas", 0.2)] {
        gains.push(row("difference", gain, json!({"score": "both", "versus": versus})));
    }
    // Of the other settings it gives means and no spread, and so only the sign of an effect.
    let mut tests = Vec::new();
    for setting in ["metaqa-1", "metaqa-2", "metaqa-3", "cwq", "wtq", "second-model"] {
        let effects = [
            ("ssr", -0.18),
            ("sas", 0.6),
            ("ssr_released", -0.18),
            ("ssr_excess", f64::NAN),
            ("ssr_support", f64::NAN),
            ("sas_core", f64::NAN),
        ];
        tests.extend(
            effects.map(|(metric, d)| row("d", d, json!({"setting": setting, "metric": metric}))),
        );
    }
    let main = Vec::from_iter(tests.iter().filter(|row| row["setting"] == "metaqa-1").cloned());
    assert_includes(reproduced("ssr-sas", "headline", &[("tests", main)]), "ssr sas");
    let tables = [
        ("tests", tests),
        ("adjusted", ["ssr", "sas"].map(|name| row("d", f64::NAN, json!({"metric": name}))).into()),
        ("correlations", correlations.into()),
        ("quadrants", quadrants.into()),
        ("gold_free", vec![row("difference", f64::NAN, gold_free)]),
        (
            "stability",
            ["rest_ssr", "all_ssr"].map(|y| row("spearman", f64::NAN, json!({"y": y}))).into(),
        ),
        (
            "detector",
            vec![
                row("auc", 0.834, json!({"score": "all"})),
                row("adjusted_auc", f64::NAN, json!({"score": "both"})),
            ],
        ),
        ("gains", gains),
    ];
    let all = reproduced("ssr-sas", "claims", &tables);
    assert_eq!(all.len(), 27, "{all:?}");
}
