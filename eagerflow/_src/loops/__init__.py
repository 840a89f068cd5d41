"""The loop IR that ops lower to: arrays defined by a formula of their indices."""
