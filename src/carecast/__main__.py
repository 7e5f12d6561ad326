from carecast.cli import main

main()
