use std::collections::BTreeSet;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{Out, assert_fails, context, read, read_table, run};

/// A head, a relation and a tail.
type Fact = (u8, u8, u8);

fn line((head, relation, tail): Fact) -> String {
    format!("é{head} r{relation} é{tail}")
}

fn set_of(facts: impl IntoIterator<Item = Fact>, questions: &str) -> Out {
    let triples: String =
        facts.into_iter().map(|fact| line(fact).replace(' ', "|") + "\n").collect();
    read("qa.metaqa", json!({}), &triples, questions).unwrap()
}

/// The triples of a prompt that have the flag `set`, cut out of its text by their spans.
fn flagged(out: &Out, row: usize, set: &str) -> Vec<String> {
    let (prompt, context) = (&out.rows("prompts")[row], &out.rows("contexts")[row]);
    let text = |at: usize| {
        let offset = |column: &str| prompt[column][at].as_u64().unwrap() as usize;
        let text = &prompt["prompt"].as_str().unwrap()[offset("span_starts")..offset("span_ends")];
        assert_eq!(prompt["passages"][at], text);
        text.to_owned()
    };
    let all = 0..prompt["passages"].as_array().unwrap().len();
    all.filter(|at| set == "all" || context[set][*at] == true).map(text).collect()
}

fn sorted(lines: Vec<String>) -> BTreeSet<String> {
    lines.into_iter().collect()
}

/// The triples of all the shortest walks, found by trying every walk of each length.
fn brute_force(facts: &BTreeSet<Fact>, from: u8, to: u8, hops: usize) -> BTreeSet<Fact> {
    let mut walks = vec![(from, Vec::new())];
    for _ in 0..hops {
        let steps = facts.iter().flat_map(|&fact| [(fact.0, fact.2, fact), (fact.2, fact.0, fact)]);
        let longer = walks.iter().flat_map(|(at, walk)| {
            let onward = steps.clone().filter(move |step| step.0 == *at);
            onward.map(move |(_, next, fact)| (next, [walk.clone(), vec![fact]].concat()))
        });
        walks = longer.collect();
        let arrived = walks.iter().filter(|(at, _)| *at == to);
        let found: BTreeSet<_> = arrived.flat_map(|(_, walk)| walk.clone()).collect();
        if !found.is_empty() || from == to {
            return found;
        }
    }
    BTreeSet::new()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: prop::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_core_is_what_brute_force_finds_and_a_cut_one_keeps_whole_paths(
        facts in prop::collection::btree_set((0..9u8, 0..2u8, 0..9u8), 1..16),
        [a, b, x, y] in prop::array::uniform4(0..9u8),
        hops in 1..5usize,
    ) {
        let set = set_of(facts.clone(), &format!("[é{a}] or [é{b}]\té{x}|é{y}"));
        let pairs = [(a, x), (a, y), (b, x), (b, y)];
        let core_of = |facts: &BTreeSet<Fact>| -> BTreeSet<_> {
            pairs.iter().flat_map(|&(from, to)| brute_force(facts, from, to, hops)).map(line).collect()
        };
        let (expected, out) = (core_of(&facts), context(&set, json!({"hops": hops, "order": "shuffled"})));
        if expected.is_empty() {
            assert_fails(out, "none of the 1 questions has a core");
        } else {
            prop_assert_eq!(&sorted(flagged(&out.unwrap(), 0, "core")), &expected);
            let cut = context(&set, json!({"hops": hops, "size": hops})).unwrap();
            let kept = sorted(flagged(&cut, 0, "core"));
            prop_assert!(!kept.is_empty() && kept.is_subset(&expected) && kept.len() <= hops);
            prop_assert_eq!(cut.column("contexts", "core_cut"), json!([kept != expected]));
            let alone = facts.iter().copied().filter(|fact| kept.contains(&line(*fact))).collect();
            prop_assert_eq!(core_of(&alone), kept);
        }
    }
}

/// From 0 by way of 1 to the hub 2. Each has other neighbours, and 9 has one of its own.
fn hub() -> Vec<Fact> {
    let facts = [(0, 0, 1), (1, 0, 2), (0, 1, 7), (0, 1, 8), (1, 1, 9), (9, 1, 10), (50, 0, 51)];
    facts.into_iter().chain((20..40).map(|film| (film, 2, 2))).collect()
}

#[test]
fn neighbours_go_by_score_and_a_hub_takes_turns() {
    let set = set_of(hub(), "[é0]\té2");
    let lines = flagged(&context(&set, json!({"size": 6})).unwrap(), 0, "all");
    assert_eq!(lines[..2], ["é0 r0 é1", "é1 r0 é2"]);
    assert_eq!(lines.iter().filter(|line| line.starts_with("é0 r1")).count(), 2);
    let whole = context(&set, json!({"size": 40})).unwrap();
    let lines = flagged(&whole, 0, "all");
    assert_eq!((lines.len(), lines[24].as_str()), (25, "é1 r1 é9"));
    // The core, two for the topic, one for the entity between, and three for the hub.
    assert_eq!(flagged(&whole, 0, "support").len(), 8);
    for (with, size) in
        [(json!({"size": 40, "neighbours": 0}), 2), (json!({"size": 40, "support_size": 5}), 5)]
    {
        let variant = context(&set, with).unwrap();
        assert_eq!(flagged(&variant, 0, "support").len(), size);
        assert_eq!(variant.rows("prompts"), whole.rows("prompts"));
    }
}

#[test]
fn an_order_moves_triples_and_changes_no_set() {
    let set = set_of(hub(), "[é0]\té2");
    let [ranked, rest, all] = ["ranked", "shuffled_rest", "shuffled"]
        .map(|order| context(&set, json!({"order": order})).unwrap());
    for other in [&rest, &all] {
        assert_ne!(flagged(other, 0, "all"), flagged(&ranked, 0, "all"));
        for part in ["all", "core", "support"] {
            assert_eq!(sorted(flagged(other, 0, part)), sorted(flagged(&ranked, 0, part)));
        }
    }
    assert_eq!(rest.column("contexts", "core"), ranked.column("contexts", "core"));
    assert_ne!(all.column("contexts", "core"), ranked.column("contexts", "core"));
}

#[test]
fn a_larger_sample_starts_with_a_smaller_and_every_question_is_accounted_for() {
    let good: String = (20..40).map(|film| format!("[é{film}]\té2\n")).collect();
    let set = set_of(hub(), &format!("[x]\té2\n[é0]\tx\n[é0]\té51\n{good}"));
    let draw =
        |sample: usize, seed: u64| context(&set, json!({"sample": sample, "seed": seed})).unwrap();
    let (small, large) = (draw(5, 1), draw(30, 1));
    assert_eq!(small.rows("prompts"), large.rows("prompts")[..5]);
    assert_ne!(small.column("prompts", "id"), draw(5, 2).column("prompts", "id"));
    let counts = json!({"questions": 23, "drawn": 23, "unknown_topic": 1, "unknown_answer": 1,
                        "no_path": 1, "prompts": 20, "core_cut": 0});
    assert_eq!(large.rows("summary"), [counts]);
    assert!(large.warned("left out 3 of 23") && large.warned("only 20 prompts, not 30"));
    let reasons = context(&set, json!({})).unwrap().column("omitted", "reason");
    assert_eq!(reasons, json!(["unknown_topic", "unknown_answer", "no_path"]));
}

#[test]
fn the_core_of_a_table_is_the_answer_cell_best_tied_to_the_question() {
    let table = "Team,County,Wins,Draws\nAsh,Kerry,2,1\nBirch,Kerry,1,3\nCedar,Meath,3,0\n";
    let questions = "a\twhere is birch?\tcsv/t.csv\tKerry\nb\tmost wins?\tcsv/t.csv\t3\n\
                     c\tsum?\tcsv/t.csv\t6\n";
    let out = context(&read_table(table, questions).unwrap(), json!({"size": 4})).unwrap();
    assert_eq!(flagged(&out, 0, "core"), ["Row 2 County Kerry", "Row 2 Team Birch"]);
    assert!(flagged(&out, 0, "all").iter().all(|line| line.starts_with("Row 2")));
    assert_eq!(flagged(&out, 1, "core"), ["Row 3 Wins 3"]);
    assert_eq!(out.column("omitted", "reason"), json!(["unknown_answer"]));
}

#[test]
fn parameters_that_do_not_fit_are_refused() {
    let set = set_of(hub(), "[é0]\té2");
    let fails = |with: Value, cause| assert_fails(context(&set, with), cause);
    fails(json!({"template": "{question}"}), "`{knowledge}` exactly once");
    fails(json!({"size": 2}), "at least `hops`");
    fails(json!({"set": "question"}), "did you mean `questions`?");
    assert_fails(run("qa.context", json!({}), &[("a", set.path()), ("b", set.path())]), "a, b");
}

#[test]
fn a_prompt_retrieved_by_the_question_does_not_depend_on_the_gold_answer() {
    let facts = (1..9).map(|tail| (0, tail, tail)).chain([(1, 0, 20)]);
    let with = json!({"retrieve": "question", "size": 4});
    let by_gold = |gold| {
        context(&set_of(facts.clone(), &format!("what of [é0]\té{gold}\n")), with.clone()).unwrap()
    };
    let outs = Vec::from_iter((1..9).map(by_gold));
    let mut found = 0;
    for (gold, out) in (1..).zip(&outs) {
        assert_eq!(out.rows("prompts"), outs[0].rows("prompts"));
        let mut core = flagged(out, 0, "all");
        core.retain(|own| *own == line((0, gold, gold)));
        assert_eq!(flagged(out, 0, "core"), core);
        assert_eq!(out.warned("lack a part of their core"), core.is_empty());
        found += core.len();
    }
    assert_eq!(found, 4);

    let table = "City,Size\nOslo,7\nRome,28\nBern,1\n";
    let [oslo, bern] = ["Oslo", "Bern"].map(|gold| {
        let set = read_table(table, &format!("q\twhich is the largest?\tcsv/t.csv\t{gold}\n"));
        context(&set.unwrap(), with.clone()).unwrap().rows("prompts")
    });
    assert_eq!(oslo, bern);

    let leaky = json!({"retrieve": "question", "order": "shuffled_rest"});
    assert_fails(context(&set_of(facts, "[é0]\té1\n"), leaky), "gives the gold answer away");
}

#[test]
fn the_relation_filter_comes_before_the_limit_and_leaves_the_core_and_the_prompt() {
    let set = set_of((1..7).map(|tail| (0, tail, tail)), "what of [é0]\té1\n");
    let plain = context(&set, json!({"neighbours": 1})).unwrap();
    for relation in 2..7 {
        let with = json!({"neighbours": 1, "support_relations": [format!("r{relation}"), "r9"]});
        let out = context(&set, with).unwrap();
        assert_eq!(flagged(&out, 0, "support"), [line((0, 1, 1)), line((0, relation, relation))]);
        assert_eq!(out.rows("prompts"), plain.rows("prompts"));
        assert!(out.warned("`r9`, which no relation holds"));
    }
}
