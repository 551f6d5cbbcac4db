"""Prints Fashion-MNIST's `train` or `t10k` part as rows for COPY: id, 784 pixels, label."""

import argparse
import gzip
from pathlib import Path

PIXELS = 28 * 28
IMAGE_HEADER, LABEL_HEADER = 16, 8
LABELS = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["train", "t10k"])
    parser.add_argument("directory", nargs="?", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    arguments = parser.parse_args()
    if not arguments.directory.is_dir():
        parser.error(f"{arguments.directory} does not exist; Debian's package dataset-fashion-mnist provides it")
    images = gzip.decompress((arguments.directory / f"{arguments.part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((arguments.directory / f"{arguments.part}-labels-idx1-ubyte.gz").read_bytes())
    spelt = [str(value) for value in range(256)]
    for row, label in enumerate(labels[LABEL_HEADER:]):
        start = IMAGE_HEADER + row * PIXELS
        pixels = ",".join([spelt[value] for value in images[start : start + PIXELS]])
        print(f"{row + 1}\t{{{pixels}}}\t{LABELS[label]}")


if __name__ == "__main__":
    main()
