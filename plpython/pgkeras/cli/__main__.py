from pgkeras.cli.main import main

main()
