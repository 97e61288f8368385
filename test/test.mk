# SPDX-License-Identifier: MIT
# make test [TESTS='horizon sqlite']: every test/**/NAME_test.c, or those whose NAME holds one of
# the words. Other sources beside them, outside test/support, are for a program's own rules to add.

TEST_FLAGS = -DTEST_SOURCE='"$(CURDIR)"' -DTEST_BUILD='"$(abspath $(BUILD))"'
TEST_LIBS = $(eval TEST_LIBS := $(shell pkg-config --libs check))$(TEST_LIBS)

# The largest first, so that the run does not end with one long program.
TEST_SOURCES := $(shell find test -name '*_test.c' | xargs -r ls -S)
TEST_PROGRAMS := $(TEST_SOURCES:%.c=$(BUILD)/%)
TESTS_CHOSEN := $(strip $(foreach program,$(TEST_PROGRAMS),$(if $(strip \
    $(foreach word,$(or $(TESTS),_test),$(findstring $(word),$(notdir $(program))))),$(program))))
HARNESS := $(BUILD)/libharness.a

$(BUILD)/test/%.o: override CPPFLAGS += $(TEST_FLAGS)

# An archive, so that a program with a main function of its own can use the rest.
$(HARNESS): $(call objects,$(wildcard test/support/*.c))
	@rm -f $@
	@$(AR) qcs $@ $^

$(TEST_PROGRAMS) $(BUILD)/test/runner: %: %.o $(HARNESS) $(BUILD)/libtidemark.a
	@echo "LD $@"
	@$(LINK) $(TEST_LDFLAGS) $(filter %.o,$^) $(HARNESS) $(BUILD)/libtidemark.a \
	    $(LIBS) $(TEST_LIBS) -o $@

.PHONY: test
test: $(BUILD)/test/runner $(TESTS_CHOSEN) $(if $(wildcard daemon/*.c),$(BUILD)/tidemarkd) \
    $(if $(wildcard daemon/ctl/*.c),$(BUILD)/tidemarkctl)
	$(if $(TESTS_CHOSEN),,$(error no test program matches "$(TESTS)"))
	@G_SLICE=always-malloc TSAN_OPTIONS="suppressions='$(CURDIR)/test/tsan.supp':$$TSAN_OPTIONS" \
	    $(BUILD)/test/runner $(TESTS_CHOSEN)
