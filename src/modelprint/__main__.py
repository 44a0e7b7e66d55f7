from modelprint.cli.main import main

main()
