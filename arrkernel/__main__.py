"""`python -m arrkernel` is the `arr` command."""

import sys

from arrkernel.command import main

sys.exit(main())
