use serde_json::{Value, json};
use waymark_table::row_count;

use crate::{Out, assert_fails, file, public_data, read, read_table, run};

const TRIPLES: &str = "head,relation,tail\nZoë,rated,1.50\nNA,is,true\n\"Lee, A\",knows,Zoë\n";
const QUESTIONS: &str =
    "question,answers\nWhom does [lee a] know?,zoë|NA\nHow is Zoë rated?,1.50\n";

fn load(with: Value, triples: &str, questions: &str) -> anyhow::Result<Out> {
    read("qa.load", with, triples, questions)
}

#[test]
fn every_layout_of_a_users_files_gives_the_same_set() {
    let clean = load(json!({}), TRIPLES, QUESTIONS).unwrap();
    assert_eq!(clean.column("triples", "head"), json!(["Lee, A", "NA", "Zoë"]));
    assert_eq!(clean.column("triples", "tail"), json!(["Zoë", "true", "1.50"]));
    assert_eq!(clean.column("questions", "topics"), json!([["Lee, A"], ["Zoë"]]));
    assert_eq!(clean.column("questions", "answers"), json!([["Zoë", "NA"], ["1.50"]]));
    let lines = r#"{"s": "NA", "p": "is", "o": true}
        {"s": "Lee, A", "p": "knows", "o": "Zoë"}
        {"s": "Zoë", "p": "rated", "o": "1.50"}"#;
    let listed = r#"[{"id": 1, "question": "Whom does lee a know?", "answer": ["Zoë", "NA"]},
        {"id": 2, "question": "How is Zoë rated?", "answer": ["1.50"], "topic": "zoë"}]"#;
    let pandas = ",Question,Gold answers\n0,Whom does lee a know?,\"['Zoë', 'NA']\"\n\
                  1,How is Zoë rated?,['1.50']";
    let bare = "NA|is|true\nZoë|rated|1.50\nNA|is|true\nLee, A|knows|Zoë";
    let sheet = "\u{FEFF}Facts;;\r\n;;\r\nSubject;Predicate;Object\r\nNA;is;true\r\n\
                 Zoë;rated;1.50\r\nLee, A;knows;Zoë\r\n";
    for (with, triples, questions) in [
        (json!({"head": "s", "relation": "p", "tail": "o"}), lines, listed),
        (json!({"header": false}), bare, pandas),
        (json!({"separator": " & "}), sheet, &QUESTIONS.replace('|', " & ")),
    ] {
        let other = load(with, triples, questions).unwrap();
        assert_eq!(other.rows("triples"), clean.rows("triples"), "{triples}");
        assert_eq!(other.rows("questions"), clean.rows("questions"), "{questions}");
    }
}

#[test]
fn each_fault_of_a_users_files_has_its_place_and_cause() {
    for (triples, questions, cause) in [
        ("a,b,c\nd,e,f\n", QUESTIONS, "set `header: false`"),
        ("head,relation,tail\na,,c\n", QUESTIONS, "line 2: `relation` is empty"),
        ("head,relation,tail\n", QUESTIONS, "has a header and no rows"),
        (r#"{"head":"a","relation":"b","tail":["c"]}"#, QUESTIONS, "record 1: `tail` is a list"),
        (TRIPLES, "questoin,answers\na,b\n", "did you mean `questoin`?"),
        (TRIPLES, "id,question\n1,a\n1,b\n", "line 3: the id `1` is taken"),
    ] {
        assert_fails(load(json!({}), triples, questions), cause);
    }
    let open = load(json!({}), TRIPLES, "question,solution\nWho is Zoë?,Lee\n").unwrap();
    assert!(open.warned("1 of 1 questions have no gold answer"));
}

#[test]
fn metaqa_is_read_by_lines() {
    let metaqa = |triples, questions| read("qa.metaqa", json!({}), triples, questions);
    let set = metaqa("#1 \"Fan\"|by|Lee, A\r\n", "\nwho made [#1 \"Fan\"]\tLee, A|B\r\n").unwrap();
    let question = json!({"id": "2", "question": "who made #1 \"Fan\"", "topics": ["#1 \"Fan\""],
                          "answers": ["Lee, A", "B"], "table": null});
    assert_eq!(set.rows("questions"), [question]);
    assert_eq!(set.column("triples", "head"), json!(["#1 \"Fan\""]));
    assert_fails(metaqa("a|b|c\na|b\n", "[a]\tc"), "line 2: expected `head|relation|tail`");
    assert_fails(metaqa("a|b|c", "a\tc"), "line 1: the question has no topic");
}

#[test]
fn a_table_gives_a_triple_for_each_cell_with_its_escapes_undone() {
    let table = "\"Team\",\"Top\nspeed\"\n\"The \\\"A\\\" side\",\"a\\\\b\"\n\"B|C\",\"\"\n";
    let set = read_table(table, "q\tis the a side fast?\tcsv/t.csv\tB\\pC|a\\\\n\n").unwrap();
    assert_eq!(set.column("triples", "head"), json!(["Row 1", "Row 1", "Row 2"]));
    assert_eq!(set.column("triples", "relation"), json!(["Team", "Top speed", "Team"]));
    assert_eq!(set.column("triples", "tail"), json!(["The \"A\" side", "a\\b", "B|C"]));
    assert_eq!(set.column("questions", "topics"), json!([["The \"A\" side"]]));
    assert_eq!(set.column("questions", "answers"), json!([["B|C", "a\\n"]]));
    assert_fails(
        read_table(table, "q\twho?\t../t.csv\tB\n"),
        "line 2: the table `../t.csv` is out",
    );
}

#[test]
fn a_faulty_record_of_cwq_is_named() {
    let source = file(r#"[{"ID": "a", "question": "b", "topic_entity": {}, "answer": []}]"#);
    assert_fails(run("qa.cwq", json!({}), &[("source", source.path())]), "record 1");
}

#[test]
#[ignore = "needs WAYMARK_DATA"]
fn public_data_has_its_published_counts() {
    let count = |set: &Out, table| row_count(&set.file(table)).unwrap();
    let (triples, questions) =
        (public_data("metaqa/kb.txt.gz"), public_data("metaqa/qa_dev_1hop.txt"));
    let set =
        run("qa.metaqa", json!({}), &[("triples", &triples), ("questions", &questions)]).unwrap();
    assert_eq!([count(&set, "triples"), count(&set, "questions")], [133_582, 9_992]);
    let source = public_data("cwq/data_with_ct_0.8.json.gz");
    assert_eq!(
        count(&run("qa.cwq", json!({}), &[("source", &source)]).unwrap(), "questions"),
        1000
    );
    let set = run("qa.wtq", json!({}), &[("source", &public_data("wtq"))]).unwrap();
    let tables = std::collections::HashSet::<_>::from_iter(
        set.rows("questions").iter().map(|row| row["table"].to_string()),
    );
    assert_eq!((count(&set, "questions"), tables.len()), (2_831, 346));
}
