liboldflame_a_SOURCES += \
	symbolize/debug_file.c symbolize/debug_file.h \
	symbolize/demangle.c symbolize/demangle.h \
	symbolize/dwarf_file.c symbolize/dwarf_file.h \
	symbolize/dwarf_scopes.c symbolize/dwarf_scopes.h \
	symbolize/dynamic_symbols.c symbolize/dynamic_symbols.h \
	symbolize/elf_file.c symbolize/elf_file.h \
	symbolize/extract.c symbolize/extract.h \
	symbolize/frame_ranges.c symbolize/frame_ranges.h \
	symbolize/go_lines.c symbolize/go_lines.h \
	symbolize/go_table.c symbolize/go_table.h \
	symbolize/kallsyms.c symbolize/kallsyms.h \
	symbolize/memory_cap.c symbolize/memory_cap.h \
	symbolize/name_table.c symbolize/name_table.h \
	symbolize/plt.c symbolize/plt.h \
	symbolize/program.c symbolize/program.h \
	symbolize/spans.c symbolize/spans.h \
	symbolize/split_dwarf.c symbolize/split_dwarf.h \
	symbolize/symbols.c symbolize/symbols.h \
	symbolize/table_builder.c symbolize/table_builder.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/symbols_test
endif

EXTRA_DIST += symbolize/.clang-format
