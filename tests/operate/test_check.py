import pytest

from connectors.contract import Verdict
from connectors.operate.checking.check import state_stage


@pytest.mark.parametrize(
    ("kind", "verdict"), [("nfs4", Verdict.WARNING), ("cifs", Verdict.WARNING), ("xfs", Verdict.PASSED)]
)
def test_state_on_a_network_mount_gets_a_warning(kind, verdict, tmp_path):
    (tmp_path / "the share").mkdir()
    (tmp_path / "mounts").write_text(
        f"/dev/vda / ext4 rw 0 0\nfiler:/a {tmp_path}/the\\040share {kind} rw 0 0\n"
    )
    assert state_stage(tmp_path / "the share" / "state", tmp_path / "mounts").verdict is verdict
    assert state_stage(tmp_path / "state", tmp_path / "mounts").verdict is Verdict.PASSED
