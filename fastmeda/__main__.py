from fastmeda.cli import main

main()
