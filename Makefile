# Needs only python3 and make. uv is installed into .tools, and finds or fetches Python 3.12.
UV := .tools/bin/uv
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint format wheel-demo pins clean

demo: $(READY)
	$(BIN)/thetatau demo --out demo-output

test: $(READY)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# What a user gets: the built wheel, alone in a new environment, run outside the checkout.
wheel-demo: $(READY)
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(UV) build --quiet --wheel --python $(BIN)/python --out-dir "$$away"; \
	$(UV) venv --quiet --python $(BIN)/python "$$away/env"; \
	$(UV) pip install --quiet --python "$$away/env" --constraints requirements.txt "$$away"/*.whl; \
	cd "$$away"; env/bin/thetatau demo; test -s demo-output/simulated_plausible_values.csv

pins: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.12 --no-header --no-annotate \
		--group dev pyproject.toml --output-file requirements.txt

clean:
	rm -rf .venv .tools demo-output dist

$(UV):
	python3 -m venv .tools && .tools/bin/python -m pip install --quiet uv \
		|| { rm -rf .tools; python3 -m pip install --quiet --target .tools uv; }

$(READY): pyproject.toml requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python "$$(pyenv prefix 3.12 2>/dev/null || echo '>=3.12,<3.15')" .venv
	$(UV) pip install --quiet --python .venv --requirements requirements.txt --editable .
	touch $@
