name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - name: Run every check
        env:
          # The address of a .tar.gz of what WAYMARK_DATA must hold; see docs/guides/data.md.
          DATA_URL: ${{ vars.WAYMARK_DATA_URL }}
        shell: bash
        run: |
          if [[ -z $DATA_URL ]]; then
            echo "::warning::WAYMARK_DATA_URL is not set, so the tests on public data are left out"
            exec .ci/run --without-data
          fi
          export WAYMARK_DATA=$RUNNER_TEMP/data
          mkdir "$WAYMARK_DATA"
          curl --fail --silent --show-error --location "$DATA_URL" | tar -xz -C "$WAYMARK_DATA"
          .ci/run
      - name: Post the verdicts
        if: always() && hashFiles('.ci/results/verdicts.md') != ''
        run: cat .ci/results/verdicts.md >> "$GITHUB_STEP_SUMMARY"
