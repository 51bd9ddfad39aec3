"""One file per message type: bytes or messages to frames, and regions to bytes."""
