import sys

from hotops._cli import main

sys.exit(main())
