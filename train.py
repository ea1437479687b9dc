"""The same program as `pcc train`. Its settings are in conf/train.yaml."""

import sys

from pcc.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
