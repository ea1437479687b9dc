import re
import sys

import pytest
import yaml

import pcc
from pcc.anchors.command import Command
from pcc.testing import sphere
from tests.helpers.anchors import COPY_COMMAND
from tests.helpers.paths import REPOSITORY_ROOT


def test_vpcc_template_disables_checksum_file():
    template = re.search(
        r"```yaml\n(vpcc:.*?)```", (REPOSITORY_ROOT / "docs" / "bench.md").read_text("utf-8"), re.DOTALL
    )
    assert "--computeChecksum=0" in yaml.safe_load(template[1])["vpcc"]["decoder"].split()


def test_command_passes_value_as_one_argument_without_shell(tmp_path):
    value = f"a b; touch {tmp_path}/ran $(touch {tmp_path}/ran)"
    writer = f"'{sys.executable}' -c 'import sys; open(sys.argv[1], \"w\").write(sys.argv[2])'"
    anchor = Command(encoder=writer + " {stream} {word}", decoder="", options={"word": value})
    assert anchor.encode(pcc.PointCloud(sphere(3))) == value.encode()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("no-such-encoder {input}", "no-such-encoder was not found"),
        (COPY_COMMAND + " {input} {qp}", "is invalid .'qp'"),
        (COPY_COMMAND + " {input} elsewhere", "wrote no stream.bin"),
        (f"'{sys.executable}' -c 'exit(\"bad rate\")'", "status 1: bad rate"),
    ],
)
def test_command_reports_program_failure(encoder, message):
    with pytest.raises(pcc.PccError, match=message):
        Command(encoder=encoder, decoder="").encode(pcc.PointCloud(sphere(3)))


def test_command_hides_encoder_input_from_decoder():
    anchor = Command(encoder=COPY_COMMAND + " {input} {stream}", decoder=COPY_COMMAND + " {input} {output}")
    with pytest.raises(pcc.PccError, match="status 1"):
        anchor.decode(anchor.encode(pcc.PointCloud(sphere(3))))
