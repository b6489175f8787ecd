# The public question sets, as the stages metaqa1, metaqa2, metaqa3, cwq and wtq.
# See docs/studies/hallucination.md.
params:
  metaqa_kb: metaqa_triples/kb.txt    # for a copy of your own: --set 'metaqa_kb={path: kb.txt}'

stages:
  # The public copy of MetaQA's knowledge base has numbers for names, which are looked up here.
  metaqa_indexed:
    kind: data.fetch
    inputs: {checksums: {path: ../../data/checksums/metaqa-indexed.sha256}}
    with:
      url: https://raw.githubusercontent.com/Yuxi-Zhang/RoBERTa-KGQA/9e0bf14b06dda0a34a093f5a38a79259896f7676/data/MetaQA/
      local: metaqa/indexed
  metaqa_triples:
    kind: command
    inputs: {files: metaqa_indexed/data}
    run: |
      cd "$IN_FILES"
      awk -F '\t' '
        FILENAME == "entities.dict" { entity[$1] = $2 }
        FILENAME == "relations.dict" { relation[$1] = $2 }
        FILENAME == "train.txt" { print entity[$1] "|" relation[$2] "|" entity[$3] }
      ' entities.dict relations.dict train.txt > "$OUT/kb.txt"
  metaqa_files:
    kind: data.fetch
    inputs: {checksums: {path: ../../data/checksums/metaqa.sha256}}
    with:
      url: https://raw.githubusercontent.com/raresraf/KRAM/4abe8dc/data/QA_data/MetaQA/
      local: metaqa
  metaqa1:
    kind: qa.metaqa
    inputs: {triples: "${metaqa_kb}", questions: metaqa_files/data/qa_dev_1hop.txt}
  metaqa2:
    kind: qa.metaqa
    inputs: {triples: "${metaqa_kb}", questions: metaqa_files/data/qa_dev_2hop.txt}
  metaqa3:
    kind: qa.metaqa
    inputs: {triples: "${metaqa_kb}", questions: metaqa_files/data/qa_dev_3hop.txt}

  cwq_file:
    kind: data.fetch
    with:
      url: https://raw.githubusercontent.com/YaooXu/GoG/c0b2c36/data/cwq/data_with_ct_0.8.json
      sha256: 73e741665f13606638ca2b1b13a424587fe3436187618a7cf389db042c172cfc
      local: cwq/data_with_ct_0.8.json
  cwq:
    kind: qa.cwq
    inputs: {source: cwq_file}

  wtq_files:
    kind: data.fetch
    inputs: {checksums: {path: ../../data/checksums/wtq.sha256}}
    with: {url: "https://raw.githubusercontent.com/ppasupat/WikiTableQuestions/7d455a5/", local: wtq}
  wtq:
    kind: qa.wtq
    inputs: {source: wtq_files}
