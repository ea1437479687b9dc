import csv

import pytest
import torch

import pcc
from pcc.codecs.pcgc.importer import import_pcgcv2


def test_import_pcgcv2_executes_no_code(tmp_path):
    class ExecutablePickle:
        def __reduce__(self):
            return (tmp_path / "executed").touch, ()

    torch.save({"model": ExecutablePickle()}, tmp_path / "r1.pth")
    with pytest.raises(pcc.ModelError, match=r"r1\.pth: not a PCGCv2 checkpoint"):
        import_pcgcv2(tmp_path / "r1.pth")
    assert not (tmp_path / "executed").exists()


@pytest.mark.slow
def test_import_pcgcv2_reproduces_published_results(shared, cli):
    cli("import", "pcgcv2", shared / "data/pcgcv2-weights/r4_0.15bpp.pth", "r4.safetensors")
    cloud = pcc.read(shared / "data/dense/test/longdress_vox10_1300.ply")
    with (shared / "baselines/pcgcv2_published.csv").open() as file:
        published = next(
            row for row in csv.DictReader(file) if "longdress" in row["file"] and row["rate"] == "r4"
        )
    data = pcc.encode(cloud, model="r4.safetensors", geometry_only=True)
    scores = pcc.compare(cloud, pcc.decode(data, model="r4.safetensors"), metrics=["d1"])
    assert scores["d1_psnr"] == pytest.approx(float(published["d1_psnr"]), abs=0.05)
    assert len(data) < int(published["bytes"])
