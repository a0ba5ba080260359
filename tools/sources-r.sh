#!/bin/sh
# Sets up an R with arrow and duckdb in the folder named. Debian has neither, and conda-forge has
# them only for an R that is some months old.
set -eu
rm -rf "$1"
micromamba create -y -q -p "$1/r" -c conda-forge r-arrow r-duckdb r-rsqlite r-dplyr r-data.table \
  r-future r-sandwich r-testthat r-withr r-callr r-mass r-matrix
mkdir -p "$1/library"
touch "$1/ready"
