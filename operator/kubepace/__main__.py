from kubepace.cli import main

main()
