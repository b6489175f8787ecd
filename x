#!/usr/bin/env bash
# Sets up what Waymark needs, builds it, and runs it.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/setup.sh
source "$root/scripts/setup.sh"
bin=$(cd "$root" && absolute "${CARGO_TARGET_DIR:-target}")/release

usage() {
    cat <<'END'
usage: ./x COMMAND [ARGUMENT...]

  run FILE ...    build, then run a study; likewise any other waymark command
  build           leave waymark and waymark-worker in target/release
  test [FILTER]   run the tests, and name those that need Python or public data
  install DIR     copy the two programs into DIR
  reproduce ...   run every shipped study, failing if a verdict has changed
  bench [NAME]    compare with other tools: `engine`, `leiden`, or both
  lint            rustfmt, clippy, ruff, mypy and shellcheck
  python          install the Python peers that the tests compare with
END
}

# Everything is built in one profile and with one set of features, and so only once.
cargo_all() {
    need_compilers
    need_libtorch
    (cd "$root" && cargo "$1" --release --locked --workspace "${@:2}")
}

build() {
    # Cargo is silent about a build that has nothing to do, but a first one takes minutes.
    if [[ -x $bin/waymark-worker ]]; then cargo_all build --quiet; else cargo_all build; fi
}

run_tests() {
    local skip=() left_out=() what
    build
    if [[ -z ${WAYMARK_PYTHON:-} ]] && installed "$test_python"; then
        export WAYMARK_PYTHON=$test_python/bin/python
    fi
    if [[ -z ${WAYMARK_PYTHON:-} ]]; then
        skip+=(--skip python)
        left_out+=("python|they need \`./x python\`, or WAYMARK_PYTHON")
    fi
    if [[ -d ${WAYMARK_DATA:-} ]]; then
        WAYMARK_DATA=$(absolute "$WAYMARK_DATA")
    else
        skip+=(--skip public_data)
        left_out+=("public_data|they need the folder WAYMARK_DATA; see docs/data.md")
    fi
    cargo_all test --no-fail-fast -- --include-ignored ${skip[@]+"${skip[@]}"} "$@"
    for what in ${left_out[@]+"${left_out[@]}"}; do
        echo "These tests were left out, as ${what#*|}:"
        cargo_all test --quiet --tests -- --list "${what%%|*}" | sed -n 's/^\(.*\): test$/  \1/p'
    done
}

lint() {
    need_python_tools lint "$root/scripts/lint-requirements.txt"
    cd "$root"
    cargo fmt --all --check
    cargo_all clippy --all-targets -- -D warnings
    "$tools/ruff" check .
    "$tools/ruff" format --check .
    "$tools/mypy"
    "$tools/shellcheck" --external-sources x .ci/run scripts/*.sh
}

bench() {
    local names=(engine leiden) name
    build
    need_python_tools bench "$root/benches/requirements.txt"
    if [[ $# -gt 0 ]]; then names=("$1") && shift; fi
    for name in "${names[@]}"; do
        [[ -f $root/benches/$name.py ]] || die "there is no benchmark '$name'; choose engine or leiden"
        PATH=$tools:$PATH "$tools/python" "$root/benches/$name.py" --waymark "$bin/waymark" "$@"
    done
}

reproduce() {
    local study failed=()
    build
    for study in "$root"/pipelines/*.yaml; do
        echo "== ${study#"$root"/}" >&2
        "$bin/waymark" run "$study" "$@" || case $? in
            1 | 2) failed+=("${study#"$root"/}") ;;
            *) exit ;;
        esac
    done
    [[ ${#failed[@]} -eq 0 ]] || die "not as expected: ${failed[*]}"
}

command=${1:-help}
shift || true
case $command in
    build) build ;;
    test) run_tests "$@" ;;
    install)
        [[ $# -eq 1 ]] || die "usage: ./x install DIR"
        build
        mkdir -p "$1"
        install -m 755 "$bin/waymark" "$bin/waymark-worker" "$1"
        echo "installed waymark and waymark-worker in $1; the worker loads libtorch from $LIBTORCH" >&2
        ;;
    reproduce) reproduce "$@" ;;
    bench) bench "$@" ;;
    lint) lint ;;
    python) need_test_python "$root/tests/python/requirements.txt" ;;
    help | -h | --help) usage ;;
    *)
        build
        exec "$bin/waymark" "$command" "$@"
        ;;
esac
