from fastreg.cli.main import main

raise SystemExit(main())
