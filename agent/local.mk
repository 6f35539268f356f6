bin_PROGRAMS += oldflame
oldflame_SOURCES = agent/main.c

include agent/capture/local.mk
include agent/closer/local.mk
include agent/commands/local.mk
include agent/doctor/local.mk
include agent/labels/local.mk
include agent/metrics/local.mk
include agent/options/local.mk
include agent/privilege/local.mk
include agent/report/local.mk
include agent/sampler/local.mk
include agent/settings/local.mk
include agent/shipping/local.mk
include agent/spans/local.mk
include agent/supervisor/local.mk
include agent/symbolizer/local.mk
include agent/tracking/local.mk
include agent/window/local.mk
