"""PCGCv2's published weights run through the `pcc` command, compared with the published results."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import list_data_files, print_table, read_baseline


def run_pcc(*arguments: object) -> str:
    """Run the command in a new process, and return its output."""
    return subprocess.check_output([sys.executable, "-m", "pcc", *map(str, arguments)], text=True)


def main(output_directory: Path) -> None:
    model, stream, decoded = (
        output_directory / "model.safetensors",
        output_directory / "cloud.pcc",
        output_directory / "decoded.ply",
    )
    rows = []
    for rate in sys.argv[1:] or ("r2", "r4", "r7"):
        run_pcc(
            "import", "pcgcv2", *list_data_files("pcgcv2-weights", f"{rate}_*").values(), model, "--force"
        )
        for name, cloud in list_data_files("dense/test").items():
            run_pcc("encode", cloud, stream, "--model", model, "--geometry-only", "--force")
            run_pcc("decode", stream, decoded, "--model", model, "--force")
            stream_info = json.loads(run_pcc("info", stream, "--json"))
            scores = json.loads(run_pcc("metrics", cloud, decoded, "--json", "--metrics", "d1,d2"))
            published = {row["rate"]: row for row in read_baseline("pcgcv2_published", file=name)}
            # r1 has no latents, so its size is that of all other sections.
            published_latent_bytes = int(published[rate]["bytes"]) - int(published["r1"]["bytes"])
            rows.append(
                {
                    "Cloud": cloud.name.split("_")[0],
                    "Weights": rate,
                    "D1": f"{scores['d1_psnr']:.3f} ({float(published[rate]['d1_psnr']):.3f})",
                    "D2": f"{scores['d2_psnr']:.2f} ({float(published[rate]['d2_psnr']):.2f})",
                    "Latent bytes": f"{stream_info['parts']['latents']} ({published_latent_bytes})",
                    "File bytes": f"{stream_info['bytes']} ({published[rate]['bytes']})",
                }
            )
    print_table(rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
