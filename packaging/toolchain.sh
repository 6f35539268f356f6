#!/bin/sh
# toolchain.sh NAME: prepares one set of tools or libraries, and prints its folder.
#   glibc-VERSION  that glibc's headers and libraries, as CentOS built them
#   portable       bin/cc, which compiles for glibc 2.12, and static libraries for it
#   portable-arm64 the same for aarch64 and glibc 2.17, the first that it had
#   rhel7          the oldest compiler, autotools and libraries that are still packaged
#   arm64          Debian's cross compiler and arm64 libraries
#   guest-ARCH     Debian's kernel and busybox, for amd64 or arm64
#   busybox        busybox for kernels before 3.2, where Debian's static one cannot list a folder
#   curl           Debian's patched source of libcurl
# Nothing is installed on the host. Each is kept under ~/.cache/oldflame until its inputs change.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/oldflame
host_libraries=/usr/lib/x86_64-linux-gnu
static_packages='libbz2-dev libdw-dev libelf-dev libiberty-dev liblzma-dev libprotobuf-c-dev
    libssl-dev zlib1g-dev'

fail() {
    echo "toolchain.sh: $*" >&2
    exit 1
}

toolchain() { "$root/packaging/toolchain.sh" "$1"; }

require_packages() {
    missing=
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -z "$missing" ] || fail "this needs Debian 12 and: apt-get install$missing"
}

conda_install() {
    command -v micromamba >/dev/null ||
        fail "micromamba is missing; install it, as conda-forge has the old glibc and compilers"
    micromamba create --quiet --yes --override-channels -c conda-forge -p "$dir/conda" "$@"
}

# private_apt ARCH ARGUMENT...: apt-get with the host's Debian mirrors and a state of its own.
private_apt() {
    architecture=$1
    shift
    mkdir -p "$dir/apt/lists/partial" "$dir/apt/archives/partial"
    apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
        -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none -o Debug::NoLocking=true \
        -o Dir::Etc::SourceList="$dir/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o Dir::State="$dir/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$dir/apt" "$@"
}

# private_apt_update deb|deb-src ARCH
private_apt_update() {
    mkdir -p "$dir/apt"
    apt-get indextargets --format "$1 \$(REPO_URI) \$(RELEASE) main" 'Origin: Debian' |
        sort -u >"$dir/apt/sources.list"
    [ -s "$dir/apt/sources.list" ] || fail "apt knows no Debian mirror; run apt-get update"
    private_apt "$2" update
}

prepare_glibc() {
    conda_install "sysroot_linux-64=$1"
    ln -s "$dir/conda/x86_64-conda-linux-gnu/sysroot" sysroot
}

fetch_source() {
    require_packages dpkg-dev
    private_apt_update deb-src amd64
    private_apt amd64 source "$1"
    mv "$1"-*/ source
}

prepare_curl() { fetch_source curl; }

# borrow HEADERS LIBRARIES [ROOT TRIPLET]: makes these of Debian's, and no others, visible to an old
# sysroot.
borrow() {
    mkdir -p include lib
    for header in $1; do ln -s "${3-}/usr/include/$header" include/; done
    for library in $2; do ln -s "${3-}/usr/lib/${4:-x86_64-linux-gnu}/lib$library.a" lib/; done
}

write_compiler() {
    mkdir -p bin
    printf '#!/bin/sh\nexec %s "$@"\n' "$*" >bin/cc
    chmod +x bin/cc
}

# build_libcurl SOURCE [FOREIGN]: with FOREIGN, cmake runs nothing that it compiles.
build_libcurl() {
    cmake -S "$1" -B curl-build -DCMAKE_C_COMPILER="$dir/bin/cc" -DCMAKE_C_FLAGS="-Os -w" \
        ${2:+-DCMAKE_SYSTEM_NAME=Linux} -DCMAKE_REQUIRED_LIBRARIES='gaps;dl;pthread;rt' \
        -DOPENSSL_ROOT_DIR="$dir" -DOPENSSL_USE_STATIC_LIBS=ON -DCURL_USE_OPENSSL=ON \
        -DBUILD_SHARED_LIBS=OFF -DBUILD_CURL_EXE=OFF -DBUILD_TESTING=OFF -DENABLE_MANUAL=OFF \
        -DHTTP_ONLY=ON -DCURL_DISABLE_COOKIES=ON -DCURL_DISABLE_DOH=ON -DCURL_DISABLE_ALTSVC=ON \
        -DCURL_DISABLE_HSTS=ON -DCURL_ZLIB=OFF -DUSE_LIBIDN2=OFF -DCURL_USE_LIBPSL=OFF \
        -DCURL_USE_LIBSSH2=OFF -DCURL_DISABLE_OPENSSL_AUTO_LOAD_CONFIG=ON \
        -DCURL_CA_BUNDLE=none -DCURL_CA_PATH=none -DCURL_CA_FALLBACK=ON
    cmake --build curl-build --parallel "$(nproc)"
    cp curl-build/lib/libcurl.a lib/
    cp -r "$1/include/curl" include/
    rm -r curl-build
}

# link_for_old_glibc COMPILER SYSROOT ROOT TRIPLET: ROOT holds Debian's static libraries.
link_for_old_glibc() {
    require_packages cmake
    curl=$(toolchain curl)/source
    borrow 'dwarf.h elfutils gelf.h libelf.h libiberty lzma lzma.h protobuf-c zconf.h zlib.h' \
        'bz2 crypto dw elf iberty lzma protobuf-c ssl z' "$3" "$4"
    mkdir include/openssl
    ln -s "$3"/usr/include/openssl/* "$3/usr/include/$4"/openssl/* include/openssl/
    # Debian's gcc looks in the host's library folder even with --sysroot, hence -B and -L.
    write_compiler "$1 --sysroot='$2' -B'$2/usr/lib64' -isystem '$dir/include'" \
        "-L'$dir/lib' -L'$2/usr/lib64' -L'$2/lib64' -fstack-protector-strong" \
        -D_FORTIFY_SOURCE=2 -ffunction-sections -fdata-sections
    bin/cc -O2 -D_GNU_SOURCE -I"$root" -c "$root"/compat/portable/*.c
    ar cr lib/libgaps.a ./*.o
    build_libcurl "$curl" "$3"
}

prepare_portable() {
    # shellcheck disable=SC2086 # a list
    require_packages $static_packages
    link_for_old_glibc gcc "$(toolchain glibc-2.12)/sysroot" '' x86_64-linux-gnu
}

prepare_portable_arm64() {
    debian=$(toolchain arm64)
    conda_install sysroot_linux-aarch64=2.17
    ln -s "$dir/conda/aarch64-conda-linux-gnu/sysroot" sysroot
    link_for_old_glibc "$(cross_gcc "$debian")" "$dir/sysroot" "$debian/root" aarch64-linux-gnu
}

prepare_rhel7() {
    require_packages libiberty-dev liblzma-dev libprotobuf-c-dev
    conda_install gcc_impl_linux-64=7.3.0 elfutils=0.176 curl=7.52.1 automake=1.14 autoconf=2.69
    sysroot=$(toolchain glibc-2.17)/sysroot
    borrow 'libiberty lzma lzma.h protobuf-c' 'iberty lzma protobuf-c'
    write_compiler "'$(echo "$dir"/conda/bin/x86_64-conda*-linux-gnu-gcc | cut -d' ' -f1)'" \
        "--sysroot='$sysroot' -isystem '$dir/conda/include' -isystem '$dir/include'" \
        "-L'$dir/lib' -L'$dir/conda/lib' -Wl,-rpath,'$dir/conda/lib'"
}

unpack_debs() {
    folder=$1
    shift
    for deb; do dpkg-deb --extract "$deb" "$folder"; done
    rm "$@"
}

cross_gcc() {
    echo "env LD_LIBRARY_PATH='$1/cross$host_libraries' '$1/cross/usr/bin/aarch64-linux-gnu-gcc-12'"
}

prepare_arm64() {
    # Installing the cross compiler would remove gcc-multilib, which other tests need.
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download binutils-aarch64-linux-gnu \
        cpp-12-aarch64-linux-gnu gcc-12-aarch64-linux-gnu libgcc-12-dev-arm64-cross \
        libgcc-s1-arm64-cross
    unpack_debs cross ./*.deb
    private_apt_update deb arm64
    # shellcheck disable=SC2086 # a list
    private_apt arm64 install --download-only --no-install-recommends --yes libc6-dev \
        libcurl4-openssl-dev $static_packages
    unpack_debs root apt/archives/*.deb
    # Absolute links would lead out to the host.
    find root -type l -lname '/*' | while read -r link; do
        ln -sfnr "root$(readlink "$link")" "$link"
    done
    libraries="$dir/root/usr/lib/aarch64-linux-gnu"
    write_compiler "$(cross_gcc "$dir") --sysroot='$dir/root' -B'$libraries'" \
        "-Wl,-rpath-link,'$libraries:$dir/root/lib/aarch64-linux-gnu'"
}

prepare_guest() {
    private_apt_update deb "$1"
    kernel=$(private_apt "$1" --simulate --no-install-recommends install "linux-image-cloud-$1" |
        grep -o '^Inst linux-image-[0-9][^ ]*' | cut -d' ' -f2)
    private_apt "$1" download "$kernel" busybox-static
    unpack_debs root busybox-static*.deb
    dpkg-deb --fsys-tarfile linux-image-*.deb | tar -xO --wildcards './boot/vmlinuz-*' >vmlinuz
    rm ./*.deb
}

prepare_busybox() {
    compiler=$(toolchain portable)/bin/cc
    fetch_source busybox
    make -C source allnoconfig
    for option in LFS LONG_OPTS ASH ASH_ECHO ASH_PRINTF ASH_TEST FEATURE_SH_MATH AWK BASE64 \
        BASENAME BUSYBOX FEATURE_INSTALLER CAT CHMOD CHOWN CP CUT DMESG ENV FIND GREP HEAD \
        FEATURE_FANCY_HEAD ID IFCONFIG KILL LN LS MKDIR MKNOD MOUNT FEATURE_MOUNT_FLAGS MV PIDOF \
        POWEROFF PS READLINK RM SED SEQ SETSID SLEEP FEATURE_FANCY_SLEEP \
        FLOAT_DURATION SU USE_BB_CRYPT TAIL TAR FEATURE_TAR_CREATE FEATURE_TAR_GNU_EXTENSIONS TASKSET TEST \
        TIMEOUT TOUCH TR TRUE UNAME WC ECHO FALSE; do
        sed -i "s/^# CONFIG_$option is not set/CONFIG_$option=y/" source/.config
    done
    yes '' | make -C source oldconfig
    make -C source -j "$(nproc)" CC="$compiler -w" CONFIG_EXTRA_LDLIBS=rt
    mv source/busybox .
    rm -r source
}

# What a prepared folder depends on. A security update to a static part makes a new one.
inputs() {
    cat "$root/packaging/toolchain.sh"
    case $1 in
    curl) apt-cache policy libcurl4 | grep Candidate ;;
    arm64) dpkg-query -W libssl-dev ;;
    portable*)
        inputs curl
        cat "$root"/compat/portable/*
        dpkg-query -W libssl-dev
        ;;
    esac
}

name=${1:?usage: toolchain.sh NAME}
dir=$cache/$name-$(inputs "$name" 2>&1 | cksum | cut -d' ' -f1)
mkdir -p "$cache"
exec 9>"$dir.lock"
flock 9
if [ ! -e "$dir/ready" ]; then
    echo "preparing $dir" >&2
    rm -rf "$dir"
    mkdir "$dir"
    cd "$dir"
    {
        case $name in
        glibc-* | guest-*) "prepare_${name%%-*}" "${name#*-}" ;;
        arm64 | busybox | curl | portable | rhel7) "prepare_$name" ;;
        portable-arm64) prepare_portable_arm64 ;;
        *) fail "there is no toolchain named $name" ;;
        esac
    } >log
    rm -rf apt
    touch ready
fi
realpath "$dir"
