"""The tasks. Each one encodes examples, and defines a head, a loss, decoding and scores. `registry` lists them."""
