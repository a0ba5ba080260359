# Everything is built under build/, and the package is installed in build/library.
export PATH := $(HOME)/.cargo/bin:$(PATH)
export CARGO_TARGET_DIR ?= $(CURDIR)/build/target
export R_LIBS := $(CURDIR)/build/library$(if $(R_LIBS),:$(R_LIBS))
export GPURS_XGBOOST_RSCRIPT ?= $(CURDIR)/build/xgboost/bin/Rscript
CARGO_FLAGS = --manifest-path src/rust/Cargo.toml --workspace --locked

.PHONY: demo test test-reference test-current test-sources setup install packages bench lint systems kernels xgboost generate tarball check

demo: install
	Rscript tools/demo.R build/dendrogram.png

test: install xgboost
	cargo test $(CARGO_FLAGS) --exclude gpurs
	Rscript tools/test.R

# The R tests, or those whose files match ARGS, with the reference BLAS and so with faer.
test-reference: install
	sh tools/reference-blas.sh Rscript tools/test.R $(ARGS)

# The R tests, or those whose files match ARGS, on the newest R or on one with arrow and duckdb.
# They need micromamba.
test-current test-sources: OTHER = $(CURDIR)/build/$(@:test-%=%)
test-current test-sources: setup
	test -e $(OTHER)/ready || sh tools/$(@:test-%=%)-r.sh $(OTHER)
	export PATH=$(OTHER)/r/bin:$$PATH R_LIBS=$(OTHER)/library; \
	  R CMD INSTALL --preclean --clean . && Rscript tools/test.R $(ARGS)

setup:
	sh tools/setup.sh

install: setup
	mkdir -p build/library
	R CMD INSTALL --library=build/library .

# Other packages' examples and tests, with and without useGpu(). All of them take about an hour.
packages: install
	Rscript tools/packages/compare.R $(ARGS)

bench: install
	Rscript bench/run.R $(ARGS)

lint: install
	cargo fmt --manifest-path src/rust/Cargo.toml --all --check
	cargo check $(CARGO_FLAGS) --all-targets
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	Rscript -e 'found <- lintr::lint_dir(); print(found); quit(status = length(found) > 0)'

systems: setup
	sh tools/other-systems.sh build/windows

# NVRTC needs no GPU. This takes NVIDIA's own build of it from PyPI.
kernels: setup
	test -d build/nvrtc || python3 -m pip install --quiet --target build/nvrtc 'nvidia-cuda-nvrtc==13.0.*'
	CUDA_HOME=$(CURDIR)/build/nvrtc/nvidia/cu13 cargo test $(CARGO_FLAGS) --exclude gpurs --lib -- --ignored

# An R and a Python with xgboost, which gpuBoost is compared with. Without it, those tests are skipped.
xgboost:
	-test -x $(dir $(GPURS_XGBOOST_RSCRIPT))python || ! command -v micromamba || \
	  micromamba create -y -q -p $(CURDIR)/build/xgboost -c conda-forge \
	    'r-xgboost=3.*=cpu*' 'py-xgboost=3.*=cpu*' pandas

generate: install
	Rscript tools/generate.R

tarball: setup
	sh tools/make-tarball.sh build

# R asks CRAN whether a suggested package that is absent, such as arrow, has been orphaned. An empty
# list answers for it, so that the check needs no network.
check: tarball
	mkdir -p build/cran/web/packages
	Rscript -e 'saveRDS(cbind(Package = "", Maintainer = "")[0, ], "build/cran/web/packages/packages.rds")'
	cd build && env -u CARGO_TARGET_DIR _R_CHECK_CRAN_INCOMING_=false _R_CHECK_SYSTEM_CLOCK_=false \
	  _R_CHECK_FORCE_SUGGESTS_=false R_CRAN_WEB=file://$(CURDIR)/build/cran \
	  R CMD check --as-cran --no-manual gpurs_*.tar.gz
	! grep -E 'WARNING|ERROR' build/gpurs.Rcheck/00check.log
