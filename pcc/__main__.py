import sys

from pcc.commands.main import main

if __name__ == "__main__":
    sys.exit(main())
