from pipeline_lib.commands.cli import main

main()
