"""The supported releases of vLLM, a module each. No other code tests a version."""

from functools import cache

from app.engine.seam.releases import v0_32, v0_35
from app.engine.seam.releases.release import Release

RELEASES = {release.version: release for release in (v0_32.RELEASE, v0_35.RELEASE)}


class UnsupportedVllm(RuntimeError):
    pass


def release_of(version: str) -> Release:
    """Other releases move the hooks that we use, some of them without an error."""
    if (release := RELEASES.get(version.partition("+")[0])) is None:
        needed = " or ".join(RELEASES)
        raise UnsupportedVllm(f"Railbed needs vLLM {needed}, and {version} is installed.")
    return release


@cache
def installed_release() -> Release:
    import vllm

    return release_of(vllm.__version__)
