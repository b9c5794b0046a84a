"""`python -m realissim` is the `realissim` command."""

from realissim.cli import main

if __name__ == "__main__":
    main()
