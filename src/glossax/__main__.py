import sys

from glossax.cli import main

sys.exit(main())
