#!/bin/sh
# Cargo runs rustc through this, unless RUSTC_WRAPPER is set. It gives a crate at opt-level 2 a
# shorter list of LLVM passes, which takes about half as long. Other levels are left alone.
#
# LLVM's own list optimises a function in full each time that something is inlined into it. This one
# only tidies up while it inlines, and then optimises what is left, once. It vectorises nothing,
# so a crate that needs that belongs at level 3 in Cargo.toml.
case " $* " in
    *" --emit="*link*" opt-level=2 "*) ;;
    *) exec "$@" ;;
esac

combine='instcombine<no-verify-fixpoint>'
prepare='function(lower-expect,simplifycfg,sroa)'
inline='cgscc(inline,function-attrs,function(sroa,instsimplify,simplifycfg)),globaldce'
branches="sroa,early-cse<memssa>,jump-threading,correlated-propagation,simplifycfg,$combine"
loops="loop-mssa(loop-rotate,licm,simple-loop-unswitch),simplifycfg,$combine"
loops="$loops,loop(loop-idiom,indvars,loop-deletion,loop-unroll-full)"
memory="sroa,memcpyopt,gvn,sroa,$combine,jump-threading,dse,adce,simplifycfg,$combine"
short="-Cno-prepopulate-passes -Cpasses=$prepare,$inline,function($branches,$loops,$memory)"
short="$short -Cllvm-args=-enable-noalias-to-md-conversion=false"

# These are the names in Rust 1.95's LLVM. A later one that refuses them uses its own list.
# shellcheck disable=SC2086 # several flags
"$1" - --crate-type=lib --emit=asm=- -Copt-level=2 $short </dev/null >/dev/null 2>&1 || short=
# shellcheck disable=SC2086
exec "$@" $short
