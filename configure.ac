AC_PREREQ([2.69])
AC_INIT([oldflame], [0.1.0])
AC_CONFIG_SRCDIR([compat/error.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
m4_include([m4/oldflame.m4])
AM_INIT_AUTOMAKE([1.13 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_CC_C_O
AM_PROG_AR
AC_PROG_RANLIB

OLDFLAME_CFLAGS([-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
  -Wundef -Wvla -Wno-missing-field-initializers -Wno-missing-braces -Wno-format-truncation \
  -fstack-protector-strong])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [CHECKED_CFLAGS="$CHECKED_CFLAGS -Werror"])
AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes], [
  CHECKED_CFLAGS="$CHECKED_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"
  AC_DEFINE([SANITIZED], [1], [Define if the sanitizers' needs override the workers' limits.])])
AC_SUBST([CHECKED_CFLAGS])

AC_CHECK_DECL([__aarch64__], [is_aarch64=yes])
AM_CONDITIONAL([AARCH64], [test "$is_aarch64" = yes])

AC_SEARCH_LIBS([clock_gettime], [rt])
AC_SEARCH_LIBS([pthread_attr_setstack], [pthread])
AC_CHECK_DECL([EM_AARCH64], [],
  [AC_DEFINE([EM_AARCH64], [183], [Define where elf.h is older than aarch64.])], [#include <elf.h>])
OLDFLAME_LIBRARY([z], [deflate], [zlib.h], [zlib1g-dev], [zlib-devel])
OLDFLAME_LIBRARY([lzma], [lzma_stream_decoder], [lzma.h], [liblzma-dev], [xz-devel])
OLDFLAME_LIBRARY([elf], [elf_begin], [libelf.h], [libelf-dev], [elfutils-libelf-devel])
OLDFLAME_LIBRARY([dw], [dwarf_cfi_addrframe], [elfutils/libdw.h], [libdw-dev], [elfutils-devel])
OLDFLAME_LIBRARY([protobuf-c], [protobuf_c_message_pack], [protobuf-c/protobuf-c.h],
  [libprotobuf-c-dev], [protobuf-c-devel])
# See compat/libcurl.h.
AC_CHECK_HEADER([curl/curl.h], [],
  [OLDFLAME_MISSING([libcurl], [libcurl4-openssl-dev], [libcurl-devel])])
AC_CHECK_FUNCS([curl_easy_init], [], [AC_SEARCH_LIBS([dlopen], [dl])])
AC_CHECK_PROGS([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"],
  [OLDFLAME_MISSING([protoc-c], [protobuf-c-compiler], [protobuf-c-compiler])])
AS_IF([test -n "$oldflame_missing"], [AC_MSG_ERROR([oldflame needs:$oldflame_missing])])

AC_SEARCH_LIBS([cplus_demangle], [iberty],
  [AC_CHECK_HEADERS([libiberty/demangle.h demangle.h], [have_demangler=yes; break], [],
    [#define HAVE_DECL_BASENAME 1])])
AS_IF([test "$have_demangler" = yes],
  [AC_DEFINE([HAVE_DEMANGLER], [1], [Define if libiberty can demangle names.])],
  [AC_MSG_WARN([C++ and Rust names will stay mangled without libiberty: install libiberty-dev (Debian, Ubuntu) or binutils-devel (RHEL)])])

AC_CHECK_LIB([cmocka], [_cmocka_run_group_tests], [:],
  [AC_MSG_WARN([make check needs cmocka: install libcmocka-dev (Debian, Ubuntu) or libcmocka-devel (RHEL)])])

AC_CONFIG_FILES([Makefile packaging/deb/control packaging/oldflame.spec])
AC_OUTPUT
