#!/bin/sh
# Builds the Rust library during R CMD INSTALL, from src/, and copies it to the file named.
set -eu

needed=$(sed -n 's/^rust-version = "1\.\([0-9]*\)"/\1/p' rust/Cargo.toml)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
rustup_home=${CARGO_HOME:-${USERPROFILE:-$HOME}/.cargo}
# On Windows this shell and cargo write paths differently.
if command -v cygpath >/dev/null; then
  scratch=$(cygpath -m "$scratch")
  rustup_home=$(cygpath -u "$rustup_home")
fi
# An old cargo of the system's may stand before rustup's on the path.
for search in "$PATH" "$rustup_home/bin:$PATH"; do
  PATH=$search
  found=$(cargo --version 2>/dev/null | sed -n 's/^cargo 1\.\([0-9]*\).*/\1/p')
  [ "${found:-0}" -lt "$needed" ] || break
done
if [ "${found:-0}" -lt "$needed" ]; then
  cat >&2 <<END

gpurs needs Rust 1.$needed or later to install, but found: $(cargo --version 2>/dev/null || echo "no cargo").
Install it from https://rustup.rs, or run "rustup update stable", then install gpurs again.

END
  exit 1
fi
cargo --version
rustc --version
platform=${CARGO_BUILD_TARGET:-}
if [ -n "$platform" ] && [ ! -d "$(rustc --print target-libdir --target "$platform")" ]; then
  printf '\nRun "rustup target add %s", then install gpurs again.\n\n' "$platform" >&2
  exit 1
fi

archive=$1
target=${CARGO_TARGET_DIR:-$scratch/target}
set -- build --release --locked --manifest-path rust/Cargo.toml --target-dir "$target"

# A release tarball carries its crates, and builds offline within CRAN's two jobs.
if [ -f rust/vendor.tar.xz ]; then
  tar -C "$scratch" -xf rust/vendor.tar.xz
  export CARGO_HOME="$scratch/home"
  set -- "$@" --offline --jobs 2 \
    --config 'source.crates-io.replace-with="vendored"' \
    --config "source.vendored.directory=\"$scratch/vendor\""
fi
cargo "$@"
cp "$target/$platform/release/libgpurs.a" "$archive"
