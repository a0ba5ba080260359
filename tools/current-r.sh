#!/bin/sh
# Sets up conda-forge's newest R in the folder named, with the packages that most tests need.
set -eu
home=$1
rm -rf "$home"
micromamba create -y -q -p "$home/r" -c conda-forge 'r-base>=4.6'
# conda-forge builds packages for a new R months after R itself. Those of the R before still load,
# but for rlang, which is built from Debian's source.
micromamba create -y -q -p "$home/packages" -c conda-forge \
  r-testthat r-withr r-callr r-mass r-matrix r-nnet r-jsonlite r-lme4 r-survival \
  r-class r-cluster r-fnn r-irlba r-rann
mkdir -p "$home/apt/lists/partial" "$home/library"
cd "$home/apt"
keys=/usr/share/keyrings/debian-archive-keyring.gpg
echo "deb-src [signed-by=$keys] http://deb.debian.org/debian sid main" >sources.list
apt() {
  apt-get -qq -oDir::Etc::SourceList="$PWD/sources.list" -oDir::Etc::SourceParts=- \
    -oDir::State::Lists="$PWD/lists" -oDir::Cache="$PWD" -oAPT::Sandbox::User="$(id -un)" "$@"
}
apt update
apt source --print-uris r-cran-rlang | grep orig.tar.gz | tr -d "'" | while read -r uri _ _ hash; do
  /usr/lib/apt/apt-helper -qq -oAPT::Sandbox::User="$(id -un)" download-file "$uri" rlang.tar.gz "$hash"
done
R_LIBS="$home/library" PATH="$home/r/bin:$PATH" R CMD INSTALL rlang.tar.gz
for package in "$home"/packages/lib/R/library/*; do
  name=${package##*/}
  [ -e "$home/r/lib/R/library/$name" ] || [ -e "$home/library/$name" ] ||
    ln -s "$package" "$home/library"
done
touch "$home/ready"
