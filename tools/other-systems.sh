#!/bin/sh
# Lints the code for Windows and macOS, and links the Windows DLL in the folder named. It runs none.
set -eu
targets="x86_64-pc-windows-gnu aarch64-apple-darwin x86_64-apple-darwin"
# shellcheck disable=SC2086
rustup -q target add $targets
for target in $targets; do
  cargo clippy --manifest-path src/rust/Cargo.toml --workspace --locked --all-targets \
    --target "$target" -- -D warnings
done

sources=$PWD
mkdir -p "$1/src"
cd "$1"
ln -sfn "$sources/tools" tools
ln -sfn "$sources/src/rust" src/rust
cd src
# This system's libraries tell what R's own export on Windows.
import_library() {
  { echo EXPORTS; nm -D --defined-only "$2" | awk '{ print $3, ($2 == "T" ? "" : "DATA") }'; } >"$1.def"
  x86_64-w64-mingw32-dlltool --dllname "$1.dll" --input-def "$1.def" --output-lib "lib$1.dll.a"
}
libraries=/usr/lib/$(uname -m)-linux-gnu
import_library R "$(R RHOME)/lib/libR.so"
import_library Rblas "$libraries/blas/libblas.so.3"
import_library Rlapack "$libraries/lapack/liblapack.so.3"

headers=$(Rscript -e 'cat(R.home("include"))')
x86_64-w64-mingw32-gcc -Wall -Werror -I"$headers" -c "$sources/src/entrypoint.c"
cat >link.mk <<'END'
gpurs.dll:
	x86_64-w64-mingw32-gcc -shared -o $@ $(DEFINITIONS) entrypoint.o $(PKG_LIBS) -L. -lR
END
CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off CARGO_TARGET_DIR=$PWD/target \
  make -f "$sources/src/Makevars.win" -f link.mk SHLIB=gpurs.dll R_INCLUDE_DIR="$headers" \
  DEFINITIONS="$sources/src/gpurs-win.def" BLAS_LIBS=-lRblas LAPACK_LIBS=-lRlapack
x86_64-w64-mingw32-objdump -p gpurs.dll | grep -q '] R_init_gpurs$'
