# OLDFLAME_MISSING(what, Debian package, RHEL package)
# Notes a missing dependency, so that one run of configure names them all.
AC_DEFUN([OLDFLAME_MISSING], [oldflame_missing="$oldflame_missing
  $1: install $2 (Debian, Ubuntu) or $3 (RHEL)"])

# OLDFLAME_LIBRARY(library, function, header, Debian package, RHEL package)
AC_DEFUN([OLDFLAME_LIBRARY], [
  oldflame_found=no
  AC_CHECK_HEADER([$3], [AC_SEARCH_LIBS([$2], [$1], [oldflame_found=yes])])
  AS_IF([test $oldflame_found = no], [OLDFLAME_MISSING([lib$1], [$4], [$5])])
])

# OLDFLAME_CFLAGS(flags): adds each flag that the compiler takes to CHECKED_CFLAGS.
AC_DEFUN([OLDFLAME_CFLAGS], [
  oldflame_saved_cflags=$CFLAGS
  for oldflame_flag in $1; do
    AC_MSG_CHECKING([whether $CC takes $oldflame_flag])
    CFLAGS="$oldflame_saved_cflags -Werror $oldflame_flag"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[int unused;]])],
      [AC_MSG_RESULT([yes]); CHECKED_CFLAGS="$CHECKED_CFLAGS $oldflame_flag"],
      [AC_MSG_RESULT([no])])
  done
  CFLAGS=$oldflame_saved_cflags
])
