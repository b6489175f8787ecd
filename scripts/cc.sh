#!/bin/sh
# The C compiler for Cargo, unless CC names another. tch's zip reader makes zstd-sys build zstd's
# dictionary trainer and its formats from before 2016. Nothing runs them, so they are not optimised.
case " $* " in
    *" -c zstd/lib/legacy/"* | *" -c zstd/lib/dictBuilder/"*) exec cc "$@" -O0 ;;
    *) exec cc "$@" ;;
esac
