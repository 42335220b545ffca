from hdfast.cli import main

raise SystemExit(main())
