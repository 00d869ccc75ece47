ELIXIR := scripts/with-elixir
VIEWER := native/viz/viewer
PLATFORMS ?= aarch64-unknown-linux-gnu x86_64-pc-windows-msvc

# The folder of StableHLO's public tests. Without it they are left out, and `make test` says so.
export REXLA_STABLEHLO_SUITE ?= $(abspath $(wildcard ../shared/stablehlo-suite))

.PHONY: demo test test-repeats expectations test-with-jax test-install test-simd test-arm test-arm-engine test-arm-elixir check-platforms link-musl soak package prebuilt viewer-tools lint format fuzz bench bench-sweep bench-fixed embeddings

demo:
	@$(ELIXIR) mix run examples/demo.exs

test:
	@scripts/cargo-test --workspace
	@$(ELIXIR) mix test --warnings-as-errors

# The kernels' tests again: on each narrower instruction set, without machine code, and under valgrind.
test-repeats:
	REXLA_SIMD=avx2 scripts/cargo-test --workspace --test engine --test matmul --test many_threads
	REXLA_MACHINE_CODE=off scripts/cargo-test --workspace --test engine
	REXLA_SIMD=baseline scripts/cargo-test --workspace --test engine --test matmul --test many_threads
	scripts/valgrind-tests in_a_vector optimised_graphs small_nests misaligned

# Rewrites what the compiler's text tests expect. Read the difference before you commit it.
expectations:
	REXLA_REWRITE_EXPECTATIONS=1 cargo test --quiet --locked --workspace --test filetests

# The tests of docs/production.md at full size. They print its figures.
soak:
	REXLA_SOAK=1 $(ELIXIR) mix test --only soak --max-cases 1
	scripts/valgrind-tests elementwise:: large:: loops:: optimised_graphs threads:: buffer:: pool::

# `make test`, with JAX installed for the tests against XLA.
test-with-jax:
	scripts/with-python $(MAKE) test

# New projects outside the checkout, which install Rexla in each way that docs/installing.md gives.
test-install:
	$(ELIXIR) elixir test/install/run.exs

# Every test again on each narrower instruction set, where `make test-repeats` has only the kernels'.
test-simd:
	for level in avx2 baseline; do \
		export REXLA_SIMD=$$level; \
		cargo test --quiet --locked --workspace && $(ELIXIR) mix test || exit; \
	done

# The tests on 64-bit Arm. They need Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
test-arm: test-arm-engine test-arm-elixir

# The largest matmuls are left out, since each emulates for minutes.
test-arm-engine: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER = aarch64-linux-gnu-gcc
test-arm-engine: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER = qemu-aarch64 -L /usr/aarch64-linux-gnu
test-arm-engine:
	REXLA_SEEDS=$${REXLA_SEEDS:-0..400} REXLA_SWEEP_STEP=40009 scripts/with-cross-rust cargo test --quiet --locked \
		--target aarch64-unknown-linux-gnu --tests --package rexla-tensor --package rexla-vector \
		--package rexla-elementwise --package rexla-kernels --package rexla-matmul --package rexla-runtime \
		-- --skip large_shapes --skip large::products --skip attention_holds_no_scores

test-arm-elixir:
	scripts/with-arm-elixir $(ELIXIR) mix test --timeout 900000
	REXLA_MACHINE_CODE=off scripts/with-arm-elixir $(ELIXIR) mix test --timeout 900000

check-platforms:
	scripts/with-cross-rust cargo check --quiet --locked --package rexla-nif $(PLATFORMS:%=--target=%)

# Needs Debian's musl-tools, which have no libgcc_s. The system's stands in for linking.
link-musl:
	mkdir -p tmp/musl && ln -sf "$$(gcc -print-file-name=libgcc_s.so.1)" tmp/musl
	CARGO_BUILD_TARGET=x86_64-unknown-linux-musl CC=musl-gcc LDFLAGS="-L'$(CURDIR)/tmp/musl'" \
		MIX_BUILD_ROOT=_build/musl scripts/with-cross-rust $(ELIXIR) mix compile

# The files that Hex would publish, with whatever `make prebuilt` has added.
package:
	@$(ELIXIR) mix run --no-start --no-compile --no-deps-check scripts/package.exs $(if $(ARCHIVE),'$(ARCHIVE)')

prebuilt:
	@$(ELIXIR) mix run --no-start --no-compile --no-deps-check scripts/prebuilt.exs

# Needs cargo-fuzz. `make fuzz TARGET=bytecode`; the others are mlir_text, hlo_text and container.
fuzz:
	cd native/formats && cargo fuzz run --sanitizer none --debug-assertions --strip-dead-code \
		$(TARGET) -- -max_total_time=600 -timeout=10 -rss_limit_mb=1024

# Installs what lints the viewer, and what drives it in the `chromium` on PATH during `make test`.
viewer-tools: $(VIEWER)/node_modules

$(VIEWER)/node_modules: $(VIEWER)/package-lock.json
	npm --prefix $(VIEWER) ci --no-audit --no-fund
	touch $@

lint: viewer-tools
	npm --prefix $(VIEWER) run --silent lint
	scripts/with-python sh -c 'ruff format --check --quiet && ruff check --quiet'
	cargo fmt --all --check
	cargo fmt --manifest-path native/formats/fuzz/Cargo.toml --check
	cargo clippy --quiet --locked --workspace --all-targets -- --deny warnings
	$(ELIXIR) mix format --check-formatted
	$(ELIXIR) mix compile --force --warnings-as-errors
	$(ELIXIR) mix run --no-start scripts/dialyzer.exs

format: viewer-tools
	npm --prefix $(VIEWER) run --silent format
	scripts/with-python ruff format --quiet
	cargo fmt --all
	$(ELIXIR) mix format --force

# The sweep. `ONLY=softmax` runs the families that match that pattern, after any fixed workloads that
# do. `SEED=1` repeats a sweep, and `KEEP=folder` saves its programs, inputs and results.
bench: $(if $(ONLY),bench-fixed) bench-sweep

bench-sweep:
	@$(ELIXIR) scripts/with-python scripts/run-with-models bench/run_sweep.exs '$(ONLY)'

# The fixed kernels, models and programs, or those that match ONLY.
bench-fixed:
	@$(ELIXIR) scripts/with-python scripts/run-with-models bench/run.exs '$(ONLY)'

embeddings:
	@$(ELIXIR) scripts/with-python scripts/run-with-models examples/embeddings.exs --check
