//! Tests of the tokenizers, and of what `waymark check` can refuse.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;
use waymark_kind::{Job, Registry, Run, Wire, Wiring, parse};
use waymark_table::{Cell, Table};

use crate::{Sample, Tokenizer, TrainTokenizer};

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
    let checked = configured.and_then(|stage| stage.check(&Wiring([(port.into(), wire)].into())));
    checked.err().map(|error| error.to_string()).unwrap_or_default()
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
        let model = Wire { kind: Some("model.pretrain"), params: Arc::new(trained), columns: None };
        fault("model.generate", json!({"epochs": epochs}), "model", model)
    };
    assert_eq!(fault(json!({"epochs": 10, "keep": 4}), &[4, 8, 10]), "");
    assert_eq!(fault(json!({"epochs": 10, "keep": 4, "max_steps": 50}), &[7]), "");
    assert_eq!(
        fault(json!({"epochs": 10, "keep": 4}), &[4, 7]),
        "epochs[1]: epoch 7 is not kept: the model has `epochs: 10` and `keep: 4`"
    );
    assert!(fault(json!({}), &[0]).contains("epoch 0 is not kept"));
}
