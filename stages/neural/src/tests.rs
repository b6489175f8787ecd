//! Tests of the tokenizers, of the reward, and of what `waymark check` can refuse.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use tempfile::TempDir;
use waymark_graph::{Edge, Graph};
use waymark_kind::{Job, Registry, Run, Wire, Wiring, parse};
use waymark_table::{Cell, Table};

use crate::{Reward, Sample, Tokenizer, TrainTokenizer, judge};

const STORY: [&str; 4] = [
    "Ada met her FRIEND Bo at the café. END",
    "Bo and Ada walked to the harbour,\nand then to the hill.",
    "  ",
    "the end END",
];

/// Trains on a `text` column, and gives the tokenizer and the bytes of its file.
fn train(
    params: Value,
    texts: impl IntoIterator<Item = impl Into<Cell>>,
) -> Result<(Tokenizer, Vec<u8>)> {
    let folder = TempDir::new()?;
    let corpus = folder.path().join("corpus");
    let rows = texts.into_iter().map(|text| vec![text.into()]).collect();
    Table { rows, ..Table::new(["text"]) }.write(&corpus)?;
    let job = Job::in_folder(folder.path(), &[("corpus", &corpus)])?;
    parse::<TrainTokenizer>(&params)?.run(&job)?;
    Ok((Tokenizer::load(job.out())?, fs::read(job.out().join("tokenizer.json"))?))
}

fn round_trip(tokenizer: &Tokenizer, text: &str) -> String {
    let sample = Sample { text: text.into(), prompt_len: 0 };
    tokenizer.decode(&tokenizer.encode_samples(&[sample]).unwrap()[0].0).unwrap()
}

#[test]
fn training_gives_the_same_bytes_every_time() {
    // Many pairs tie for each merge, so any dependence on hash order would show.
    let texts = || (0..500u32).map(|n| format!("{:x} {}", n.wrapping_mul(2_654_435_761), n % 37));
    for model in ["word", "bpe"] {
        let bytes = || train(json!({"model": model, "vocab_size": 500}), texts()).unwrap().1;
        let first = bytes();
        assert!((0..3).all(|_| bytes() == first));
    }
}

#[test]
fn a_word_vocabulary_keeps_the_commonest_words_with_no_holes() {
    let (tokenizer, _) = train(json!({"end": "END", "vocab_size": 5}), STORY).unwrap();
    assert_eq!(tokenizer.size(), 5);
    assert_eq!(tokenizer.decode(&[0, 1, 2, 3, 4]).unwrap(), "<unk> END the Ada Bo");
    assert_eq!(round_trip(&tokenizer, "Bo met Ada"), "Bo <unk> Ada END");
}

#[test]
fn the_end_token_closes_a_sample_once_and_never_splits_a_word() {
    for model in ["word", "bpe"] {
        let (tokenizer, _) = train(json!({"model": model, "end": "END"}), STORY).unwrap();
        for text in ["the FRIEND END", "the FRIEND END\n", "the FRIEND"] {
            let sample = Sample { text: text.into(), prompt_len: 0 };
            let tokens = &tokenizer.encode_samples(&[sample]).unwrap()[0].0;
            let first_end = tokens.iter().position(|token| *token == tokenizer.end());
            assert_eq!(first_end, Some(tokens.len() - 1), "{model}: {text:?}");
        }
    }
}

#[test]
fn byte_pairs_spell_any_text() {
    let (tokenizer, _) = train(json!({"model": "bpe", "vocab_size": 280}), STORY).unwrap();
    assert_eq!(tokenizer.size(), 280);
    let text = " Unseen:\t道 🙂\r\nnaïve";
    assert_eq!(round_trip(&tokenizer, text), format!("{text}<|endoftext|>"));
    assert_eq!(tokenizer.encode(&[" the".into()]).unwrap()[0].len(), 1);
}

#[test]
fn a_corpus_without_text_is_refused() {
    let fault =
        |texts: &[Option<&str>]| format!("{:#}", train(json!({}), texts.to_vec()).err().unwrap());
    assert_eq!(fault(&[]), "input `corpus` has no samples");
    assert!(fault(&[Some("a"), None]).contains("row 2 has no `text`"));
}

/// What `check` says of a stage, given one of its inputs.
fn fault(kind: &str, params: Value, port: &str, wire: Wire) -> String {
    let mut registry = Registry::default();
    crate::register(&mut registry);
    let configured = registry.get(kind).unwrap().configure(&params);
    let mut inputs = Wiring([(port.into(), wire)].into());
    inputs.0.extend((kind == "model.ppo").then(|| ("graph".into(), Wire::default())));
    let checked = configured.and_then(|stage| stage.check(&inputs));
    checked.err().map(|error| error.to_string()).unwrap_or_default()
}

/// The output of a stage of `kind`, as `check` sees it.
fn wire(kind: &'static str, params: Value) -> Wire {
    let mut registry = Registry::default();
    crate::register(&mut registry);
    let params = Arc::new(registry.get(kind).unwrap().configure(&params).unwrap().params());
    Wire { kind: Some(kind), params, columns: None }
}

#[test]
fn check_refuses_impossible_training() {
    let cases = [
        (json!({}), ""),
        (json!({"architecture": "qwen3", "heads": 5, "head_size": 16}), ""),
        (json!({"heads": 5}), "heads: 5 heads do not divide the width, 96"),
        (json!({"kv_heads": 2}), "kv_heads: 2 does not divide the 3 heads"),
        (json!({"heads": 32}), "heads: the head size is 3, and RoPE needs an even one"),
        (
            json!({"architecture": "mixtral", "experts": 1}),
            "experts_per_token: is more than the 1 experts",
        ),
        (json!({"keep": [1, 41]}), "keep[1]: training ends at epoch 40"),
        (json!({"keep": 0}), "keep: must be at least 1, not 0"),
        (json!({"keep": "all"}), "keep: expected a number of epochs, or a list of epochs"),
        (json!({"kv_heads": 0}), "kv_heads: must be at least 1, not 0"),
        (json!({"beta2": 1}), "beta2: must be less than 1, not 1"),
        (
            json!({"loss": "answer"}),
            "input `corpus` needs `prompt` and `answer` columns for `loss: answer`; it has text",
        ),
    ];
    for (params, message) in cases {
        let corpus = Wire { columns: Some(vec!["text".into()]), ..Wire::default() };
        assert_eq!(fault("model.pretrain", params, "corpus", corpus), message);
    }
}

#[test]
fn check_knows_which_checkpoints_are_kept() {
    let fault = |trained: Value, epochs: &[u32]| {
        fault("model.generate", json!({"epochs": epochs}), "model", wire("model.pretrain", trained))
    };
    assert_eq!(fault(json!({"epochs": 10, "keep": 4}), &[4, 8, 10]), "");
    assert_eq!(fault(json!({"epochs": 10, "keep": 4, "max_steps": 50}), &[7]), "");
    assert_eq!(
        fault(json!({"epochs": 10, "keep": 4}), &[4, 7]),
        "epochs[1]: epoch 7 is not kept: the model has `epochs: 10` and `keep: 4`"
    );
    assert!(fault(json!({}), &[0]).contains("epoch 0 is not kept"));
}

#[test]
fn check_refuses_impossible_fine_tuning() {
    for kind in ["model.sft", "model.ppo"] {
        let fault = |trainer, params| {
            fault(kind, params, "model", wire(trainer, json!({"epochs": 10, "keep": 4})))
        };
        let cases = [
            (json!({}), ""),
            (json!({"epoch": 8, "lora": {}}), ""),
            (
                json!({"epoch": 7}),
                "epoch: epoch 7 is not kept: the model has `epochs: 10` and `keep: 4`",
            ),
            (json!({"epochs": 2, "keep": [3]}), "keep[0]: training ends at epoch 2"),
            (json!({"lora": {"rank": 0}}), "lora.rank: must be at least 1, not 0"),
            (json!({"lr": 0}), "lr: must be more than 0, not 0"),
            (json!({"warmupp": 0}), "unknown field `warmupp`; did you mean `warmup`?"),
        ];
        for (params, message) in cases {
            assert_eq!(fault("model.pretrain", params), message);
        }
        assert!(fault("model.pretrain", json!({"epoch": 0})).contains("epoch 0 is not kept"));
        assert_eq!(fault(kind, json!({"epoch": 0})), "");
        assert!(fault(kind, json!({"epoch": 1})).contains("epoch 1 is not kept"));
    }
    let empty = fault("model.ppo", json!({"reward": {}}), "model", Wire::default());
    assert_eq!(empty, "reward: every weight is 0, so no path is preferred");
}

/// A ring of five nodes with a chord from 0 to 2, and a sixth node that nothing reaches.
fn ring() -> Graph {
    let pairs = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (0, 2)];
    let edges = pairs.map(|(source, target)| Edge { source, target, weight: 1.0 });
    Graph::new(true, (0..6).map(|node| node.to_string()).collect(), edges.into()).unwrap()
}

#[test]
fn each_term_of_the_reward_counts_what_it_names() {
    let weights = json!({
        "valid_edges": 6, "arrived": 10, "correct": 100, "shortest": 1000, "extra_hops": -0.5,
    });
    let reward: Reward = parse(&weights).unwrap();
    let cases = [
        ("0 2 3 END", 1116.0),
        ("0 1 2 3 END 4", 115.5),
        ("0 1 3 END", 13.0),
        ("0 3 END", 10.0),
        ("0 1 END", 6.0),
        ("0 2 3", 6.0),
        ("0 2 PATH 3 END", 1.5),
        ("END", 0.0),
    ];
    let paths = judge(&ring(), &cases.map(|(text, _)| ((0, 3), text.to_owned())));
    for (path, (text, expected)) in paths.iter().zip(cases) {
        assert_eq!(reward.of(path), expected, "{text}");
    }
}

#[test]
fn the_reward_reads_a_path_as_the_score_does() {
    let mut generator = ChaCha8Rng::seed_from_u64(0);
    let slips = ["0", "2", "5", "6", "02", "+1", "S", "END", ""];
    let attempts = Vec::from_iter((0..2000).map(|_| {
        // A walk round the ring, with a slip in place of one word in six.
        let (source, hops) = (generator.random_range(0..5), generator.random_range(0..7));
        let nodes = (source..=source + hops).map(|node: u32| (node % 5).to_string());
        let words = nodes.chain(["END".into()]).map(|word| match generator.random_ratio(1, 6) {
            true => slips.choose(&mut generator).unwrap().to_string(),
            false => word,
        });
        ((source, (source + hops) % 5), Vec::from_iter(words).join(" "))
    }));

    let folder = TempDir::new().unwrap();
    let (graph, generations) = (folder.path().join("graph"), folder.path().join("generations"));
    fs::create_dir(&graph).unwrap();
    ring().write(&graph).unwrap();
    let row = |((source, target), text): &((u32, u32), String)| {
        vec![(*source).into(), (*target).into(), text.as_str().into()]
    };
    let rows = attempts.iter().map(row).collect();
    Table { rows, ..Table::new(["source", "target", "output"]) }.write(&generations).unwrap();
    let job =
        Job::in_folder(folder.path(), &[("graph", &graph), ("generations", &generations)]).unwrap();
    let mut registry = Registry::default();
    waymark_graph::register(&mut registry);
    registry.get("paths.score").unwrap().configure(&json!({})).unwrap().run(&job).unwrap();

    let scores = Table::read(&job.out().join("scores.parquet")).unwrap();
    let columns = ["correct", "shortest"].map(|name| scores.column(name).unwrap());
    let paths = judge(&ring(), &attempts);
    assert!(paths.iter().filter(|path| path.correct && !path.shortest).count() > 5);
    for (path, row) in paths.iter().zip(&scores.rows) {
        let ours = [path.correct, path.shortest].map(Cell::Bool);
        assert_eq!(ours, columns.map(|column| row[column].clone()), "{row:?}");
    }
}
