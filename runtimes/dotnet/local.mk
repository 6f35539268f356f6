liboldflame_a_SOURCES += \
	runtimes/dotnet/assemblies.c runtimes/dotnet/assemblies.h \
	runtimes/dotnet/bounds.c runtimes/dotnet/bounds.h \
	runtimes/dotnet/code.c runtimes/dotnet/code.h \
	runtimes/dotnet/dotnet.c runtimes/dotnet/dotnet.h \
	runtimes/dotnet/layout.c runtimes/dotnet/layout.h \
	runtimes/dotnet/metadata.c runtimes/dotnet/metadata.h \
	runtimes/dotnet/methods.c runtimes/dotnet/methods.h \
	runtimes/dotnet/pdb.c runtimes/dotnet/pdb.h \
	runtimes/dotnet/unwind_info.c runtimes/dotnet/unwind_info.h
