"""The tasks. Each encodes examples, and defines a head, a loss, decoding and metrics. `registry` lists them."""
