from pessopt.cli import main

main()
