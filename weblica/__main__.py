from weblica.cli import main

main()
