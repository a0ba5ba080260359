#!/bin/sh
# Installs R, Rust and gpurs on an Ubuntu 24.04 image that has NVIDIA's driver.
#   sh setup-ubuntu.sh gpurs_0.1.0.tar.gz
set -eu
[ "$(id -u)" -eq 0 ] && sudo="" || sudo=sudo

$sudo apt-get update
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
  r-base-dev r-recommended libopenblas0-pthread r-cran-cli r-cran-data.table r-cran-future curl

if ! command -v cargo >/dev/null; then
  curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
fi

mkdir -p "$(Rscript -e 'cat(path.expand(Sys.getenv("R_LIBS_USER")))')"
R CMD INSTALL "$1"
Rscript -e 'if (print(gpurs::gpuInfo())$available) gpurs::gpuCalibrate()'
