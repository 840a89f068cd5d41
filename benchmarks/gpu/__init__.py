"""Speed on a GPU: predicted without a card (`estimate`), and checked on one (`check`)."""
