//! Each packing does what it says.

use waymark_neural::{Loss, Packing, Tokenizer};
use waymark_worker::{Batch, Rows};

use crate::support::Lab;

const BLOCK: usize = 24;

/// The rows of an epoch, one to a batch, so that none is padded.
fn rows(lab: &Lab, packing: Packing, loss: Loss, epoch: u32) -> Vec<Batch> {
    let tokens = lab.tokens(loss);
    let rows = Rows::new(&tokens, packing, BLOCK, 7, epoch);
    (0..rows.count()).map(|row| rows.batch(row..row + 1)).collect()
}

fn text(lab: &Lab, tokens: &[i64]) -> String {
    let tokens = Vec::from_iter(tokens.iter().map(|token| *token as u32));
    Tokenizer::load(&lab.tokenizer).unwrap().decode(&tokens).unwrap()
}

fn texts(lab: &Lab, packing: Packing, epoch: u32) -> Vec<String> {
    rows(lab, packing, Loss::All, epoch).iter().map(|row| text(lab, &row.tokens)).collect()
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

fn samples(lab: &Lab) -> Vec<String> {
    sorted(lab.samples.iter().map(|(prompt, answer)| format!("{prompt} {answer}")))
}

#[test]
fn fixed_takes_the_same_blocks_in_a_new_order() {
    let lab = Lab::new();
    let [first, second] = [1, 2].map(|epoch| texts(&lab, Packing::Fixed, epoch));
    assert_ne!(first, second);
    assert_eq!(sorted(&first), sorted(&second));
    assert!(first.iter().filter(|row| row.split(' ').count() != BLOCK).count() <= 1);
    let words = |rows: &[String]| sorted(rows.join(" ").split(' ').map(String::from));
    assert_eq!(words(&first), words(&samples(&lab)));
    for row in rows(&lab, Packing::Fixed, Loss::All, 1) {
        assert!(!row.isolated);
        assert_eq!(row.targets, row.tokens[1..]);
    }
}

#[test]
fn reshuffled_joins_every_sample_anew() {
    let lab = Lab::new();
    let [first, second] = [1, 2].map(|epoch| texts(&lab, Packing::Reshuffled, epoch));
    assert!(first.iter().all(|row| !second.contains(row)));
    for rows in [first, second] {
        let joined = rows.join(" ");
        let found = joined.split_inclusive("END").map(|sample| sample.trim().to_owned());
        assert_eq!(sorted(found), samples(&lab));
    }
}

#[test]
fn isolated_has_the_fixed_blocks_and_predicts_nothing_across_samples() {
    let lab = Lab::new();
    assert_eq!(texts(&lab, Packing::Isolated, 2), texts(&lab, Packing::Fixed, 2));
    let end = i64::from(Tokenizer::load(&lab.tokenizer).unwrap().end());
    for row in rows(&lab, Packing::Isolated, Loss::All, 1) {
        assert!(row.isolated);
        for position in 0..row.tokens.len() - 1 {
            let within = row.tokens[position] != end;
            assert_eq!(row.segments[position] == row.segments[position + 1], within);
            assert_eq!(row.scored.contains(&(position as i64)), within);
        }
    }
}

#[test]
fn none_gives_each_sample_a_row() {
    let lab = Lab::new();
    let [first, second] = [1, 2].map(|epoch| texts(&lab, Packing::None, epoch));
    assert_ne!(first, second);
    assert_eq!(sorted(first), samples(&lab));
    assert_eq!(sorted(second), samples(&lab));
}

#[test]
fn answer_loss_scores_the_answers_alone() {
    for tokenizer in ["word", "bpe"] {
        let lab = Lab::with_tokenizer(serde_json::json!({"model": tokenizer, "end": "END"}));
        let tokens = lab.tokens(Loss::Answer);
        let rows = Rows::new(&tokens, Packing::None, 64, 0, 1);
        let padded = rows.batch(0..rows.count());
        let targets = text(&lab, &padded.targets);
        let found = targets.split_inclusive("END").map(str::trim);
        assert_eq!(sorted(found), sorted(lab.samples.iter().map(|(_, answer)| answer.as_str())));
        for (position, target) in padded.scored.iter().zip(&padded.targets) {
            assert_eq!(padded.tokens[*position as usize + 1], *target);
        }
    }
}
