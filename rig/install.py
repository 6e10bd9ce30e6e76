"""Installing a program into a folder of its own, without root."""

import asyncio
import fcntl
import sys
from collections.abc import Callable
from pathlib import Path

_COMPLETE = ".complete"  # an interrupted install leaves the scripts without their libraries
INSTALL_TIMEOUT = 600.0


def is_installed(prefix: Path) -> bool:
    return (prefix / _COMPLETE).exists()


def install_once(name: str, prefix: Path, download: Callable[[], object]) -> bool:
    """Whether it is there now. If not, the cause is on standard error."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_installed(prefix):
            print(f"Installing {name} into {prefix}", file=sys.stderr)
            try:
                download()
            except Exception as error:  # rattler's errors share no base class
                print(f"Could not install {name}: {str(error) or type(error).__name__}", file=sys.stderr)
            else:
                (prefix / _COMPLETE).touch()
    return is_installed(prefix)


def from_conda_forge(spec: str, prefix: Path) -> None:
    import rattler

    async def download() -> None:
        machine = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], [spec], virtual_packages=machine)
        await rattler.install(packages, prefix, show_progress=sys.stderr.isatty())

    asyncio.run(asyncio.wait_for(download(), INSTALL_TIMEOUT))
