"""`python -m evenhand`, which is how a bento's container runs the command line."""

from evenhand.cli.app import main

main(prog_name="evenhand")
