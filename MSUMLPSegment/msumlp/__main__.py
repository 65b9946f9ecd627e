import sys

from msumlp.cli.main import main

sys.exit(main())
