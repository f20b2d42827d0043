"""Score events: their schema, decoding and validation, and the blocks in which they are stored."""
