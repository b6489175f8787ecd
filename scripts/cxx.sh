#!/bin/sh
# The C++ compiler for Cargo, unless CXX names another. torch-sys has two source files, and most of
# the time for each goes to libtorch's headers. This compiles them as one, to read the headers once.
case " $* " in
    *" libtch/torch_api.cpp "*)
        # Fewer page faults and garbage collections in GCC, for 0.6 GB more memory.
        export GLIBC_TUNABLES=glibc.malloc.hugetlb=1
        exec c++ -I "$(dirname "$0")/include" "$@" -include libtch/torch_api_generated.cpp --param ggc-min-heapsize=4000000
        ;;
    *" libtch/torch_api_generated.cpp "*)
        # Cargo still expects an object file, so an empty source takes this one's place.
        for argument; do
            shift
            [ "$argument" = libtch/torch_api_generated.cpp ] || set -- "$@" "$argument"
        done
        exec c++ "$@" -x c++ /dev/null
        ;;
    *) exec c++ "$@" ;;
esac
