# The costly half of the SSR and SAS study: a model's answers in each setting, their scores, and
# the three encoder baselines. See docs/studies/hallucination.md.
include: question-sets.yaml

params:
  model: {repo: HuggingFaceTB/SmolLM2-135M-Instruct, revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac}
  second_model: {repo: HuggingFaceTB/SmolLM2-360M-Instruct, revision: a10cc1512eabd3dde888204e902eca88bddb4951}
  questions: 1000                     # of MetaQA 1-hop
  other_questions: 500                # of each other set
  retrieved_questions: 800            # with prompts that are built from the question alone
  check_questions: 200                # for each robustness check; they are the first of `questions`
  draw: 1                             # the seed of the questions; a pilot on draw 0 set the sizes
  batch: 64                           # the prompts in memory at once
  triples: 20
  # A small model that is only asked for `ans:` replies in sentences, and F1 then grades their length.
  reply_start: "ans:"
  new_tokens: 50
  device: cpu
  resources: {threads: null, memory: null, time: null, gpus: null}    # of each job that runs a model
  precision: f32
  # Appendix A.3 names two of the relations that may support an answer. These are all of MetaQA's
  # but its tags, ratings and votes.
  film_relations: [directed_by, written_by, starred_actors, genre, release_year, language]
  main: &main {name: metaqa-1, set: metaqa1, sample: "${questions}", retrieve: gold, order: ranked,
               relations: "${film_relations}", model: "${model}"}
  retrieved: &retrieved {<<: *main, name: retrieved, sample: "${retrieved_questions}", retrieve: question}
  settings:
    - "${main}"
    - "${retrieved}"
    - &metaqa2 {<<: *main, name: metaqa-2, set: metaqa2, sample: "${other_questions}"}
    - &metaqa3 {<<: *metaqa2, name: metaqa-3, set: metaqa3}
    - &cwq {<<: *metaqa2, name: cwq, set: cwq, relations: []}
    - &wtq {<<: *cwq, name: wtq, set: wtq}
    - &rest {<<: *main, name: shuffled-rest, sample: "${check_questions}", order: shuffled_rest}
    - &shuffled {<<: *rest, name: shuffled-all, order: shuffled}
    - &second {<<: *main, name: second-model, sample: "${check_questions}", model: "${second_model}"}
  detected: ["${main}"]               # the settings that get baselines and detectors
  encoders:
    bertscore: {repo: FacebookAI/roberta-base, revision: e2da8e2f811d1448a5b465c236feacd80ffbac7b, layer: 10}
    divergence: {repo: sentence-transformers/all-MiniLM-L6-v2, revision: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41}
    contradiction: {repo: facebook/bart-large-mnli, revision: d7645e127eaf1aefc7862fd59a17a5aa8558b8ce}

profiles:
  smoke:
    second_model: "${model}"
    questions: 12
    other_questions: 2
    retrieved_questions: 6
    check_questions: 4
    triples: 4
    new_tokens: 6
  # The paper's models. Llama 2 is gated, so it needs HF_TOKEN. The paper's detector learns from
  # MetaQA's training questions, which are not pinned; this one learns from the 5,000.
  paper:
    model: {repo: meta-llama/Llama-2-7b-chat-hf, revision: f5db02db724555f92da89c216ac04704f23d4590}
    second_model: {repo: Qwen/Qwen2.5-7B-Instruct, revision: a09a35458c702b33eeacc393d103063234e8bc28}
    questions: 5000
    other_questions: 5000
    retrieved_questions: 5000
    check_questions: 5000
    reply_start: ""
    device: cuda
    resources: {threads: 8, memory: 64GB, time: 24h, gpus: 1}
    precision: bf16
    batch: 16
    settings:
      - *main
      - *retrieved
      - *metaqa2
      - *metaqa3
      - *cwq
      - *wtq
      - *rest
      - *shuffled
      - *second
      - {<<: *second, name: qwen3-8b, model: {repo: Qwen/Qwen3-8B, revision: b968826d9c46dd6066d109eabc6255188de91218}}
      - {<<: *second, name: qwen3-14b, model: {repo: Qwen/Qwen3-14B, revision: 40c069824f4251a91eefaf281ebe4c544efd3e18}}
    detected: [*main, *second]

stages:
  context:
    kind: qa.context
    matrix: {setting: "${settings}"}
    inputs: {metaqa1: metaqa1, metaqa2: metaqa2, metaqa3: metaqa3, cwq: cwq, wtq: wtq}
    with:
      set: "${setting.set}"
      sample: "${setting.sample}"
      seed: "${draw}"
      retrieve: "${setting.retrieve}"
      order: "${setting.order}"
      support_relations: "${setting.relations}"
      size: "${triples}"
      reply_start: "${reply_start}"
  model:
    kind: model.load
    matrix: {setting: "${settings}"}
    with: {repo: "${setting.model.repo}", revision: "${setting.model.revision}"}
  probe:
    kind: model.probe
    resources: {threads: "${resources.threads}", memory: "${resources.memory}", time: "${resources.time}", gpus: "${resources.gpus}"}
    inputs: {model: model, prompts: context/prompts.parquet}
    with: {max_new_tokens: "${new_tokens}", batch: "${batch}", device: "${device}", precision: "${precision}"}
  score:
    kind: qa.score
    inputs: {probes: probe, contexts: context/contexts.parquet}

  # Each of these compares an answer with its question.
  bertscore: &baseline
    kind: command
    matrix: {setting: "${detected}"}
    inputs: {scripts: {path: ../scripts}, texts: score/texts.parquet}
    with: {baseline: bertscore, encoder: "${encoders.bertscore}"}
    run: '"${WAYMARK_PYTHON:-python3}" "$IN_SCRIPTS/launch.py" baselines.py'
  divergence:
    <<: *baseline
    with: {baseline: divergence, encoder: "${encoders.divergence}"}
  contradiction:
    <<: *baseline
    with: {baseline: contradiction, encoder: "${encoders.contradiction}"}
