"""`python -m weed_perception`, which is also how torchrun starts `train`."""

from weed_perception.cli.main import main

if __name__ == "__main__":
    main()
