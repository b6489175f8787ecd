//! The tables of `qa.score`.

use waymark_kind::Output;

use crate::answer::SURFACE;

const ID: (&str, &str) = ("id", "The question's id.");
const QUESTION: (&str, &str) = ("question", "The question.");
const GOLD: (&str, &str) = ("gold", "The gold answers, with `|` between them.");
const OUTPUT: (&str, &str) = ("output", "What the model wrote.");
const HALLUCINATED: (&str, &str) =
    ("hallucinated", "The label that `label` chooses. Null with no gold answer.");
const SSR: (&str, &str) = ("ssr", "The attention on the core less that on the rest.");
const SAS: (&str, &str) = ("sas", "The mean over tokens of the best cosine with the support set.");

pub const ANSWERS: Output = Output::table(
    "answers.parquet",
    "One row an answer. With no gold answer, the figures that need one are null.",
    &[
        ID,
        QUESTION,
        GOLD,
        OUTPUT,
        HALLUCINATED,
        (
            "exact_match",
            "Whether the output is a gold answer, once both are normalised as in SQuAD.",
        ),
        ("f1", "The best F1 of its words against those of a gold answer."),
        ("hit_at_1", "Whether its first item is a gold answer."),
        ("names_answer", "Whether it has a gold answer anywhere."),
        ("hallucinated_by_hit", "The other label of the paper: the opposite of `hit_at_1`."),
        SSR,
        ("ssr_uniform", "SSR if every token had the same attention."),
        ("ssr_excess", "`ssr` less `ssr_uniform`."),
        ("ssr_support", "SSR with the support set in the place of the core."),
        SAS,
        ("sas_core", "SAS against the core alone."),
        ("sas_all", "SAS against every triple of the prompt."),
        ("ssr_gold_free", "SSR of the core that leads to the entities which the output names."),
        ("sas_gold_free", "SAS against the support set of that core."),
        ("perplexity", "The perplexity of the answer's tokens."),
        ("mean_uncertainty", "1 less their mean probability."),
        ("min_uncertainty", "1 less their greatest probability."),
        SURFACE[0],
        SURFACE[1],
        SURFACE[2],
        SURFACE[3],
        SURFACE[4],
        SURFACE[5],
        SURFACE[6],
        ("core_triples", "The triples of the prompt that are in the core."),
        ("triples", "All its triples."),
        ("prompt_tokens", "Its tokens."),
        ("finished", "Whether the model ended the answer before the limit did."),
    ],
);

pub const HEADS: Output = Output::table(
    "heads.parquet",
    "One row for each graded answer, layer and head.",
    &[ID, ("layer", "From 0."), ("head", "From 0."), ("ssr", "That head's SSR."), HALLUCINATED],
);

pub const EXAMPLES: Output = Output::table(
    "examples.parquet",
    "One row an answer, with lists in the order of its prompt's triples.",
    &[
        ID,
        QUESTION,
        GOLD,
        OUTPUT,
        HALLUCINATED,
        SSR,
        SAS,
        ("triples", "The triples as text."),
        ("attention", "The attention on each, over the heads of the chosen layers."),
        ("core", "Whether each is in the core."),
    ],
);

pub const TEXTS: Output = Output::table(
    "texts.parquet",
    "The texts alone, so that another analysis does not rerun a model that reads them.",
    &[ID, QUESTION, ("answer", "The output on one line, without `ans:`.")],
);

pub const SUMMARY: Output = Output::table(
    "summary.parquet",
    "One row of counts and means.",
    &[
        ("prompts", "The prompts that the model was given."),
        ("too_long", "Left out, as the prompt has too many tokens."),
        ("empty", "Left out, as the answer has no token."),
        ("answers", "The rest."),
        ("unfinished", "Answers that the limit on tokens ended. They are scored."),
        ("hallucinated", "The share of the graded answers that are hallucinated."),
        ("exact_match", "The mean over the graded answers, as are those below."),
        ("f1", "The mean."),
        ("hit_at_1", "The mean."),
        ("names_answer", "The mean."),
        ("ssr", "The mean."),
        ("ssr_uniform", "The mean."),
        ("sas", "The mean."),
    ],
);
