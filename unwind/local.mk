liboldflame_a_SOURCES += \
	unwind/chain.c \
	unwind/expression.c unwind/expression.h \
	unwind/image.c unwind/image.h \
	unwind/machine.h \
	unwind/rules.c unwind/rules.h \
	unwind/walk.c unwind/walk.h unwind/walker.h \
	unwind/x86/decode.c unwind/x86/decode.h \
	unwind/x86/machine.c \
	unwind/x86/scan.c unwind/x86/scan.h
