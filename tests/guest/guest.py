"""Boots a kernel under QEMU's software emulation, with oldflame and no network but loopback.

TEST_KERNEL is the image (default: Debian's), TEST_GLIBC the version of glibc that goes with it
(default 2.12), and TEST_ARCH amd64 or arm64, which has glibc 2.17.
"""

import base64
import functools
import io
import os
import re
import stat
import subprocess
import tarfile
import tempfile
from pathlib import Path

from harness import OLDFLAME, ROOT, build, run

HERE = Path(__file__).resolve().parent
ARCH = os.environ.get("TEST_ARCH") or "amd64"
GLIBC = os.environ.get("TEST_GLIBC") or "2.12"
QEMU = {
    "amd64": (["qemu-system-x86_64"], "ttyS0"),
    "arm64": (["qemu-system-aarch64", "-M", "virt", "-cpu", "max,pauth-impdef=on"], "ttyAMA0"),
}
DEVICES = {"console": (5, 1), "null": (1, 3), "zero": (1, 5), "random": (1, 8), "urandom": (1, 9)}
SYSTEM_FILES = {
    "/etc/passwd": "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n"
                   "oldflame:x:990:990::/var/lib/oldflame:/bin/sh\n",
    "/etc/group": "root:x:0:\nnobody:x:65534:\noldflame:x:990:\n",
    "/etc/hosts": "127.0.0.1 localhost\n",
    "/etc/resolv.conf": "nameserver 127.0.0.1\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


@functools.cache
def toolchain(name):
    return Path(run(ROOT / "packaging/toolchain.sh", name, timeout=3600).strip())


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="oldflame-guest-")


def new_folder():
    """A folder that lasts as long as the tests run."""
    return Path(tempfile.mkdtemp(dir=_scratch().name))


def kernel():
    return Path(os.environ.get("TEST_KERNEL") or toolchain(f"guest-{ARCH}") / "vmlinuz")


def guest_program(source, *flags):
    """Builds a program of tests/guest/programs or tests/e2e/programs for the guest."""
    own = HERE / "programs" / source
    compiler = toolchain("portable" if ARCH == "amd64" else "portable-arm64") / "bin/cc"
    return build(new_folder() / Path(source).stem, "-D_GNU_SOURCE", f"-I{ROOT}",
                 own if own.exists() else source, *flags, "-lpthread", "-lrt", "-ldl",
                 compiler=compiler)


def _busybox():
    if ARCH == "amd64" and re.search(rb"\0002\.6\.\d+\S* \(", kernel().read_bytes()[:65536]):
        return toolchain("busybox") / "busybox"
    return toolchain(f"guest-{ARCH}") / "root/bin/busybox"


def _libraries():
    folder = toolchain(f"glibc-{GLIBC}" if ARCH == "amd64" else "portable-arm64") / "sysroot/lib64"
    names = ["libc", "libdl", "libm", "libnss_dns", "libnss_files", "libpthread", "libresolv",
             "librt", "ld-linux-*"]
    return {f"/{lib}/{path.name}": path for name in names for path in folder.glob(f"{name}.so.?")
            for lib in ("lib", "lib64")[ARCH == "amd64":]}


def _initramfs(files):
    """A cpio archive in the kernel's "newc" format. Made here, so that devices need no root."""
    archive = bytearray()

    def add(path, mode, data=b"", device=(0, 0)):
        name = path.lstrip("/").encode() + b"\0"
        fields = (len(archive), mode, 0, 0, 1, 0, len(data), 0, 0, *device, len(name), 0)
        for part in (b"070701" + b"".join(b"%08x" % field for field in fields) + name, data):
            archive.extend(part)
            archive.extend(bytes(-len(archive) % 4))

    folders = {str(parent) for path in files for parent in Path(path).parents} - {"/"}
    for folder in sorted(folders | {"/dev", "/proc", "/root", "/sys", "/var", "/var/run"}):
        add(folder, stat.S_IFDIR | 0o755)
    for folder in ("/out", "/tmp"):
        add(folder, stat.S_IFDIR | 0o1777)
    for name, device in DEVICES.items():
        add(f"/dev/{name}", stat.S_IFCHR | 0o666, device=device)
    add("/bin/sh", stat.S_IFLNK | 0o777, b"busybox")
    for path, content in files.items():
        add(path, stat.S_IFREG | 0o755,
            content.read_bytes() if isinstance(content, Path) else content.encode())
    add("TRAILER!!!", 0)
    return archive


def boot(script, files=None, cpus=2, kernel_arguments=""):
    """Runs a shell script as root in the guest's /out, and returns a copy of that folder.

    `files` maps paths in the guest to a Path or to text. The script's trace is in script.log, its
    exit status in script.status, and the kernel's messages in dmesg.log.
    """
    folder = new_folder()
    initramfs = folder / "initramfs"
    initramfs.write_bytes(_initramfs({
        **SYSTEM_FILES, **_libraries(), "/bin/busybox": _busybox(), "/bin/oldflame": OLDFLAME,
        "/init": HERE / "init.sh", "/script": script, **(files or {})}))
    qemu, console = QEMU[ARCH]
    # glibc 2.12 gets the time from the vsyscall page, which Debian's kernel turns off.
    arguments = f"console={console} quiet no_timer_check vsyscall=emulate {kernel_arguments}"
    command = [*qemu, "-accel", "tcg", "-smp", str(cpus), "-m", "1G", "-nodefaults", "-nic", "none",
               "-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", kernel(),
               "-initrd", initramfs, "-append", arguments]
    output = ""
    with subprocess.Popen(["timeout", "600", *command], stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          errors="replace") as machine:
        for line in machine.stdout:
            output += line
            if line.startswith("results-end") or "Kernel panic" in line:
                break
        machine.terminate()
    initramfs.unlink()
    results = re.search(r"results-begin(.*)results-end", output, re.S)
    assert results, f"the guest did not finish:\n{output[-5000:]}"
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(results[1]))) as archive:
        archive.extractall(folder, [member for member in archive if member.isfile()])
    return folder
