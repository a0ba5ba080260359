#!/bin/sh
# Builds the release tarball in the folder named. It carries its crates and credits their authors.
set -eu

PATH="$HOME/.cargo/bin:$PATH"
mkdir -p "$1"
destination=$(cd "$1" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

mkdir "$scratch/gpurs"
tar -c --exclude=./build --exclude='./.?*' --exclude=./src/rust/target . | tar -x -C "$scratch/gpurs"
cp .Rbuildignore "$scratch/gpurs"
cd "$scratch"
cargo vendor --quiet --locked --manifest-path gpurs/src/rust/Cargo.toml vendor >/dev/null
tar --owner=0 --group=0 --sort=name -cJf gpurs/src/rust/vendor.tar.xz vendor

cargo metadata --format-version 1 --locked --manifest-path gpurs/src/rust/Cargo.toml >crates.json
Rscript - >gpurs/inst/AUTHORS <<'END'
crates <- jsonlite::fromJSON("crates.json")$packages
crates <- crates[!is.na(crates$source), ]
authors <- vapply(crates$authors, function(names) toString(sub(" *<.*", "", names)), "")
authors[!nzchar(authors)] <- paste("the contributors to", crates$repository[!nzchar(authors)])
writeLines("The Rust crates in src/rust/vendor.tar.xz, each with its licence and authors:\n")
writeLines(paste0(crates$name, " ", crates$version, " (", crates$license, "): ", authors))
END

cd "$destination"
rm -f gpurs_*.tar.gz
R CMD build "$scratch/gpurs"
test "$(cat gpurs_*.tar.gz | wc -c)" -lt 10000000 || { echo "The tarball exceeds 10 MB" >&2; exit 1; }
