liboldflame_a_SOURCES += \
	unwind/analysis.c unwind/analysis.h \
	unwind/chain.c \
	unwind/expression.c unwind/expression.h \
	unwind/functions.c unwind/functions.h \
	unwind/image.c unwind/image.h \
	unwind/infer.c unwind/infer.h \
	unwind/machine.h \
	unwind/rules.c unwind/rules.h \
	unwind/walk.c unwind/walk.h unwind/walker.h \
	unwind/x86/decode.c unwind/x86/decode.h \
	unwind/x86/flow.c unwind/x86/flow.h \
	unwind/x86/path.c unwind/x86/path.h \
	unwind/x86/prologue.c unwind/x86/prologue.h \
	unwind/x86/scan.c unwind/x86/scan.h \
	unwind/aarch64/scan.c unwind/aarch64/scan.h

# Code readers are plain C, and are built and tested everywhere. Only the host's machine is linked.
if AARCH64
liboldflame_a_SOURCES += unwind/aarch64/machine.c
else
liboldflame_a_SOURCES += unwind/x86/machine.c
endif
