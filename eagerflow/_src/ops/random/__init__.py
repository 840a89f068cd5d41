"""Random draws, and the streams of keys behind them."""
