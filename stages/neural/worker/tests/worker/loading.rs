//! Folders that `transformers` wrote, loaded, probed and fine-tuned.

use std::fs;
use std::path::Path;

use serde_json::{Value, from_value, json};
use tch::Tensor;
use waymark_kind::Event;
use waymark_table::Table;

use crate::support::{Lab, assert_close, changed, records};

/// It trims the message, and folds the system message into it.
const FOLDING: &str = "{% if messages[0]['role'] == 'system' %}\
    {% set lead = '<<' + messages[0]['content'] + '>>\\n' %}{% set rest = messages[1:] %}\
    {% else %}{% set lead = '' %}{% set rest = messages %}{% endif %}\
    {% for message in rest %}{% if message.role != 'user' %}{{ raise_exception('no') }}{% endif %}\
    {{ bos_token + '[Q] ' + lead + message['content'].strip() + ' [A]' }}{% endfor %}";

/// It depends on the trimming of blocks, on Python's methods, and on what is defined.
const INDENTED: &str = "{% set seen = namespace(turns=0) %}
{% for message in messages[::-1] | reverse %}
    {% if tools is not none or message.content.startswith('<tool>') %}{% continue %}{% endif %}
    {% set seen.turns = seen.turns + 1 %}
<s>{{ message.role | upper }} {{ seen.turns }} & <b>
{{ message.content.split('</think>')[-1] }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}
    {% generation %}
<s>{% if enable_thinking is defined and enable_thinking is false %}brief{% endif %}
    {% endgeneration %}
{% endif %}
";

fn rows() -> Vec<Value> {
    let row = |index: usize| {
        let facts =
            [format!("S {index} E 9"), "Zoë → 10 11".into(), "please ".repeat(index) + "END"];
        let prompt = format!("{}{}\nPATH? ", " ".repeat(index % 2), facts.join("\n"));
        let starts = facts.each_ref().map(|fact| prompt.find(fact).unwrap());
        let ends = [0, 1, 2].map(|at| starts[at] + facts[at].len());
        json!({
            "system": (!index.is_multiple_of(3)).then_some("Count."), "prompt": prompt,
            "reply_start": (index > 5).then_some("ans:"),
            "span_starts": starts, "span_ends": ends, "passages": facts,
        })
    };
    (0..8).map(row).collect()
}

fn compare(lab: &Lab, model: &Path, theirs: &Value) {
    let probes = lab.probe(model, &lab.records(&rows()), json!({"max_new_tokens": 8, "batch": 5}));
    let (probes, theirs) = (records(&probes.unwrap()), theirs.as_array().unwrap());
    assert!([true, false].iter().all(|ended| probes.iter().any(|row| row["finished"] == *ended)));
    for (ours, theirs) in probes.iter().zip(theirs) {
        assert_eq!(ours["prompt_tokens"], theirs["prompt_ids"].as_array().unwrap().len());
        for name in ["tokens", "output", "finished", "span_tokens"] {
            assert_eq!(ours[name], theirs[name], "{name}");
        }
    }
    for name in ["log_probs", "max_probs", "attention", "uniform", "similarity"] {
        let [ours, theirs] = [&probes, theirs].map(|rows| {
            Vec::from_iter(
                rows.iter().flat_map(|row| from_value::<Vec<f64>>(row[name].clone()).unwrap()),
            )
        });
        assert_close(&ours, &theirs, 1e-4, name);
    }
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn pretrained_folders_and_their_fine_tunings_match_python_transformers() {
    let lab = Lab::with_tokenizer(json!({"model": "bpe"}));
    let yarn = json!({"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64});
    let tuned_yarn = json!({"mscale": 2, "mscale_all_dim": 0.5, "beta_fast": 4, "truncate": false});
    let llama3 = json!({
        "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    });
    let settings = [
        ("llama", llama3, "bfloat16", true),
        ("qwen2", yarn.clone(), "float16", true),
        ("qwen3", json!({"rope_type": "linear", "factor": 3.0}), "float32", false),
        ("llama", changed(yarn, tuned_yarn), "bfloat16", false),
        ("mistral", json!({"rope_type": "default"}), "float32", false),
    ];
    let reading = |folder: &Path| json!({"folder": folder, "rows": rows(), "max_new_tokens": 8});
    let cases = settings.map(|(family, rope, dtype, legacy)| {
        let config = json!({
            "model_type": family, "hidden_size": 32, "num_hidden_layers": 3, "head_dim": 20,
            "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 48,
            "max_position_embeddings": 256, "tie_word_embeddings": dtype == "bfloat16",
            "rope_parameters": changed(rope, json!({"rope_theta": 500.0})),
        });
        let making = json!({
            "config": config, "dtype": dtype, "legacy": legacy, "tokenizer": lab.tokenizer,
            "shard": if family == "llama" { "20KB" } else { "1GB" },
            "template": if legacy { FOLDING } else { INDENTED },
        });
        changed(reading(&lab.fresh()), making)
    });
    let folder = |case: &Value| Path::new(case["folder"].as_str().unwrap()).to_owned();

    let (results, mut tuned) = (lab.python("loading_parity.py", &cases), Vec::new());
    assert!(folder(&cases[0]).join("model.safetensors.index.json").exists());
    assert!(folder(&cases[2]).join("chat_template.jinja").exists());
    for (index, (case, theirs)) in cases.iter().zip(&results).enumerate() {
        let loaded = lab.run("model.load", json!({}), &[("folder", &folder(case))]).unwrap();
        compare(&lab, loaded.out(), theirs);
        let kind = ["model.sft", "model.ppo"][index % 2];
        let out = lab.tune(kind, loaded.out(), json!({"max_steps": 1, "batch": 4})).unwrap();
        compare(&lab, &out.join("epoch-0"), theirs);
        tuned.push(reading(&out.join("epoch-1")));
    }
    for (case, theirs) in tuned.iter().zip(lab.python("loading_parity.py", &tuned)) {
        compare(&lab, &folder(case), &theirs);
    }
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn weights_that_disagree_with_their_config_are_read_as_python_transformers_reads_them() {
    type Tensors = Vec<(String, Tensor)>;
    let lab = Lab::with_tokenizer(json!({"model": "bpe"}));
    let trained = lab.train(json!({"init_std": 0.2, "max_steps": 1})).join("epoch-1");
    let variant = |config: &Value, change: &dyn Fn(&mut Tensors)| {
        let folder = lab.fresh();
        fs::create_dir(&folder).unwrap();
        for name in ["tokenizer.json", "tokenizer_config.json"] {
            fs::copy(trained.join(name), folder.join(name)).unwrap();
        }
        let saved =
            serde_json::from_slice(&fs::read(trained.join("config.json")).unwrap()).unwrap();
        let mut config = changed(saved, config.clone());
        config.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        fs::write(folder.join("config.json"), config.to_string()).unwrap();
        let mut tensors = Tensor::read_safetensors(trained.join("model.safetensors")).unwrap();
        change(&mut tensors);
        Tensor::write_safetensors(&tensors, folder.join("model.safetensors")).unwrap();
        json!({"folder": folder, "prompt": "S 1 E 4 PATH", "continuation": " 1 2 3 4 END"})
    };
    let without =
        |part: &'static str| move |all: &mut Tensors| all.retain(|(name, _)| !name.contains(part));
    let base_model = |all: &mut Tensors| {
        without("lm_head")(all);
        all.iter_mut().for_each(|(name, _)| *name = name.replacen("model.", "", 1));
    };
    let add_bias = |all: &mut Tensors| {
        all.push((
            "model.layers.0.self_attn.q_proj.bias".into(),
            Tensor::from_slice(&[1.0f32; 48]),
        ));
    };
    let (tied, same) = (json!({"tie_word_embeddings": true}), json!({}));
    let cases = [
        (variant(&tied, &|_| {}), Some("the two differ")),
        (variant(&tied, &without("embed_tokens")), None),
        (variant(&tied, &base_model), None),
        (variant(&json!({"num_hidden_layers": 1}), &|_| {}), Some("9, such as `model.layers.1.")),
        (variant(&same, &add_bias), Some("1, such as `model.layers.0.self_attn.q_proj.bias`")),
        (variant(&json!({"rms_norm_eps": null, "max_position_embeddings": null}), &|_| {}), None),
    ];
    let score = |case: &Value| {
        let (folder, texts) =
            (Path::new(case["folder"].as_str().unwrap()), lab.records(std::slice::from_ref(case)));
        lab.run("model.score", json!({}), &[("model", folder), ("texts", &texts)])
    };
    let theirs = lab.python("score_parity.py", &cases.each_ref().map(|(case, _)| case.clone()));
    for ((case, warning), theirs) in cases.iter().zip(theirs) {
        let job = score(case).unwrap();
        let ours = &records(&Table::read(&job.out().join("scores.parquet")).unwrap())[0];
        let [ours, theirs] = [ours, &theirs].map(|row| [row["logprob"].as_f64().unwrap()]);
        assert_close(&ours, &theirs, 1e-4, &case.to_string());
        let said = job.events().into_iter().find_map(|event| match event {
            Event::Warning(text) => Some(text),
            _ => None,
        });
        assert!(
            said.is_some() == warning.is_some()
                && said.iter().zip(warning).all(|(said, words)| said.contains(words)),
            "{said:?}"
        );
    }
    let fault = score(&variant(&same, &without("lm_head"))).unwrap_err();
    assert!(format!("{fault:#}").contains("set `tie_word_embeddings: true`"), "{fault:#}");
}
