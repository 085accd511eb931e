#!/bin/sh
# Run a command with the kernels that were compiled into the image.
set -eu

# numba keeps machine code for one exact model of processor, which is seldom the builder's. So
# name a family instead. On an x86 processor from before AVX2, the first start compiles anew.
if [ -z "${NUMBA_CPU_NAME:-}" ]; then
    if [ "$(uname -m)" != x86_64 ]; then
        export NUMBA_CPU_NAME=generic
    elif grep -qw avx2 /proc/cpuinfo; then
        export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=
    fi
fi

# numba reads only a cache that it could write to, and the image may be mounted read-only.
export NUMBA_CACHE_DIR=/tmp/nearwise-kernels
cp -R /opt/kernels/. "$NUMBA_CACHE_DIR"

exec "$@"
