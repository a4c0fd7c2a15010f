from slopelab.cli.main import main

raise SystemExit(main())
