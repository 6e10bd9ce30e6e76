"""rclone, with the door as an S3 bucket: one PUT for each file, which it then deletes."""

from functools import partial
from typing import Any

from benchmarks.peers._peer import CACHE, Peer, output_of
from benchmarks.senders import Contender
from rig.install import from_conda_forge, install_once
from rig.process import Process
from rig.waiting import TIMEOUT

RCLONE = "rclone"
_SERIES = "1.73"
_BUCKET = "--config /dev/null --s3-provider Other --s3-env-auth=false"
_NO_EXTRA_WORK = (
    "--s3-no-head --s3-no-check-bucket --s3-disable-checksum --no-check-dest --no-traverse --ignore-checksum "
    "--use-server-modtime"
)
_OLDEST_FIRST = "--max-depth 1 --check-first --order-by modtime,ascending"


class Rclone(Peer):
    def stop(self, timeout: float = TIMEOUT) -> int:
        """It exits after one pass."""
        return self.wait(timeout)

    def _launch(self) -> Process:
        job = self._job
        options = f"{_BUCKET} {_NO_EXTRA_WORK} {_OLDEST_FIRST} --transfers {job.in_flight}".split()
        options += ["--ca-cert", str(job.ca_file)] if job.ca_file else []
        move = ["move", _remote(job.source), ":s3:door", "--s3-endpoint", job.door_url]
        return self._spawn([self._prefix / "bin/rclone", *move, *options], AWS_EC2_METADATA_DISABLED="true")


def _remote(source: dict[str, Any]) -> str:
    """With no hash, shell or extra request for a file's time."""
    if source["type"] == "sftp":
        login = "host={host},port={port},user={username},key_file={key_file}".format_map(source)
        return f":sftp,{login},shell_type=none,disable_hashcheck:{source['path']}"
    if source["type"] == "s3":
        key = "access_key_id={access_key_id},secret_access_key={secret_access_key}".format_map(source)
        return f":s3,endpoint='{source['endpoint']}',{key}:{source['bucket']}/{source['path']}"
    return str(source["path"])


def install_rclone() -> Contender | None:
    prefix = CACHE / f"rclone-{_SERIES}"
    download = partial(from_conda_forge, f"rclone {_SERIES}.*", prefix)
    if not install_once("rclone from conda-forge", prefix, download):
        return None
    version = output_of(prefix / "bin/rclone", "version").split()[1].removeprefix("v")
    return Contender(RCLONE, version, partial(Rclone, prefix))
