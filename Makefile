# SPDX-License-Identifier: MIT
# make [BUILD=dir] [SANITIZE=address,undefined] [WERROR=1]; README lists the targets.

VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g
MAKEFLAGS += --no-builtin-rules $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))
.DEFAULT_GOAL := all

PACKAGES := glib-2.0 jansson lmdb libconfig libxxhash libsystemd libmicrohttpd
DEBIAN_PACKAGES := build-essential pkg-config libglib2.0-dev libjansson-dev liblmdb-dev \
    libconfig-dev libxxhash-dev libsystemd-dev libmicrohttpd-dev libev-dev tzdata
DEBIAN_TEST_PACKAGES := check mandoc curl prometheus chromium

# Each driver adds to the three lists above and names itself in DRIVERS.
include $(wildcard drivers/*/driver.mk)

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
    -Wformat=2 -Wno-format-nonliteral -Wvla -Wwrite-strings $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
    -fno-omit-frame-pointer)
# These expand once, at first use, so that "make deps test" finds what deps has just installed.
INCLUDES = $(eval INCLUDES := $(patsubst -I%,-isystem %,\
    $(shell pkg-config --cflags $(PACKAGES))))$(INCLUDES)
LIBS = $(eval LIBS := $(shell pkg-config --libs $(PACKAGES)) -lev -lm)$(LIBS)
LANGUAGE = -std=c17 -D_GNU_SOURCE -I. -I$(BUILD) $(INCLUDES) -DTM_VERSION='"$(VERSION)"' \
    -D'TM_DRIVERS=$(foreach d,$(DRIVERS),DRIVER($d))'
LINK = $(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -pthread -Wl,--as-needed

objects = $(patsubst %.c,$(BUILD)/%.o,$1)
LIB_SOURCES := $(wildcard lib/*/*.c drivers/*.c drivers/sql/*.c) $(DRIVER_SOURCES)
PROGRAMS := $(BUILD)/tidemarkd $(BUILD)/tidemarkctl
C_FILES := $(shell find lib drivers daemon test -name '*.[ch]')
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

.PHONY: all deps demo lint format clean
all: $(PROGRAMS)

$(BUILD)/%.o: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(LANGUAGE) $(CPPFLAGS) $(CFLAGS) $(WARNINGS) $(SANITIZERS) -pthread -MMD -MP -c $< -o $@

$(BUILD)/page.inc: daemon/page.html
	@mkdir -p $(@D)
	@od -An -v -tx1 $< | sed "s/ \(..\)/'\\\\x\1',/g" >$@

$(BUILD)/daemon/web.o $(BUILD)/tidy/daemon/web.c.ok: $(BUILD)/page.inc
$(BUILD)/drivers/registry.o: $(wildcard drivers/*/driver.mk)

$(BUILD)/libtidemark.a: $(call objects,$(LIB_SOURCES))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/tidemarkd: $(call objects,$(wildcard daemon/*.c daemon/shared/*.c))
$(BUILD)/tidemarkctl: $(call objects,$(wildcard daemon/ctl/*.c daemon/shared/*.c))
$(PROGRAMS): $(BUILD)/libtidemark.a
	@echo "LD $@"
	@$(LINK) $(filter %.o,$^) $(BUILD)/libtidemark.a $(LIBS) -o $@

deps:
	@sh .ci/install $(DEBIAN_PACKAGES) $(if $(filter demo,$(MAKECMDGOALS)),sqlite3) \
	    $(if $(filter-out deps demo all install deb,$(MAKECMDGOALS)),$(DEBIAN_TEST_PACKAGES))

demo: all
	@sh conf/demo.sh $(BUILD)

format:
	clang-format -i $(C_FILES)

lint: $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
	clang-format --dry-run --Werror $(C_FILES)

$(BUILD)/tidy/%.ok: % .clang-tidy | $(AFTER_DEPS)
	@echo "TIDY $<"
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(LANGUAGE) $(TEST_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

clean:
	rm -rf $(BUILD)

include $(wildcard test/*.mk test/*/*.mk systemd/*.mk)
-include $(shell find $(addprefix $(BUILD)/,lib drivers daemon test) -name '*.d' 2>/dev/null)
