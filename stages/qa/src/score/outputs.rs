//! The tables of `qa.score`.

use waymark_kind::{Output, columns};

use crate::answer::SURFACE;

const ID: (&str, &str) = columns!["id": string = "The question's id."][0];
const QUESTION: (&str, &str) = columns!["question": string = "The question."][0];
const GOLD: (&str, &str) = columns!["gold": string = "The gold answers, with `|` between them."][0];
const OUTPUT: (&str, &str) = columns!["output": string = "What the model wrote."][0];
const HALLUCINATED: (&str, &str) =
    columns!["hallucinated": bool = "The label that `label` chooses. Null with no gold answer."][0];
const SSR: (&str, &str) =
    columns!["ssr": float64 = "The attention on the core less that on the rest."][0];
const SAS: (&str, &str) =
    columns!["sas": float64 = "The mean over tokens of the best cosine with the support set."][0];

pub const ANSWERS: Output = Output::table(
    "answers.parquet",
    "One row an answer. With no gold answer, or no core, the figures that need one are null.",
    columns![
        ID,
        QUESTION,
        GOLD,
        OUTPUT,
        HALLUCINATED,
        "exact_match": bool =
            "Whether the output is a gold answer, once both are normalised as in SQuAD.",
        "f1": float64 = "The best F1 of its words against those of a gold answer.",
        "hit_at_1": bool = "Whether its first item is a gold answer.",
        "names_answer": bool = "Whether it has a gold answer anywhere.",
        "hallucinated_by_hit": bool = "The other label of the paper: the opposite of `hit_at_1`.",
        SSR,
        "ssr_uniform": float64 = "SSR if every token had the same attention.",
        "ssr_excess": float64 = "`ssr` less `ssr_uniform`.",
        "ssr_support": float64 = "SSR with the support set in the place of the core.",
        SAS,
        "sas_core": float64 = "SAS against the core alone.",
        "sas_all": float64 = "SAS against every triple of the prompt.",
        "ssr_gold_free": float64 =
            "SSR of the core that leads to the entities which the output names.",
        "sas_gold_free": float64 = "SAS against the support set of that core.",
        "perplexity": float64 = "The perplexity of the answer's tokens.",
        "mean_uncertainty": float64 = "1 less their mean probability.",
        "min_uncertainty": float64 = "1 less their greatest probability.",
        SURFACE[0],
        SURFACE[1],
        SURFACE[2],
        SURFACE[3],
        SURFACE[4],
        SURFACE[5],
        SURFACE[6],
        "core_triples": int64 = "The triples of the prompt that are in the core.",
        "triples": int64 = "All its triples.",
        "prompt_tokens": int64 = "Its tokens.",
        "finished": bool = "Whether the model ended the answer before the limit did.",
        "ssr_released": float64 =
            "SSR as the authors' code has it: in the last four layers, at the prompt's last token, \
             after a second softmax. Null if `probes` has no `double_softmax`.",
    ],
);

pub const HEADS: Output = Output::table(
    "heads.parquet",
    "One row for each graded answer, layer and head.",
    columns![
        ID,
        "layer": int64 = "From 0.",
        "head": int64 = "From 0.",
        "ssr": float64 = "That head's SSR.",
        HALLUCINATED,
    ],
);

pub const EXAMPLES: Output = Output::table(
    "examples.parquet",
    "One row an answer, with lists in the order of its prompt's triples.",
    columns![
        ID,
        QUESTION,
        GOLD,
        OUTPUT,
        HALLUCINATED,
        SSR,
        SAS,
        "triples": [string] = "The triples as text.",
        "attention": [float64] = "The attention on each, over the heads of the chosen layers.",
        "core": [bool] = "Whether each is in the core.",
    ],
);

pub const TEXTS: Output = Output::table(
    "texts.parquet",
    "The texts alone, so that another analysis does not rerun a model that reads them.",
    columns![ID, QUESTION, "answer": string = "The output on one line, without `ans:`."],
);

pub const SUMMARY: Output = Output::table(
    "summary.parquet",
    "One row of counts and means.",
    columns![
        "prompts": int64 = "The prompts that the model was given.",
        "too_long": int64 = "Left out, as the prompt has too many tokens.",
        "empty": int64 = "Left out, as the answer has no token.",
        "answers": int64 = "The rest.",
        "unfinished": int64 = "Answers that the limit on tokens ended. They are scored.",
        "hallucinated": float64 = "The share of the graded answers that are hallucinated.",
        "exact_match": float64 = "The mean over the graded answers, as are those below.",
        "f1": float64 = "The mean.",
        "hit_at_1": float64 = "The mean.",
        "names_answer": float64 = "The mean.",
        "ssr": float64 = "The mean.",
        "ssr_uniform": float64 = "The mean.",
        "sas": float64 = "The mean.",
    ],
);
