"""The implementation, whose paths may change. The modules beside it list the public names."""
