#!/bin/sh
# Installs what building, testing and linting gpurs need on Debian or Ubuntu, if it is missing.
set -eu

packages="r-base-dev r-recommended libopenblas0-pthread libblas3 liblapack3 curl ca-certificates xz-utils pandoc qpdf zip
  gcc-mingw-w64-x86-64-win32
  python3-pip r-cran-bit64 r-cran-broom r-cran-callr r-cran-car r-cran-cli r-cran-data.table r-cran-dbi
  r-cran-emmeans r-cran-fastcluster r-cran-future r-cran-ggplot2 r-cran-knitr r-cran-lintr
  r-cran-lmtest r-cran-rmarkdown r-cran-roxygen2 r-cran-rsqlite r-cran-sandwich r-cran-testthat
  r-cran-withr r-cran-jsonlite r-cran-pheatmap r-cran-haven r-cran-lme4 r-cran-metafor r-bioc-limma
  r-cran-vegan r-cran-survey r-cran-aer r-cran-irlba r-cran-kernlab r-cran-caret r-cran-psych
  r-cran-fields r-cran-spam r-cran-factominer r-cran-pls r-cran-expm r-cran-corpcor r-cran-mvtnorm
  r-cran-lmertest r-cran-broom.mixed r-cran-fnn r-cran-rann"

missing=""
for package in $packages; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
if [ -n "$missing" ]; then
  echo "Installing with apt:$missing"
  [ "$(id -u)" -eq 0 ] && sudo="" || sudo=sudo
  $sudo apt-get update -qq
  # shellcheck disable=SC2086
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi

if ! command -v cargo >/dev/null; then
  echo "Installing Rust with rustup, under ~/.cargo and ~/.rustup"
  curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path
fi
