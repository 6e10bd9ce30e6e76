# Needs Python 3.11 or later, and no root. Choose another interpreter with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
# Tests mostly wait, so more workers than cores pay off.
WORKERS ?= 4
MARKS ?= not slow

BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install compiled demo test test-all test-deploy binaries deb lint bench bench-apis bench-extracts bench-console soak chaos chaos-replicas

install: $(INSTALLED)

$(INSTALLED): pyproject.toml $(wildcard systemd/*)
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Doorstep needs Python 3.11 or later: try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

# As an installed package is. Where Python writes no bytecode, each daemon would compile the source anew.
compiled: $(INSTALLED)
	@$(BIN)/python -m compileall -q connectors gateway_client rig

demo: compiled
	$(BIN)/python -m rig.demo

# Without a server or the browser its tests are skipped, and the summary says so.
test: compiled
	-$(BIN)/python -m rig.brokers install
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -ra -m "$(MARKS)" $(PYTEST_ARGS)

# With those that take over two seconds each: the browser, chaos, large volumes, and waits for real deadlines.
test-all:
	$(MAKE) test MARKS=

# Real systemd, containers, Prometheus and a Kubernetes API server. Needs root and Debian 12, and installs what is missing.
test-deploy: $(INSTALLED) deb
	.ci/apt-install activemq buildah mmdebstrap openssh-server podman postgresql prometheus runc samba systemd-container
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test-deploy]'
	$(BIN)/python -m rig.brokers install
	DOORSTEP_REQUIRE_BROKERS=1 $(BIN)/pytest tests/deploy -ra $(PYTEST_ARGS)

# Into dist/doorstep/, from an environment without the development tools. PLUGINS names further packages.
binaries:
	$(PYTHON) -m venv --clear build/venv
	build/venv/bin/pip install --quiet --disable-pip-version-check '.[cluster,notify,sftp,s3,smb,ftp]' 'pyinstaller>=6.10,<7' $(PLUGINS)
	build/venv/bin/pyinstaller --noconfirm --clean --log-level WARN packaging/doorstep.spec

# Into dist/. To build one version again, as with other PLUGINS, raise REVISION: it then counts as an upgrade.
REVISION ?= 1
deb: binaries
	packaging/deb/build dist/doorstep dist $(REVISION)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Sizes are options: make bench BENCH_ARGS='--count 1000 --runs 1'. --help lists them.
bench: compiled
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

bench-apis: compiled
	$(BIN)/python -m benchmarks.apis $(BENCH_ARGS)

bench-extracts: compiled
	$(BIN)/python -m benchmarks.extracts $(BENCH_ARGS)

bench-console: compiled
	$(BIN)/python -m benchmarks.console $(BENCH_ARGS)

soak: compiled
	$(BIN)/python -m benchmarks.soak $(SOAK_ARGS)

# For instance: make chaos SEED=7 MESSAGES=10000 FAULTS=100 ONLY=quorum JOBS=2
chaos: compiled
	-$(BIN)/python -m rig.brokers install
	$(BIN)/python -m rig.chaos $(SEED:%=--seed %) $(MESSAGES:%=--messages %) $(FAULTS:%=--faults %) $(ONLY:%=--only %) $(JOBS:%=--jobs %)

# For instance: make chaos-replicas SEED=7 MESSAGES=20000 TURNS=1 ONLY=quorum JOBS=2
chaos-replicas: compiled
	-$(BIN)/python -m rig.brokers install
	$(BIN)/python -m rig.chaos.replicas $(SEED:%=--seed %) $(MESSAGES:%=--messages %) $(TURNS:%=--turns %) $(ONLY:%=--only %) $(JOBS:%=--jobs %)
