#!/usr/bin/env bash
# Sets up what Waymark needs, builds it, and runs it.
set -euo pipefail

# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/scripts/setup.sh"
bin=$target/release

usage() {
    cat <<'END'
usage: ./x COMMAND [ARGUMENT...]

  run FILE ...          build, then run a study; likewise any other waymark command
  build                 leave waymark and waymark-worker in target/release
  test [FILTER]         run the tests, and name those left out for want of Python, data or a server
  install DIR           copy the two programs, and DuckDB, into DIR
  dist [DIR]            pack them, with libtorch, into a release archive in DIR or target/dist
  wheel [DIR]           pack them, with the Python package, into a wheel in DIR or target/dist
  reproduce [STUDY...]  run the shipped studies, write their index and the tables in
                        docs/reproduction.md, and fail if a verdict has changed; flags go to `run`
  bench [NAME]          compare with other tools: benches/NAME.py, or all; flags go to the script
  gpu-check [--pack DIR]
                        check a GPU against the CPU, and time it beside PyTorch; or pack that check
                        for a machine with no network; other flags go to benches/gpu/check.py
  lint                  rustfmt, import cycles, clippy, ruff, mypy, shellcheck and actionlint
  python                install the Python peers that the tests compare with
END
}

build() {
    # build.rs watches the studies that it has packed into the program, but cannot see a new one.
    if [[ -x $bin/waymark && -n $(find "$root/pipelines" \( -name results -o -name '.*' \) -prune \
        -o -type f -name '*.yaml' -cnewer "$bin/waymark" -print) ]]; then
        touch "$root/build.rs"
    fi
    # Cargo is silent about a build that has nothing to do, but a first one takes minutes.
    if [[ -x $bin/waymark-worker ]]; then
        cargo_all build --quiet
    else
        # The crates and DuckDB download in the meantime. If they cannot, a later step tries again and says why.
        (cd "$root" && cargo fetch --quiet --locked --target host-tuple && need_duckdb) &>/dev/null &
        cargo_all build
        wait
    fi
    if need_duckdb; then
        ln -sf "$duckdb" "$bin/duckdb"
    else
        echo "warning: DuckDB could not be installed with pip, so SQL needs a \`duckdb\` on PATH" >&2
    fi
}

find_python() {
    if [[ -z ${WAYMARK_PYTHON:-} ]] && installed "$test_python"; then
        export WAYMARK_PYTHON=$test_python/bin/python
    fi
}

# can_mount OPTION ARGUMENT...: whether that mount succeeds, in the namespaces of `unshare OPTION`.
can_mount() {
    local folder status=0
    folder=$(mktemp -d)
    # shellcheck disable=SC2016 # expanded by the inner shell
    unshare --mount "$1" sh -c '"$@" "$0" && umount "$0"' "$folder" "${@:2}" &>/dev/null || status=$?
    rmdir "$folder"
    return "$status"
}

# A test that needs something is marked `#[ignore]`, and has a word for it in its name.
run_tests() {
    # A test that starts the command must not reach a remote of yours.
    unset WAYMARK_REMOTE WAYMARK_REMOTE_READ_ONLY
    local lacking=() skip=() left_out='' ignored lack names name wrong status=0
    build
    find_python
    if [[ -d ${WAYMARK_DATA:-} ]]; then WAYMARK_DATA=$(absolute "$WAYMARK_DATA"); fi
    if [[ -z ${WAYMARK_PYTHON:-} ]]; then
        lacking+=("python|\`./x python\`, or WAYMARK_PYTHON")
    elif ! wrong=$("$WAYMARK_PYTHON" "$root/tests/python/check_peers.py" 2>&1); then
        lacking+=("python|the peers that \`./x python\` installs; in $WAYMARK_PYTHON, $wrong")
        unset WAYMARK_PYTHON
    fi
    [[ -d ${WAYMARK_DATA:-} ]] || lacking+=("public_data|the folder WAYMARK_DATA; see docs/guides/data.md")
    [[ -n ${WAYMARK_SLURM:-} ]] || lacking+=("slurm|WAYMARK_SLURM; see tests/slurm/cluster.sh")
    [[ -n ${WAYMARK_S3:-} ]] || lacking+=("s3|WAYMARK_S3; see tests/s3/server.sh")
    can_mount --uts bindfs "$root" || lacking+=("bindfs|root, /dev/fuse and bindfs")
    # In CI, the test of a full disk must run.
    [[ -n ${CI:-} ]] || can_mount --map-root-user mount -t tmpfs none ||
        lacking+=("tmpfs|\`unshare --map-root-user\`, to mount a tmpfs")

    if [[ ${#lacking[@]} -gt 0 ]]; then
        ignored=$(cargo_all test --tests -- --list --ignored "$@" | sed -n 's/: test$//p')
        for lack in "${lacking[@]}"; do
            names=$(grep -F "${lack%%|*}" <<<"$ignored") || continue
            left_out+="These tests were left out, as they need ${lack#*|}:"$'\n'
            for name in $names; do
                skip+=(--skip "$name")
                left_out+="  $name"$'\n'
            done
        done
    fi
    cargo_all test --no-fail-fast -- --include-ignored ${skip[@]+"${skip[@]}"} "$@" || status=$?
    printf '%s' "$left_out"
    return "$status"
}

lint() {
    need_python_tools lint "$root/scripts/lint-requirements.txt"
    need_program actionlint actionlint
    cd "$root"
    cargo fmt --all --check
    "$tools/python" tests/python/test_module_cycles.py --quiet
    "$tools/python" scripts/module_cycles.py
    cargo_all clippy --all-targets -- -D warnings
    "$tools/ruff" check .
    "$tools/ruff" format --check .
    "$tools/mypy"
    "$tools/mypy" scripts
    find . \( -name target -o -name results -o -name '.?*' \) -prune -o -name '*.sh' -print0 |
        xargs -0 "$tools/shellcheck" --external-sources x .ci/run .ci/headlines
    actionlint -shellcheck "$tools/shellcheck" .github/workflows/*.yml
}

install_programs() {
    [[ $# -eq 1 && $1 != -* ]] || die "usage: ./x install DIR"
    build
    mkdir -p "$1"
    install -m 755 "$bin/waymark" "$bin/waymark-worker" "$1"
    [[ ! -x $bin/duckdb ]] || install -m 755 "$bin/duckdb" "$1"
    echo "installed waymark and waymark-worker in $1; the worker loads libtorch from $LIBTORCH" >&2
    if [[ $LIBTORCH == "$root"/* ]]; then
        echo "warning: that libtorch is inside this checkout, so training needs the checkout" >&2
    fi
    have uv || [[ -x $1/uv ]] ||
        echo "for a command's \`environment:\`, also install uv: with \`pip install uv\`, or from conda-forge" >&2
    [[ $(command -v waymark) -ef $1/waymark ]] || echo "put $1 first on your PATH to use them" >&2
}

dist() {
    [[ $# -le 1 && ${1:-} != -* ]] || die "usage: ./x dist [DIR]"
    have python3 || die "Python 3.11 or later is needed to pack the archive"
    build
    python3 "$root/scripts/dist.py" "$bin" "$LIBTORCH" "${1:-${bin%/release}/dist}"
}

wheel() {
    [[ $# -le 1 && ${1:-} != -* ]] || die "usage: ./x wheel [DIR]"
    have python3 || die "Python 3.11 or later is needed to pack the wheel"
    build
    python3 -B "$root/scripts/pack_wheel.py" "$bin" "$torch_version" "$duckdb_version" "${1:-${bin%/release}/dist}"
}

bench() {
    local all=() names name failed=()
    for name in "$root"/benches/*.py; do
        name=$(basename "$name" .py)
        [[ $name == common ]] || all+=("$name")
    done
    names=("${all[@]}")
    if [[ $# -gt 0 && $1 != -* ]]; then
        [[ $1 != common && -f $root/benches/$1.py ]] || die "there is no benchmark '$1'; choose from: ${all[*]}"
        names=("$1") && shift
    fi
    build
    need_python_tools bench "$root/benches/requirements.txt"
    for name in "${names[@]}"; do
        if [[ $name =~ ^(training|generation|probe|study)$ && -z ${WAYMARK_PYTHON:-} ]]; then
            need_test_python "$root/tests/python/requirements.txt"
            find_python
        fi
        if [[ $name == training ]]; then cargo_all build --quiet --example peak; fi
        echo "== $name" >&2
        PATH=$tools:$PATH "$tools/python" "$root/benches/$name.py" --waymark "$bin/waymark" "$@" ||
            failed+=("$name")
    done
    [[ ${#failed[@]} -eq 0 ]] || die "failed, or missed a target: ${failed[*]}"
}

# The Python is the one whose PyTorch is LIBTORCH, or else the one with the tests' peers.
gpu_check() {
    local python=python3
    build
    if [[ -x ${LIBTORCH%/lib/python*}/bin/python3 && $LIBTORCH == */site-packages/torch ]]; then
        python=${LIBTORCH%/lib/python*}/bin/python3
    elif ! python3 -c 'import torch' 2>/dev/null; then
        find_python
        python=${WAYMARK_PYTHON:-python3}
    fi
    "$python" -B "$root/benches/gpu/pack.py" "$bin" "$torch_version" "$cache" "$@"
}

reproduce() {
    local studies=() study failed=() stopped=0 status=0
    while [[ $# -gt 0 && $1 != -* ]]; do
        if [[ -f $1 && $1 == *.y*ml ]]; then study=$1; else study=$root/pipelines/${1%.yaml}.yaml; fi
        [[ -f $study ]] || die "there is no study '$1' in pipelines/"
        studies+=("$study") && shift
    done
    [[ ${#studies[@]} -gt 0 ]] || studies=("$root"/pipelines/*.yaml)
    build
    for study in "${studies[@]}"; do
        echo "== ${study#"$root"/}" >&2
        "$bin/waymark" run "$study" "$@" || case $? in
            1 | 2) failed+=("${study#"$root"/}") ;;
            *) stopped=$? && break ;;
        esac
    done
    "$bin/waymark" index "${studies[@]}" --update "$root/docs/reproduction.md" -- "$@" || status=$?
    [[ $stopped -eq 0 ]] || exit "$stopped"
    [[ ${#failed[@]} -eq 0 ]] || die "not as expected: ${failed[*]}"
    return "$status"
}

command=${1:-help}
shift || true
case $command in
    build) build ;;
    test) run_tests "$@" ;;
    install) install_programs "$@" ;;
    dist) dist "$@" ;;
    wheel) wheel "$@" ;;
    reproduce) reproduce "$@" ;;
    bench) bench "$@" ;;
    gpu-check) gpu_check "$@" ;;
    lint) lint ;;
    python) need_test_python "$root/tests/python/requirements.txt" ;;
    help | -h | --help) usage ;;
    *)
        build
        exec "$bin/waymark" "$command" "$@"
        ;;
esac
