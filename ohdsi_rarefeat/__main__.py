"""`python -m ohdsi_rarefeat` is the `rarefeat` command."""

from ohdsi_rarefeat.cli import main

if __name__ == "__main__":
    main()
