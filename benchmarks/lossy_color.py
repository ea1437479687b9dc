"""Lossy color against G-PCC's RAHT on dense/test. Only color bytes count, and every stream is decoded."""

import time

from common import list_data_files, print_table, read_baseline

import pcc
from pcc.evaluation.bd_metrics import compute_bd_metrics


def main() -> None:
    summary = []
    for name, path in list_data_files("dense/test", "*.ply").items():
        points = pcc.read(path)
        pcc.decode(pcc.encode(points.select(slice(9000)), color_qp=22))  # loads the kernels
        cloud, rows, curve, anchor = path.name.split("_")[0], [], [], []
        for anchor_row in read_baseline("gpcc_colour", file=name):
            if not anchor_row["mode"].startswith("raht"):
                continue
            qp, start_time = int(anchor_row["mode"].split()[-1]), time.process_time()
            data, encode_end_time = pcc.encode(points, color_qp=qp), time.process_time()
            decoded, decode_end_time = pcc.decode(data), time.process_time()
            encode_seconds, decode_seconds = encode_end_time - start_time, decode_end_time - encode_end_time
            size = pcc.info(data)["parts"]["colour"]
            bpp, scores = 8 * size / len(points), pcc.compare(points, decoded, metrics=["yuv"])
            curve.append((bpp, scores["y_psnr"]))
            anchor.append((float(anchor_row["colour_bpp"]), float(anchor_row["y_psnr"])))
            rows.append(
                {
                    "Cloud": cloud,
                    "qp": qp,
                    "Bytes": size,
                    "bpp": f"{bpp:.4f}",
                    **{f"{channel} dB": f"{scores[f'{channel.lower()}_psnr']:.2f}" for channel in "YUV"},
                    "CPU s, with geometry": f"{encode_seconds:.2f} + {decode_seconds:.2f}",
                    "G-PCC bpp": anchor_row["colour_bpp"],
                    "G-PCC Y dB": anchor_row["y_psnr"],
                }
            )
        print_table(rows)
        summary.append({"Cloud": cloud, "Luma BD-rate": compute_bd_metrics(curve, anchor).format_rate()})
    print_table(summary)


if __name__ == "__main__":
    main()
