"""`python -m gprjax` is the `gprjax` command."""

import sys

from gprjax.cli import main

sys.exit(main())
