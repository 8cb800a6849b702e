# docs/development.md describes these targets.

CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
TOOLS := $(CURDIR)/.tools
PLATFORM := $(shell uname -s | tr A-Z a-z)-$(shell uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')

# Tools. To add one, pin it here as NAME_CONDA, and as NAME_URL (a .tar.gz), NAME_DEPTH (its leading folders) and
# NAME_SUM_<platform>. Then depend on $(TOOLS)/NAME/bin.
kubernetes_CONDA := kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16
kubernetes_URL := https://github.com/kubernetes-sigs/controller-tools/releases/download/envtest-v1.34.1/envtest-v1.34.1-$(PLATFORM).tar.gz
kubernetes_DEPTH := 2
kubernetes_SUM_linux-amd64 := c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd
kubernetes_SUM_linux-arm64 := bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903
kubernetes_SUM_darwin-amd64 := d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0
kubernetes_SUM_darwin-arm64 := 43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809
helm_CONDA := kubernetes-helm=3.19.0
helm_URL := https://get.helm.sh/helm-v3.19.0-$(PLATFORM).tar.gz
helm_DEPTH := 1
helm_SUM_linux-amd64 := a7f81ce08007091b86d8bd696eb4d86b8d0f2e1b9f6c714be62f82f96a594496
helm_SUM_linux-arm64 := 440cf7add0aee27ebc93fada965523c1dc2e0ab340d4348da2215737fc0d76ad
helm_SUM_darwin-amd64 := 09a108c0abda42e45af172be65c49125354bf7cd178dbe10435e94540e49c7b9
helm_SUM_darwin-arm64 := 31513e1193da4eb4ae042eb5f98ef9aca7890cfa136f4707c8d4f70e2115bef6
kubelet_CONDA := kubernetes-node=1.34.3

HELM := $(TOOLS)/helm/bin
export KUBEBUILDER_ASSETS := $(or $(KUBEBUILDER_ASSETS),$(TOOLS)/kubernetes/bin)

# The end-to-end tests mostly wait, so more of them run at once than there are cores.
THREADS ?= 6
# The envtest bundle has no kube-controller-manager.
WITHOUT_GC = $(if $(wildcard $(KUBEBUILDER_ASSETS)/kube-controller-manager),,$(warning \
	no kube-controller-manager in $(KUBEBUILDER_ASSETS): leaving out the tests marked needs_gc)--skip needs_gc)
# No archive of these is pinned. They are taken from PATH.
without = $(if $(shell command -v $1),,$(warning no $1 in PATH: leaving out the tests marked $2)--skip $2)
LEFT_OUT = $(WITHOUT_GC) $(call without,promtool,needs_prometheus) $(call without,lua5.1,needs_lua)

.NOTPARALLEL:
.PHONY: build test lint generate check-generated unit e2e soak fleet demo bench tools image e2e-pod e2e-kind

build:
	$(CARGO) build --workspace --locked

test: lint check-generated unit e2e

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings

generate: build $(HELM)
	config/generate.sh $(TARGET)/debug/rota $(HELM)/helm .

check-generated: build $(HELM)
	rm -rf $(TARGET)/generated
	config/generate.sh $(TARGET)/debug/rota $(HELM)/helm $(TARGET)/generated
	@for path in crds charts/rota/files/crds $$(cd $(TARGET)/generated && find config docs -type f); do \
		diff -ru $$path $(TARGET)/generated/$$path || { echo "$$path is out of date: run make generate"; exit 1; }; \
	done

unit:
	$(CARGO) test --workspace --locked --lib --test cli $(patsubst tests/%.rs,--test %,$(wildcard tests/*.rs))

e2e: build tools
	$(CARGO) test --workspace --locked --test fleet -- --test-threads $(THREADS) $(LEFT_OUT) $(T)

SOAK_MACHINES ?= 300
SOAK_SECONDS ?= 1200
SOAK_SEED ?= $(shell date +%s)

soak: build tools
	ROTA_SOAK_MACHINES=$(SOAK_MACHINES) ROTA_SOAK_SECONDS=$(SOAK_SECONDS) ROTA_SOAK_SEED=$(SOAK_SEED) \
		$(CARGO) test --workspace --locked --test fleet -- --nocapture faults::soak::

fleet: build tools
	@$(TARGET)/debug/local-fleet serve

demo: build tools
	@$(TARGET)/debug/local-fleet demo

PROFILE ?= release
# 5-Spot listens on all addresses, so with it everything runs in a network namespace that has only loopback.
ISOLATED = $(if $(FIVE_SPOT),unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' -)
bench: tools
	$(CARGO) build --workspace --locked --profile $(PROFILE) --bin rota --bin rota-benches
	$(ISOLATED) $(TARGET)/$(PROFILE:dev=debug)/rota-benches $(FIVE_SPOT:%=--five-spot %) $(B)

IMAGE ?= rota:$(shell sed -n 's/^appVersion: //p' charts/rota/Chart.yaml)
IMAGE_TARGET ?= $(shell uname -m)-unknown-linux-gnu
ARCHIVE := $(TARGET)/rota-image.tar
STATIC := -C target-feature=+crt-static

image:
	@[ "$$(uname -s)" = Linux ] || { echo 'The image holds a Linux binary: see docs/install.md.'; exit 1; }
	@case $(IMAGE_TARGET) in *-gnu) getconf GNU_LIBC_VERSION | awk '{ split($$2, v, "."); exit v[2] < 34 }' || \
		{ echo 'Before 2.34, a static glibc cannot look up names: see docs/install.md.'; exit 1; }; esac
	RUSTFLAGS='$(STATIC)' $(CARGO) build --release --locked --package rota --target $(IMAGE_TARGET)
	config/image/pack.sh $(TARGET)/$(IMAGE_TARGET)/release/rota $(IMAGE) $(ARCHIVE)

INSTALLED = $(CARGO) test --workspace --locked --test fleet -- --ignored --nocapture installed::
NODES := $(abspath $(TARGET))/e2e-pod
e2e-pod e2e-kind: export ROTA_TEST_IMAGE = $(IMAGE)
e2e-pod e2e-kind: export ROTA_TEST_PATIENCE ?= 240

e2e-pod: image build tools $(TOOLS)/kubelet/bin
	$(CARGO) test --workspace --locked --test fleet --no-run
	rm -rf $(NODES) && mkdir $(NODES) && cp $(ARCHIVE) $(NODES)
	rustc $(STATIC) -C strip=symbols -o $(NODES)/pause e2e/nodes/pause.rs
	config/image/pack.sh $(NODES)/pause pause:local $(NODES)/pause.tar
	KUBELET=$(TOOLS)/kubelet/bin/kubelet e2e/nodes/isolate.sh $(NODES) $(TARGET)/debug/local-fleet nodes $(NODES) -- $(INSTALLED)

e2e-kind: image build tools
	config/kind/run.sh $(ARCHIVE) $(INSTALLED)

tools: $(KUBEBUILDER_ASSETS) $(HELM)

$(TOOLS)/%/bin:
	rm -rf $(@D)
ifneq ($(shell command -v micromamba),)
	micromamba create --yes --quiet --prefix $(@D) --override-channels --channel conda-forge $($*_CONDA) \
		|| { rm -rf $(@D); exit 1; }
else
	$(if $($*_SUM_$(PLATFORM)),,$(error no build of $* is pinned for $(PLATFORM); install micromamba))
	mkdir -p $(@D)/unpacked
	curl --fail --silent --show-error --location --output $(@D)/archive $($*_URL)
	echo '$($*_SUM_$(PLATFORM))  $(@D)/archive' | shasum --check
	tar -xzf $(@D)/archive -C $(@D)/unpacked --strip-components $($*_DEPTH)
	rm $(@D)/archive && mv $(@D)/unpacked $@
endif
