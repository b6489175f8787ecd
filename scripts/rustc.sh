#!/usr/bin/env bash
# Cargo runs rustc through this, unless RUSTC_WRAPPER is set. It gives a crate at opt-level 2 a
# shorter list of LLVM passes, which takes about half as long. Other levels are left alone.
#
# LLVM's own list optimises a function in full each time that something is inlined into it. This one
# merges identical functions first, only tidies up while it inlines, and optimises what is left, once.
#
# Cargo does not notice an edit to this file; run `cargo clean` after one.
# It is bash because dash drops variables with a hyphen in their names, which Cargo sets for tests.
case " $* " in
    *" --emit="*link*" opt-level=2 "*" --out-dir "*) ;;
    *) exec "$@" ;;
esac

combine='instcombine<no-verify-fixpoint>'
# `mergefunc` takes a pointer and an integer for one type, and a call that mixes them is not inlined.
# So what must be inlined goes first.
prepare='function(lower-expect,simplifycfg,sroa),always-inline,mergefunc'
inline='cgscc(inline,function-attrs,function(sroa,instsimplify,simplifycfg)),globaldce'
branches="sroa,early-cse<memssa>,jump-threading,correlated-propagation,simplifycfg,$combine"
loops="loop-mssa(loop-rotate,licm,simple-loop-unswitch),simplifycfg,$combine"
loops="$loops,loop(loop-idiom,indvars,loop-deletion,loop-unroll-full)"
memory="sroa,memcpyopt,gvn,sroa,$combine,jump-threading,dse,adce,simplifycfg"
vectors="loop(loop-rotate),loop-vectorize,$combine,simplifycfg"
short="-Cno-prepopulate-passes -Cpasses=$prepare,$inline,function($branches,$loops,$memory,$vectors)"
# Inlining large functions, and tracking which of their references cannot alias, gains little.
for option in inline-threshold=100 inline-max-stacksize=1024 enable-noalias-to-md-conversion=false; do
    short="$short -Cllvm-args=-$option"
done
# This pass turns the conditional moves in Rust's sorts into branches, which are mispredicted.
short="$short -Cllvm-args=-x86-cmov-converter=false"

# These are the names in Rust 1.95's LLVM. A later one that refuses them uses its own list. An empty
# crate tries them, once for each Cargo process.
previous=
for argument; do
    [ "$previous" != --out-dir ] || out=$argument
    previous=$argument
done
# shellcheck disable=SC2086 # `short` is several flags
if ! { read -r cargo <"$out/passes-accepted" && [ "$cargo" = "$PPID" ]; } 2>/dev/null; then
    "$1" - --crate-name "trial$$" --crate-type=lib --emit=obj --out-dir "$out" -Copt-level=2 $short \
        </dev/null 2>/dev/null || exec "$@"
    rm -f "$out/trial$$.o"
    echo "$PPID" >"$out/passes-accepted"
fi
# shellcheck disable=SC2086
exec "$@" $short
