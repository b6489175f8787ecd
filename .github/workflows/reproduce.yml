# Runs every shipped study at its default profile. The store is kept between runs, so a run computes
# only what has changed, and one that is out of time is carried on by the next.
name: Reproduce

on:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * 1,4" # GitHub drops a cache that has not been used for a week
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: reproduce-${{ github.ref }}

jobs:
  reproduce:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    env:
      WAYMARK_STORE: ${{ github.workspace }}/.waymark
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - name: Restore the newest store
        id: restore
        uses: actions/cache/restore@v4
        with:
          path: .waymark
          # A cache cannot be overwritten, so each run has a key of its own.
          key: store-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: store-
      - name: Run the studies
        # Interrupted well before the job's own limit, to leave time for saving the store.
        run: timeout --signal INT --kill-after 5m 320m ./x reproduce --keep-going
      - name: Free what no study uses now
        run: ./x gc pipelines/quickstart.yaml
      - name: Save the store
        if: always() && steps.restore.outcome == 'success'
        uses: actions/cache/save@v4
        with:
          path: .waymark
          key: ${{ steps.restore.outputs.cache-primary-key }}
      - name: Post the verdicts
        if: always() && hashFiles('pipelines/results/index.md') != ''
        run: cat pipelines/results/index.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the reports and the tables
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: reports
          path: |
            pipelines/results/**/*.html
            docs/reproduction.md
