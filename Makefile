ELIXIR := scripts/with-elixir

.PHONY: demo test lint format bench embeddings

demo:
	@$(ELIXIR) mix run examples/demo.exs

# Kernels are tested again on each narrower instruction set.
test:
	cargo test --quiet --locked --workspace
	REXLA_SIMD=avx2 cargo test --quiet --locked --workspace --test engine --test accuracy
	REXLA_SIMD=baseline cargo test --quiet --locked --workspace --test engine --test accuracy
	$(ELIXIR) mix test --warnings-as-errors

lint:
	cargo fmt --all --check
	cargo clippy --quiet --locked --workspace --all-targets -- --deny warnings
	$(ELIXIR) mix format --check-formatted
	$(ELIXIR) mix compile --force --warnings-as-errors
	$(ELIXIR) mix run --no-start scripts/dialyzer.exs

format:
	cargo fmt --all
	$(ELIXIR) mix format

# `make bench ONLY=softmax` runs the workloads whose names contain that text.
bench:
	@$(ELIXIR) scripts/with-python scripts/run-with-models bench/run.exs $(ONLY)

embeddings:
	@$(ELIXIR) scripts/with-python scripts/run-with-models examples/embeddings.exs --check
