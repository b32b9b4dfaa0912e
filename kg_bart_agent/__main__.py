"""`python -m kg_bart_agent` is `kg-bart`."""

from kg_bart_agent.cli import main

raise SystemExit(main())
