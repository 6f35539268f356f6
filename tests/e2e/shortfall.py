"""Strict expected failures that excuse one requirement, and no other fault of their test."""

import pytest


class Shortfall(AssertionError):
    pass


def require(is_met, details):
    if not is_met:
        raise Shortfall(details)


def falls_short(reason):
    """Marks a test whose `require` fails every time."""
    return pytest.mark.xfail(reason=reason, raises=Shortfall, strict=True)
