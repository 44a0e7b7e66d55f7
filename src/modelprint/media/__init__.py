"""Pictures and clips: reading, writing, and what applications do to them."""
