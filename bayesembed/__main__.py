"""`python -m bayesembed`, for where the command is not on the path."""

from bayesembed.cli import main

raise SystemExit(main())
