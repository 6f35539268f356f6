"""Judging the stacks of programs/shapes.c."""

WORK = {"spin", "leaf", "sized_inner", "call_kernel", "call_library"}


def is_right(sample, callers):
    """Whether the stack is whole, and has just these callers between `spin` and the C library."""
    if not sample.whole or "spin" not in sample.names:
        return False
    found = []
    for frame in sample.frames[sample.names.index("spin") + 1:-1]:  # but for _start or clone
        name = frame.name if "shapes" in frame.mapping or "doomed" in frame.mapping else ...
        found += [] if name is ... and found[-1:] == [...] else [name]
    return found == [*callers, ...]


def after_start_up(profile):
    """Loading a program is slow under emulation, and its stacks are not the ones in question."""
    return profile.where(
        lambda s: s.comm.startswith(("shapes", "doomed"))
        and (WORK & set(s.names) or not (s.whole or any("/ld-" in f.mapping for f in s.frames))))
