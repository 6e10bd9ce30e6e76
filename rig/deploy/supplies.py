"""What the deployment tests download or build. What is slow to get stays in .cache."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rig.install import from_conda_forge, install_once

CHECKOUT = Path(__file__).parents[2]
_CACHE = CHECKOUT / ".cache" / "deploy"
_DEADLINE = 900


def run(*argv: str | Path, check: bool = True, input: str = "") -> subprocess.CompletedProcess[str]:
    result = subprocess.run(argv, input=input, capture_output=True, encoding="utf-8", timeout=_DEADLINE)
    if check and result.returncode:
        raise ChildProcessError(f"{argv} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def debian(target: Path, *packages: str) -> Path:
    """Puts a minimal Debian 12 with these packages at `target`."""
    include = ",".join(["ca-certificates", *packages])
    # In a namespace of its own, so that an interrupted run leaves nothing mounted.
    bootstrap = ["unshare", "--mount", "mmdebstrap", "--variant=minbase", f"--include={include}", "bookworm"]
    pristine = _cached("-".join(["debian", *packages]), lambda folder: run(*bootstrap, folder))
    run("cp", "--archive", "--reflink=auto", pristine, target)
    return target


def wheels(folder: Path) -> Path:
    """Doorstep's wheel, and all that Debian's Python needs to build and install it."""
    run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT)
    (wheel,) = folder.glob("*.whl")
    for_debian = ["--only-binary=:all:", "--python-version=3.11"]
    wanted = [f"{wheel}[cluster,extract,notify,sftp,s3,smb,ftp]", "hatchling"]
    run(sys.executable, "-m", "pip", "download", *for_debian, "--dest", folder, *wanted)
    return folder


def offer_wheels(root: Path, folder: Path) -> None:
    """Lets pip in `root` install from `folder`, so that it needs no network."""
    shutil.copytree(folder, root / "wheels")
    (root / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")


def docker_compose() -> Path:
    return conda_forge_programs("compose", "docker-compose >=2.23") / "docker-compose"


def conda_forge_programs(name: str, spec: str) -> Path:
    """The folder with a package's programs. The first call installs it, as `name`."""
    prefix = _CACHE.parent / name
    if not install_once(f"{spec} from conda-forge", prefix, partial(from_conda_forge, spec, prefix)):
        raise FileNotFoundError(f"{spec} could not be installed from conda-forge")
    return prefix / "bin"


def _cached(name: str, make: Callable[[Path], object]) -> Path:
    folder, complete = _CACHE / name, _CACHE / f"{name}.complete"
    if not complete.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        run("rm", "--recursive", "--force", "--one-file-system", folder)
        make(folder)
        complete.touch()
    return folder
