#!/bin/sh
# The C compiler for Cargo, unless CC names another. Waymark never runs these parts of zstd, so they
# are not optimised: its formats from before 2016, its dictionary trainer and three optional modes.
case " $* " in
    *" -c zstd/lib/legacy/"* | *" -c zstd/lib/dictBuilder/"* | \
        *"/zstdmt_compress.c "* | *"/zstd_ldm.c "* | *"/zstd_compress_superblock.c "*) exec cc "$@" -O0 ;;
    *) exec cc "$@" ;;
esac
