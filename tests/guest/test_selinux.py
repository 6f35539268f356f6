"""A real denial, by a policy that allows all but perf events."""

import shutil

import pytest

import guest
from harness import run

POLICY = """
(handleunknown allow) (mls false)
(class process (transition dyntransition))
(class perf_event (open cpu kernel tracepoint read write))
(classorder (process perf_event))
(user u) (role r) (type t) (userrole u r) (roletype r t)
(sensitivity s0) (sensitivityorder (s0)) (userlevel u (s0)) (userrange u ((s0) (s0)))
(sid kernel) (sid security) (sid unlabeled) (sid fs) (sid file)
(sidorder (kernel security unlabeled fs file))
(context any (u r t ((s0) (s0))))
(sidcontext kernel any) (sidcontext security any) (sidcontext unlabeled any) (sidcontext file any)
(allow t self (process (all)))
"""
SCRIPT = """
mount -t selinuxfs none /sys/fs/selinux && cat /policy >/sys/fs/selinux/load || exit
oldflame doctor >permissive 2>&1
echo 1 >/sys/fs/selinux/enforce
oldflame doctor >doctor 2>&1
oldflame record -- true 2>record
echo 0 >/sys/fs/selinux/enforce
"""


@pytest.mark.skipif(not shutil.which("secilc"), reason="needs secilc")
def test_a_denial_is_named():
    folder = guest.new_folder()
    (folder / "policy.cil").write_text(POLICY)
    run("secilc", "policy.cil", "-o", "policy", cwd=folder)
    out = guest.boot(SCRIPT, {"/policy": folder / "policy"}, kernel_arguments="security=selinux")
    if not (out / "permissive").exists():
        pytest.skip("this kernel has no SELinux")
    assert "SELinux" not in (out / "permissive").read_text()
    for name in ("doctor", "record"):
        assert "SELinux is enforcing" in (out / name).read_text()
