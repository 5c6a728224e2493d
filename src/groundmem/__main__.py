from groundmem.cli import main

main()
