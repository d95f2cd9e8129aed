"""`python -m micad`."""

from micad.cli import main

if __name__ == "__main__":
    main()
