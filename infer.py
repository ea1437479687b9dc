"""The same program as `pcc infer`. Its settings are in conf/infer.yaml."""

import sys

from pcc.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["infer", *sys.argv[1:]]))
