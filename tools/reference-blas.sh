#!/bin/sh
# Runs a command in which R has Debian's reference BLAS and LAPACK, whichever the system has selected.
set -eu
libraries=/usr/lib/$(uname -m)-linux-gnu
export R_LD_LIBRARY_PATH="$libraries/blas:$libraries/lapack:$(R RHOME)/lib"
exec "$@"
