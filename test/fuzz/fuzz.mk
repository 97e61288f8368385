# SPDX-License-Identifier: MIT
# make fuzz [FUZZ_SECONDS=60]: runs libFuzzer on every parser that is Tidemark's own.

FUZZ_SECONDS ?= 60
DEBIAN_TEST_PACKAGES += $(if $(filter fuzz,$(MAKECMDGOALS)),clang libclang-rt-dev)

$(BUILD)/parsers: $(call objects,test/fuzz/parsers.c $(wildcard daemon/shared/*.c)) $(BUILD)/libtidemark.a
	@$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@

.PHONY: fuzz
fuzz: | $(AFTER_DEPS)
	@$(MAKE) CC=clang BUILD=$(BUILD)/fuzz SANITIZE=fuzzer-no-link,address,undefined CFLAGS='-O1 -g' $(BUILD)/fuzz/parsers
	@mkdir -p $(BUILD)/fuzz/corpus
	@for example in conf/examples/*.conf; do { printf 6; cat $$example; } >$(BUILD)/fuzz/corpus/$${example##*/}; done
	cd $(BUILD)/fuzz && G_SLICE=always-malloc ./parsers -max_total_time=$(FUZZ_SECONDS) -max_len=2000 corpus
