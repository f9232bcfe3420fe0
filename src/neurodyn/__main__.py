"""`python -m neurodyn`"""

import sys

from neurodyn.cli import main

if __name__ == "__main__":
    sys.exit(main())
