# Sweeps --smoothness over a folder: `make -j2 -C samples`. Results go to $(OUT)/VALUE/.
SEGTOOL ?= segtool
IMAGES ?= collection/town
OUT ?= sweep
VALUES ?= 0.5 1 4

names := $(basename $(notdir $(wildcard $(IMAGES)/*.jpg)))

.PHONY: all
all: $(foreach value,$(VALUES),$(names:%=$(OUT)/$(value)/%.labels.png))

# Make supplies the parallelism, so each call takes one core.
define rule
$(OUT)/$(1)/%.labels.png: $(IMAGES)/%.jpg
	$(SEGTOOL) wavelet-em $$< -k 2 --smoothness $(1) --labels-format png --jobs 1 -q -o $$(@D)
endef
$(foreach value,$(VALUES),$(eval $(call rule,$(value))))
